#include "net/broker/confined/push.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define HEX "0123456789abcdef"
#define PACKET_MAX 65520
#define REF_LENGTH_MAX 1024
#define SHA1_DIGITS 40
#define SHA256_DIGITS 64

/* Others can merge, or set a pipeline's variables. */
static const char *const harmless_options[] = {"ci.skip",
                                               "merge_request.create",
                                               "merge_request.draft",
                                               "merge_request.target=*",
                                               "merge_request.title=*",
                                               "merge_request.description=*",
                                               "merge_request.label=*",
                                               "merge_request.assign=*",
                                               NULL};

static void refuse(struct push *push, char *reason)
{
    if (push->refusal)
        free(reason);
    else
        push->refusal = reason;
}

/* As git-check-ref-format(1), so that no name that fits a glob can stand for another. */
static bool is_ref(const char *name)
{
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at <= ' ' || strchr("\x7f~^:?*[\\", *at))
            return false;
    return text_after(name, "refs/") && strlen(name) <= REF_LENGTH_MAX && !strstr(name, "..") &&
           !strstr(name, "//") && !strstr(name, "/.") && !strstr(name, "@{") && !text_ends_with(name, "/");
}

static bool is_listed(const struct strv *globs, const char *name)
{
    STRV_FOREACH (glob, globs)
        if (fnmatch(glob, name, 0) == 0)
            return true;
    return false;
}

static void read_features(struct push *push, const char *text)
{
    AUTO_STRV struct strv features = {0};
    strv_split(&features, text, ' ');
    push->wants_report = strv_has(&features, "report-status") || strv_has(&features, "report-status-v2");
    push->wants_sideband = strv_has(&features, "side-band-64k");
    push->has_options = strstr(text, "push-options") != NULL;
}

/* OLD NEW REF, and in the first one NUL and the features. */
static bool read_command(struct push *push, const struct broker_config *config, const char *line,
                         size_t length)
{
    size_t digits = strspn(line, HEX), end = strlen(line);
    if (text_after(line, "shallow "))
        return end == length;
    if ((digits != SHA1_DIGITS && digits != SHA256_DIGITS) || line[digits] != ' ')
        return false;
    const char *new = line + digits + 1;
    if (strspn(new, HEX) != digits || new[digits] != ' ' || !is_ref(new + digits + 1) ||
        (end < length && (push->refs.count || end + 1 + strlen(line + end + 1) != length)))
        return false;
    if (end < length)
        read_features(push, line + end + 1);
    const char *name = new + digits + 1;
    bool deletes = strspn(new, "0") == digits;
    strv_add(&push->refs, name);
    if (!is_listed(deletes ? &config->push_delete : &config->push, name))
        refuse(push, xformat("it %s %.200s, which %s does not list", deletes ? "deletes" : "updates", name,
                             deletes ? "--allow-push-delete" : "--allow-push"));
    return true;
}

static enum reading give_up(struct push *push, const char *reason)
{
    free(push->refusal);
    push->refusal = xstrdup(reason);
    return READING_BAD;
}

enum reading push_read(struct push *push, const struct broker_config *config, const struct buf *held)
{
    while (held->length - push->offset >= 4) {
        char digits[5] = "";
        memcpy(digits, held->data + push->offset, 4);
        size_t length = strtoul(digits, NULL, 16);
        if (strspn(digits, HEX) != 4 || (length && length <= 4) || length > PACKET_MAX)
            return give_up(push, "it is not a push that stile can read");
        if (length > held->length - push->offset)
            break;
        const char *start = held->data + push->offset + 4;
        push->offset += length ? length : 4;
        if (!length && (push->in_options || !push->has_options))
            return READING_DONE;
        push->in_options = push->in_options || !length;
        if (!length)
            continue;
        length -= 4 + (start[length - 5] == '\n');
        AUTO_FREE char *line = memcpy(xalloc(length + 1), start, length);
        if (push->in_options && (strlen(line) != length || !text_matches_any(line, harmless_options)))
            refuse(push, xformat("its push option \"%.100s\" could move other refs", line));
        if (!push->in_options && text_after(line, "push-cert"))
            return give_up(push, "a signed push cannot be checked against --allow-push");
        if (!push->in_options && !read_command(push, config, line, length))
            return give_up(push, "it is not a push that stile can read");
    }
    return READING_MORE;
}

static void add_packet(struct buf *into, const char *text, bool in_band)
{
    if (in_band)
        buf_format(into, "%04zx\1", strlen(text) + 9);
    buf_format(into, "%04zx%s", strlen(text) + 4, text);
}

void push_add_rejection(const struct push *push, struct buf *into)
{
    AUTO_FREE char *reason = text_visible(push->refusal);
    add_packet(into, "unpack ok\n", push->wants_sideband);
    STRV_FOREACH (name, &push->refs) {
        AUTO_FREE char *line = xformat("ng %s stile refused the push: %s\n", name, reason);
        add_packet(into, line, push->wants_sideband);
    }
    buf_add_text(into, push->wants_sideband ? "0009\00100000000" : "0000");
}

void push_free(struct push *push)
{
    strv_free(&push->refs);
    free(push->refusal);
    *push = (struct push){0};
}
