/* jansson, made safe for bytes that may not be UTF-8. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"

#define AUTO_JSON AUTO(json_decrefp)

/* A JSON string with invalid bytes repaired; JSON null for NULL. */
json_t *json_text(const char *text);
json_t *json_bytes(const char *bytes, size_t length);
json_t *json_texts(const struct strv *list);
/* Appends the value on one line, without the newline. */
void json_add_compact(struct buf *into, const json_t *value);
/* Reads the content of a versioned file that a person wrote. An error names the file, the place and the
 * cause. */
MUST_CHECK int json_read_file_text(const char *name, const char *text, size_t length, const char *step,
                                   json_t **document, struct error *error);
