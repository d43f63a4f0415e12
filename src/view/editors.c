#include "view/editors.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "view/settings_filter.h"
#include "workspace/environment.h"

static const char *const names[] = {"EDITOR",    "VISUAL",   "GIT_EDITOR", "PAGER",
                                    "GIT_PAGER", "MANPAGER", "LESS",       NULL};

bool editor_may_pass(const char *command)
{
    /* These ask a program outside to open a window. */
    static const char *const remote[] = {"* --wait*",   "* --block*", "*code* -w*", "*codium -w*",
                                         "*cursor -w*", "*subl -w*",  "*zed -w*",   "*emacsclient*",
                                         "*gvim*",      NULL};
    return !text_matches_any(command, remote) && settings_is_plain(command);
}

bool editors_have_variable(const char *name)
{
    return text_matches_any(name, names);
}

void editors_list(struct strv *environment)
{
    for (const char *const *name = isatty(STDIN_FILENO) ? names : NULL; name && *name; name++)
        if (getenv(*name) && editor_may_pass(getenv(*name)))
            environment_put(environment, *name, getenv(*name));
}
