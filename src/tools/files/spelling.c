#include "tools/files/spelling.h"

#include <string.h>
#include <utf8proc.h>

#include "base/alloc.h"
#include "base/text.h"

static bool is_plain(const char *name)
{
    for (; *name; name++)
        if (*name < ' ' || *name > '~')
            return false;
    return true;
}

/* Cyrillic and Greek letters that look like Latin ones, and typographic quotes. */
static utf8proc_int32_t to_latin(utf8proc_int32_t code, void *context)
{
    static const wchar_t others[] = L"аеорсухіјѕАВЕКМНОРСТХІЈЅοΑΒΕΖΗΙΚΜΝΟΡΤΥΧ“”„";
    static const char latin[] = "aeopcyxijsABEKMHOPCTXIJSoABEZHIKMNOPTYX\"\"\"";
    _Static_assert(COUNT(others) == COUNT(latin), "one for each");
    (void)context;
    for (size_t i = 0; others[i]; i++)
        if ((utf8proc_int32_t)others[i] == code)
            return latin[i];
    return code;
}

/* To be freed; NULL if it is not UTF-8. */
static char *fold(const char *name)
{
    utf8proc_uint8_t *folded = NULL;
    utf8proc_map_custom((const utf8proc_uint8_t *)name, 0, &folded,
                        UTF8PROC_NULLTERM | UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_LUMP |
                            UTF8PROC_IGNORE,
                        to_latin, NULL);
    return (char *)folded;
}

enum likeness spelling_compare(const char *written, const char *name)
{
    if (is_plain(name) && is_plain(written))
        return UNLIKE;
    AUTO_FREE char *listed = text_visible(name), *one = fold(written), *other = fold(name);
    return text_equal(written, listed) ? LISTED : one && text_equal(one, other) ? ALIKE : UNLIKE;
}
