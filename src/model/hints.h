/* What a command's text suggests that it will do. It may be wrong, so nothing is granted for it. */
#pragma once

#include <stdbool.h>

struct script_hints {
    bool runs_hook_manager; /* such as `pre-commit install`, or `git init` with its template */
    bool installs_packages; /* such as `npm install`, which may run one */
    bool installs_for_all;  /* such as `npm install -g` or `make install` */
    bool trusts_git_index;  /* such as `git merge --abort`, which does not refresh the index first */
    bool rewrites_tree;     /* such as `patch -p1` or a formatter, whose files its text does not name */
    bool writes_tree;       /* such as `tar -x` or `cp -r`, which the mediator would slow down */
    bool reuses_tree; /* `git clone`, or git, a copy or a move after one of those; and only file tools and git
                         write */
    bool moves_by_git; /* `git rm` or `git mv` */
    bool removes;      /* `rm`, `rmdir` or `mv` */
    bool swaps_files;  /* such as `git stash -u`, or git after `git pull`: files come and go, and git meets
                          them again */
    bool waits;        /* `sleep` */
    bool signals;      /* such as `kill` */
    bool pushes;       /* such as `git push` */
    bool archives_git; /* such as `tar -cf x .` */
};
