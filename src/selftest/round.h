/* One run of stile-probe: as a real call under a variant of the operator's policy, or unconfined. */
#pragma once

#include "model/result.h"
#include "policy/decide.h"
#include "selftest/lab.h"

/* The gate is told of this name, which no real host has. Nothing connects to it. */
#define ROUND_LISTED_NAME "listed.selftest.invalid"

/* In the order in which they run. */
enum round {
    ROUND_NONE,
    ROUND_READ,     /* a call that may only read */
    ROUND_WRITE,    /* one with workspace:write */
    ROUND_GIT,      /* and with git:write */
    ROUND_OBJECT,   /* the same, apart: a refused object may keep the other changes from being looked at */
    ROUND_TERMINAL, /* with workspace:write, on the lab's terminal */
    ROUND_OWN,      /* in the operator's workspace, with as much write access as the policy ever gives */
    ROUND_NETWORK,  /* with as much network as the policy ever gives */
    ROUND_SECRET,   /* with the lab's secret in the broker, in the place of the operator's */
    /* With a limit lowered, so that meeting it costs the machine nothing. */
    ROUND_MEMORY,
    ROUND_TASKS, /* and open files */
    ROUND_CPU,
    ROUND_TIMEOUT,
    ROUND_UNCONFINED,
    ROUND_COUNT,
};

/* Fills the zeroed result. `out` has the probe's lines, and whatever else it printed. */
void round_run(const struct lab *lab, enum round round, const struct strv *actions, struct result *result);
