#include "shell/names.h"

#include <string.h>

static bool find(const char *names, const char *name, bool whole)
{
    if (!names || !name[0] || strchr(name, ' '))
        return false;
    size_t length = strlen(name);
    for (const char *at = names; (at = strstr(at, name)); at++)
        if ((at == names || at[-1] == ' ') && (!whole || at[length] == ' ' || !at[length]))
            return true;
    return false;
}

bool names_have(const char *names, const char *name)
{
    return find(names, name, true);
}

bool names_complete(const char *names, const char *start)
{
    return find(names, start, false);
}

bool names_match(const char *names, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = names, *end; at && *at; at = *end ? end + 1 : end) {
        end = strchrnul(at, ' ');
        bool any_start = *at == '*', any_end = !any_start && end[-1] == '*';
        size_t fixed = (size_t)(end - at) - any_start - any_end;
        if ((any_start || any_end ? length >= fixed : length == fixed) &&
            memcmp(any_start ? name + length - fixed : name, at + any_start, fixed) == 0)
            return true;
    }
    return false;
}
