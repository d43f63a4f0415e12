#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "shell/judge.h"

/* Wrappers and inner scripts read text again. This is far more than any real script needs. */
#define WORK_MAX (32 * MIB)

void found(struct judge *judge, enum shell_class class, unsigned needs, const char *format, ...)
{
    struct classification *result = judge->result;
    if (needs && judge->current)
        judge->current->harmless = false;
    else if (needs)
        result->shell_has_needs = true;
    /* Of several findings in the same class, report one that explains why a capability is needed. */
    bool explains = class > result->class ||
                    (class == CLASS_MUTATING && class == result->class && (needs & ~result->needs));
    result->needs |= needs;
    if (!explains)
        return;
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    result->class = class;
    result->reason = arena_text(&result->arena, reason, strlen(reason));
}

void found_limit(struct judge *judge, enum parse_status status)
{
    found_complex(judge, "it is past the limits of the parser");
    if (judge->result->status <= PARSE_INVALID)
        judge->result->status = status;
}

bool judge_spend(struct judge *judge, size_t bytes)
{
    judge->spent += bytes;
    if (judge->spent > WORK_MAX)
        found_limit(judge, PARSE_TOO_DEEP);
    return judge->result->status <= PARSE_INVALID;
}

bool judge_enter(struct judge *judge)
{
    if (judge->depth >= SHELL_DEPTH_MAX)
        found_limit(judge, PARSE_TOO_DEEP);
    if (judge->result->status > PARSE_INVALID)
        return false;
    judge->depth++;
    return true;
}
