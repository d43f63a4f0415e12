/* One line of `stile doctor`. Each layer checks its own mechanisms and adds what it found. */
#pragma once

#include "base/error.h"

enum health {
    HEALTH_OK,
    HEALTH_NOTICE, /* missing or limited, but this policy runs without it */
    HEALTH_FAILED, /* this policy cannot run */
};

struct health_report {
    /* `remedy` may be NULL. The strings are copied. */
    void (*add)(struct health_report *report, const char *name, enum health health, const char *detail,
                const char *remedy);
};
