/* Guesses from a script's text which files beside it it needs. */
#pragma once

#include <stdbool.h>

/* The start of a script, to be freed; NULL for any other program. */
char *script_read(const char *path);
/* Whether it names the file, as "$dir/helper" or "import helper" do. */
bool script_mentions(const char *script, const char *name);
