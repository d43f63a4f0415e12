/* Sets of names, written as one string with a space between them. They keep the tables short, and free of
 * pointers that the loader would have to relocate at every start. A NULL set is empty. */
#pragma once

#include <stdbool.h>

bool names_have(const char *names, const char *name);
/* Whether one of them starts with `start`, as an option does with its abbreviation. */
bool names_complete(const char *names, const char *start);
/* Like names_have, where a name in the set may start or end with a * that stands for anything. */
bool names_match(const char *names, const char *name);
