/* What the tokens of well-known services look like. */
#pragma once

#include <stddef.h>

/* The length of the well-known prefix that the bytes have, or 0. */
size_t token_prefix(const char *text, size_t length);
