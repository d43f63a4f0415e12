#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

int error_fill(struct error *error, int code, int describe, const char *step, const char *format, ...)
{
    /* Built in a copy, so that the arguments may quote the error that is being replaced. */
    struct error made = {.code = code ? code : errno};
    char what[sizeof made.cause - 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    snprintf(made.step, sizeof made.step, "%s", step);
    snprintf(made.cause, sizeof made.cause, "%s%s%.60s", what, describe ? ": " : "",
             describe ? strerror(made.code) : "");
    *error = made;
    return made.code;
}

int error_fill_remedy(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->remedy, sizeof error->remedy, format, arguments);
    va_end(arguments);
    return error->code;
}

int error_fill_offer(struct error *error, const char *waiver, const char *loses)
{
    struct error said = *error;
    snprintf(error->waiver, sizeof error->waiver, "--waive %s", waiver);
    return error_fill_remedy(error, "%.1000s%sass --waive %s to run without %s", said.remedy,
                             said.remedy[0] ? ". Or p" : "P", waiver, loses);
}

void error_merge(struct error *error, const struct error *other)
{
    struct error first = *error;
    if (!first.code || !other->code) {
        *error = first.code ? first : *other;
        return;
    }
    error_fill(error, first.code, 0, first.step, "%s; and %s", first.cause, other->cause);
    if (!first.waiver[0] || !other->waiver[0]) {
        error_fill_remedy(error, "%s. %s", first.remedy, other->remedy);
        return;
    }
    snprintf(error->waiver, sizeof error->waiver, "%.40s %.22s", first.waiver, other->waiver);
    error_fill_remedy(error, "As it is, this machine needs %s. %s. %s", error->waiver, first.remedy,
                      other->remedy);
}

char *error_message(const struct error *error)
{
    return xformat("%s: %s%s%s", error->step, error->cause, error->remedy[0] ? ". " : "", error->remedy);
}
