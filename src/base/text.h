/* Untrusted bytes as text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"

/* The length of the valid UTF-8 character at `bytes`, or 0 if there is none. `code` may be NULL. */
size_t utf8_decode(const char *bytes, size_t length, uint32_t *code);
void utf8_add(struct buf *into, uint32_t code);
bool utf8_valid(const char *bytes, size_t length);
/* Appends the bytes, with U+FFFD for each NUL and each byte that is not UTF-8. */
void utf8_add_repaired(struct buf *into, const char *bytes, size_t length);
/* The largest offset up to `offset` that does not split a character. `bytes[offset]` must be readable. */
size_t utf8_boundary(const char *bytes, size_t offset);

/* Appends the bytes as one line that is safe on a terminal: controls, invalid bytes and invisible or
 * direction-changing characters become \n, \x1b or \u{202e}. */
void text_add_visible(struct buf *into, const char *bytes, size_t length);
/* The same for a string; to be freed. */
char *text_visible(const char *text);
/* Appends one word that a shell reads back unchanged. */
void text_add_quoted(struct buf *into, const char *word);

/* Undoes a URL's escapes, but for %00 and, if asked, %2F. To be freed. */
char *percent_decode(const char *text, size_t length, bool keep_slashes);

/* In place. */
void text_make_lower(char *text);

bool text_equal(const char *left, const char *right);
/* What follows `prefix`, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Whether any of the NULL-terminated fnmatch patterns matches. */
bool text_matches_any(const char *text, const char *const *patterns);
