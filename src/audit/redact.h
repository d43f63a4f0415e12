/* Takes secrets out of command lines and other metadata. It goes by names and shapes, so it can miss a secret
 * that has neither. Time is linear in the input. */
#pragma once

#include "base/json.h"

#define REDACTED "[redacted]"

/* Appends the text with each secret replaced. */
void redact_text(struct buf *into, const char *text, size_t length);

/* A copy of the value with each secret replaced. An array of strings is also read as a command's words. Text
 * beyond about `allowance` bytes in all, and whatever is nested more than 16 deep, is left out, with a mark.
 */
json_t *redact_json(const json_t *value, size_t allowance);
