/* What the script files that a command runs are likely to do. Like the hints from its own text, this only
 * picks how it is run. */
#pragma once

#include "base/strv.h"
#include "workspace/workspace.h"

struct script_text {
    bool checks_out;     /* a line has git, and a subcommand that writes the work tree */
    bool installs_hooks; /* a line has a hook manager, and `install` */
};

/* Reads the start of each file in the roots that one of the first words names, and of the file of tasks that
 * such a word would read in `directory`. It does not follow one script to the next. */
struct script_text script_text_read(const struct workspace *workspace, const char *directory,
                                    const struct strv *words);
