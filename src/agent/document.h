/* An agent's settings files as JSON values. A field is named by its keys, with slashes between them. */
#pragma once

#include "base/json.h"

#define DOCUMENT_SIZE_MAX (64 * MIB)

bool document_is_json(const char *path);
/* By the path's ending: JSON, which may have comments and final commas; otherwise the strings of a TOML or
 * .env file, where they stand on one line. NULL if JSON is malformed. */
json_t *document_read(const char *path, const char *text, size_t length, json_error_t *fault);
/* A key such as ${name} stands for the value of the top field `name`. NULL if there is no such field. */
json_t *document_get(const json_t *document, const char *field);
/* Makes the objects on the way, and takes over the reference. A NULL value removes the field. */
void document_set(json_t *document, const char *field, json_t *value);
/* Copies one field, if the source has it. The key ${workspace} stands for that path. */
void document_copy(json_t *document, const json_t *source, const char *field, const char *workspace);
