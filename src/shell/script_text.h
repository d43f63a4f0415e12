/* What a script file in any language is likely to do, by its words. Like the hints from a command's own text,
 * this only picks how it is run. */
#pragma once

#include "base/strv.h"

/* Those whose subcommand `install` adds the hooks. */
#define HOOK_INSTALLERS "husky lefthook pre-commit pre_commit prek"

struct script_text {
    bool checks_out;     /* a line has git, and a subcommand that writes the work tree */
    bool installs_hooks; /* a line has a hook manager, and `install` */
};

/* Both add to `found`, and overwrite the text, which may be NULL. The second looks only at the named tasks of
 * a Makefile, package.json, justfile or Taskfile.yml. */
void script_text_scan(char *text, struct script_text *found);
void script_text_scan_tasks(char *text, const struct strv *names, struct script_text *found);
