#include "tools/terminal/capture.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/size.h"
#include "base/text.h"

/* A cut moves this far at most to fall between two lines. */
#define LINE_SEARCH 200

static size_t smaller(uint64_t left, uint64_t right)
{
    return (size_t)(left < right ? left : right);
}

static void close_overflow_file(struct capture *capture)
{
    if (capture->saving)
        fd_close(&capture->overflow_fd);
    capture->saving = false;
}

static void overflow_file(struct capture *capture, const char *bytes, size_t length)
{
    if (!capture->saving || !length)
        return;
    ssize_t written =
        write(capture->overflow_fd, bytes, smaller(length, capture->overflow_file.limit - capture->saved));
    if (written > 0)
        capture->saved += (uint64_t)written;
    if (written != (ssize_t)length)
        close_overflow_file(capture);
}

static void keep(void *context, const char *bytes, size_t length)
{
    struct capture *capture = context;
    struct buf *kept = &capture->kept;
    capture->total += length;
    if (capture->total > capture->limit && !capture->overflowed) {
        capture->overflowed = true;
        capture->overflow_fd =
            capture->overflow_file.open ? capture->overflow_file.open(&capture->overflow_file) : -1;
        capture->saving = capture->overflow_fd >= 0;
        overflow_file(capture, kept->data, kept->length);
    }
    overflow_file(capture, bytes, length);
    buf_add(kept, bytes, length);
    if (kept->length > 3 * capture->limit) {
        /* One byte more than the start, to tell whether the cut splits a character. */
        size_t start = capture->limit / 3 + 1;
        memmove(kept->data + start, kept->data + kept->length - capture->limit, capture->limit);
        buf_truncate(kept, start + capture->limit);
    }
}

void capture_write(struct capture *capture, const char *bytes, size_t length)
{
    if (capture->clean)
        ansi_filter_write(&capture->ansi_filter, bytes, length, &(struct sink){keep, capture});
    else
        keep(capture, bytes, length);
}

static void write_to_capture(void *context, const char *bytes, size_t length)
{
    capture_write(context, bytes, length);
}

struct sink capture_sink(struct capture *capture)
{
    return (struct sink){write_to_capture, capture};
}

static void end_line(struct buf *text)
{
    if (text->length && text->data[text->length - 1] != '\n')
        buf_add_char(text, '\n');
}

static uint64_t add_start_and_end(const struct capture *capture, struct buf *into)
{
    const char *bytes = capture->kept.data;
    size_t length = capture->kept.length, start = capture->limit / 3;
    size_t end = length - (capture->limit - start), reach = smaller(LINE_SEARCH, start / 2);
    const char *newline = memrchr(bytes + start - reach, '\n', reach);
    start = newline ? (size_t)(newline - bytes) + 1 : utf8_boundary(bytes, start);
    if ((newline = memchr(bytes + end - 1, '\n', reach)))
        end = (size_t)(newline - bytes) + 1;
    for (int step = 0; step < 3 && (bytes[end] & 0xc0) == 0x80; step++)
        end++;

    uint64_t dropped = capture->total - start - (length - end);
    utf8_add_repaired(into, bytes, start);
    end_line(into);
    buf_format(into, "[... %" PRIu64 " bytes dropped ...]\n", dropped);
    utf8_add_repaired(into, bytes + end, length - end);
    return dropped;
}

static void note_dropped(const struct capture *capture, const char *name, uint64_t dropped,
                         struct strv *notes)
{
    struct buf note = {0};
    buf_format(&note, "%s was %" PRIu64 " bytes long, and %" PRIu64 " were dropped from its middle", name,
               capture->total, dropped);
    if (capture->saved == capture->total)
        buf_format(&note, "; read_file can page all of it in %s", capture->overflow_file.path);
    else if (capture->saved)
        buf_format(&note, "; read_file can page its first %s in %s", size_format(capture->saved).text,
                   capture->overflow_file.path);
    else
        buf_add_text(&note, "; they were not kept, so filter the output or send it to a file");
    strv_add_owned(notes, buf_take(&note));
}

uint64_t capture_take_noted(struct capture *capture, const char *name, struct buf *into, struct strv *notes)
{
    uint64_t dropped = 0;
    ansi_filter_flush(&capture->ansi_filter, capture->ongoing, &(struct sink){keep, capture});
    close_overflow_file(capture);
    if (capture->overflowed)
        dropped = add_start_and_end(capture, into);
    else
        utf8_add_repaired(into, capture->kept.data, capture->kept.length);
    if (dropped && notes)
        note_dropped(capture, name, dropped, notes);
    buf_free(&capture->kept);
    capture->total = capture->saved = 0;
    capture->overflowed = false;
    return dropped;
}

uint64_t capture_take(struct capture *capture, struct buf *into)
{
    return capture_take_noted(capture, NULL, into, NULL);
}

void capture_free(struct capture *capture)
{
    close_overflow_file(capture);
    ansi_filter_free(&capture->ansi_filter);
    buf_free(&capture->kept);
}

void capture_add_ending(struct buf *text, const struct result *result)
{
    const char *name = result->signal ? sigabbrev_np(result->signal) : NULL;
    if (result->signal)
        buf_format(text, "killed by signal %d", result->signal);
    else
        buf_format(text, "exit code %d", result->exit_code);
    if (name)
        buf_format(text, " (SIG%s)", name);
}

void capture_fill_result(struct capture *out, struct capture *err, struct result *result)
{
    struct buf *text = &result->text;
    uint64_t dropped = capture_take_noted(out, "stdout", &result->out, &result->notes);
    dropped += capture_take_noted(err, "stderr", &result->err, &result->notes);
    result_set(result, "dropped_bytes", json_integer((json_int_t)dropped));

    buf_add(text, result->out.data, result->out.length);
    if (result->err.length) {
        end_line(text);
        buf_add_text(text, "[stderr]\n");
        buf_add(text, result->err.data, result->err.length);
    }
    if (result->ran) {
        end_line(text);
        buf_add_char(text, '[');
        capture_add_ending(text, result);
        buf_add_char(text, ']');
    }
}
