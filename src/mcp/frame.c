#include "mcp/frame.h"

#include <string.h>

#include "base/text.h"

static void keep(struct frame *frame, char byte)
{
    if (frame->member_length < FRAME_MEMBER_MAX - 1)
        frame->member[frame->member_length++] = byte;
}

static void end_member(struct frame *frame)
{
    frame->member[frame->member_length] = '\0';
    const char *id = text_after(frame->member, "\"id\":");
    if (id) {
        /* Neither one of two ids nor the start of a long one names the request. */
        bool usable = !frame->has_id && frame->member_length < FRAME_MEMBER_MAX - 1;
        snprintf(frame->id, sizeof frame->id, "%s", usable ? id : "");
        frame->has_id = true;
    }
    if (text_after(frame->member, "\"method\":"))
        frame->has_method = true;
    frame->member_length = 0;
}

static void follow_structure(struct frame *frame, char byte)
{
    bool opens = byte == '{' || byte == '[', closes = byte == '}' || byte == ']';
    frame->has_content = true;
    frame->in_string = byte == '"';
    if (frame->depth == 1 && (closes || byte == ','))
        end_member(frame);
    else if (frame->depth)
        keep(frame, byte);
    if (opens && ++frame->depth > FRAME_DEPTH_MAX)
        frame->fault = "the message is nested more than 64 levels deep";
    if (closes && frame->depth)
        frame->depth--;
    if ((opens || byte == ',') && ++frame->values > FRAME_VALUES_MAX)
        frame->fault = "the message holds more than 65536 values";
}

static void follow(struct frame *frame, char byte)
{
    if (frame->in_string) {
        keep(frame, byte);
        frame->in_string = frame->escaped || byte != '"';
        frame->escaped = !frame->escaped && byte == '\\';
    } else if (byte != ' ' && byte != '\t' && byte != '\r') {
        follow_structure(frame, byte);
    }
}

size_t frame_feed(struct frame *frame, const char *bytes, size_t length)
{
    const char *newline = memchr(bytes, '\n', length);
    size_t part = newline ? (size_t)(newline - bytes) : length;
    for (size_t i = 0; i < part; i++)
        follow(frame, bytes[i]);
    if (!frame->fault && frame->line.length + part > FRAME_BYTES_MAX)
        frame->fault = "the message is larger than 16 MiB";
    if (frame->fault)
        buf_free(&frame->line);
    else
        buf_add(&frame->line, bytes, part);
    frame->complete = newline != NULL;
    return newline ? part + 1 : part;
}

json_t *frame_id(const struct frame *frame)
{
    if (frame->depth || frame->in_string)
        return NULL;
    json_t *id = json_loads(frame->id, JSON_DECODE_ANY, NULL);
    if (json_is_string(id) || json_is_integer(id))
        return id;
    json_decref(id);
    return NULL;
}

void frame_reset(struct frame *frame)
{
    buf_free(&frame->line);
    *frame = (struct frame){0};
}
