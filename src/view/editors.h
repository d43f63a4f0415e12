/* The caller's editors and pagers, for a command that has their terminal. */
#pragma once

#include "base/strv.h"

/* Whether it runs in the terminal, and holds nothing that looks secret. */
bool editor_may_pass(const char *command);
bool editors_have_variable(const char *name);
/* Adds none unless standard input is a terminal. */
void editors_list(struct strv *environment);
