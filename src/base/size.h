/* Sizes as people type and read them. K, M, G and T are powers of 1024, however they are spelled. */
#pragma once

#include <stdint.h>

#include "base/macros.h"

/* Reads "2G", "2GiB", "512mb", "1.5 G" or a number of bytes. -EINVAL or -ERANGE otherwise. */
MUST_CHECK int size_parse(const char *text, uint64_t *size);

struct size_text {
    char text[24];
};
/* "1.5 GiB" */
struct size_text size_format(uint64_t size);
