/* A quick look at a script for what it may do to the shell's variables. Pure. A wrong guess costs only time,
 * or a variable that is not kept. */
#pragma once

#include "base/strv.h"

struct exports {
    bool any;      /* some command may change them */
    bool outright; /* one is `export` or its like */
    bool last;     /* the script's last command may, and bash does not replace itself with it */
};

/* `exported` holds the NAME=VALUE that earlier calls left. */
struct exports exports_find(const char *script, const struct strv *exported);
