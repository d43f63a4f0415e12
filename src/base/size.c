#include "base/size.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define LARGEST 0x1p60

int size_parse(const char *text, uint64_t *size)
{
    static const char units[] = "kmgt";
    double value = 0;
    if (!isdigit((unsigned char)*text))
        return -EINVAL;
    for (; isdigit((unsigned char)*text); text++)
        value = value * 10 + (*text - '0');
    const char *point = *text == '.' && isdigit((unsigned char)text[1]) ? text++ : NULL;
    double place = 1;
    for (; point && isdigit((unsigned char)*text); text++) {
        place /= 10;
        value += place * (*text - '0');
    }
    if (*text == ' ' && text[1])
        text++;
    const char *unit = *text ? strchr(units, tolower((unsigned char)*text)) : NULL;
    if (unit) {
        value *= (double)(1ULL << (10 * (unit - units + 1)));
        text += tolower((unsigned char)text[1]) == 'i' ? 2 : 1;
    }
    if (tolower((unsigned char)*text) == 'b')
        text++;
    if (*text || (point && !unit))
        return -EINVAL;
    if (value > LARGEST)
        return -ERANGE;
    *size = (uint64_t)value;
    return 0;
}

struct size_text size_format(uint64_t size)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    struct size_text out;
    double value = (double)size;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT(units); unit++)
        value /= 1024;
    snprintf(out.text, sizeof out.text, "%.*f %s", value == (double)(uint64_t)value ? 0 : 1, value,
             units[unit]);
    return out;
}
