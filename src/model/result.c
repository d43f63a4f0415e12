#include "model/result.h"

#include <stdarg.h>
#include <stdio.h>

#include <errno.h>

#include "base/alloc.h"

const char *status_name(enum status status)
{
    static const char *const names[] = {
        [STATUS_DENIED] = "denied",       [STATUS_OK] = "ok",
        [STATUS_CANCELLED] = "cancelled", [STATUS_INVALID] = "invalid",
        [STATUS_NOT_FOUND] = "not_found", [STATUS_TIMEOUT] = "timeout",
        [STATUS_FAILED] = "failed",
    };
    return names[status];
}

void result_refuse(struct result *result, enum status status, const char *format, ...)
{
    char *reason;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&reason, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    free(result->reason);
    result->reason = reason;
    result->status = status;
}

void result_fail(struct result *result, enum status status, const struct error *error)
{
    AUTO_FREE char *message = error_message(error);
    result_refuse(result, error->code == ECANCELED ? STATUS_CANCELLED : status, "%s", message);
}

void result_set(struct result *result, const char *name, json_t *value)
{
    if (!result->extra)
        result->extra = json_object();
    json_object_set_new(result->extra, name, value);
}

static void add_line(struct buf *text, const char *label, const char *line)
{
    if (text->length && text->data[text->length - 1] != '\n')
        buf_add_char(text, '\n');
    buf_format(text, "[%s: %s]", label, line);
}

static json_t *text_json(const struct result *result)
{
    AUTO_BUF struct buf text = {0};
    buf_add(&text, result->text.data, result->text.length);
    if (result->reason)
        add_line(&text, status_name(result->status), result->reason);
    STRV_FOREACH (note, &result->notes)
        add_line(&text, "note", note);
    return json_bytes(text.data, text.length);
}

static json_t *milliseconds(int64_t microseconds)
{
    return microseconds < 0 ? json_null() : json_real((double)microseconds / 1000);
}

static json_t *count(int64_t value)
{
    return value < 0 ? json_null() : json_integer(value);
}

static json_t *usage_json(const struct result *result)
{
    if (!result->ran)
        return json_null();
    return json_pack("{so so so so so}", "wall_ms", milliseconds(result->wall), "cpu_ms",
                     milliseconds(result->cpu), "throttled_ms", milliseconds(result->throttled),
                     "peak_memory_bytes", count(result->peak_memory), "peak_tasks",
                     count(result->peak_tasks));
}

json_t *result_json(const struct result *result)
{
    json_t *object = json_object();
    json_object_set_new(object, "status", json_string(status_name(result->status)));
    json_object_set_new(object, "reason", json_text(result->reason));
    json_object_set_new(object, "notes", json_texts(&result->notes));
    json_object_set_new(object, "text", text_json(result));
    json_object_set_new(object, "exit_code", count(result->ran ? result->exit_code : -1));
    json_object_set_new(object, "signal", count(result->ran && result->signal ? result->signal : -1));
    json_object_set_new(object, "stdout", json_bytes(result->out.data, result->out.length));
    json_object_set_new(object, "stderr", json_bytes(result->err.data, result->err.length));
    json_object_set_new(object, "limit", json_text(result->limit));
    json_object_set_new(object, "usage", usage_json(result));
    json_object_set_new(object, "enforced", json_texts(&result->enforced));
    json_object_set_new(object, "waived", json_texts(&result->waived));
    json_object_set_new(object, "changed", json_texts(&result->changed));
    json_object_set_new(object, "changed_complete", json_boolean(result->changed_complete));
    if (result->extra)
        json_object_update(object, result->extra);
    return object;
}

void result_free(struct result *result)
{
    free(result->reason);
    strv_free(&result->notes);
    buf_free(&result->text);
    buf_free(&result->out);
    buf_free(&result->err);
    strv_free(&result->enforced);
    strv_free(&result->waived);
    strv_free(&result->changed);
    json_decref(result->extra);
    *result = (struct result){0};
}
