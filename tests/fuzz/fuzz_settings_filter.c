/* A package manager's settings, in each syntax. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "view/settings_filter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup(size ? (const char *)data : "", size);
    for (enum settings_syntax syntax = SYNTAX_PLAIN; syntax <= SYNTAX_INDENTED; syntax++) {
        AUTO_FREE char *all = settings_filter(text, syntax, (const char *const[]){"*", NULL}),
                       *none = settings_filter(text, syntax, (const char *const[]){NULL});
        if (none[0] || (all[0] && !strpbrk(text, "=:")))
            abort();
    }
    return 0;
}
