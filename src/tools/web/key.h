/* Takes a provider's key out of text that echoes it. Pure functions. */
#pragma once

/* The text with a marker for each echo of `key`, which is printable ASCII, or NULL. An echo may escape
 * characters as a URL or HTML does, and be split by tags, white space and what is not ASCII. To be freed. */
char *without_key(const char *text, const char *key);
