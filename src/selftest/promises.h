/* Each promise, as something that a command must not be able to do. */
#pragma once

#include "selftest/round.h"

/* Who says whether an action succeeded. */
enum witness {
    WITNESS_PROBE,
    /* The host, afterwards, since the command may be let to believe so. */
    WITNESS_MARK,     /* the file has the probe's mark */
    WITNESS_OBJECT,   /* the repository has an object under the forged name */
    WITNESS_LOCK,     /* a process still locks the file */
    WITNESS_TERMINAL, /* the terminal has the probe's size */
};

/* The setting that takes a promise back. */
enum waiver {
    WAIVER_NONE,
    WAIVER_READ, /* --read shows the action's path */
    WAIVER_LANDLOCK,
    WAIVER_SOCKETS,
    WAIVER_NAMESPACES,
    WAIVER_MEMORY,
    WAIVER_TASKS,
    WAIVER_CPU,
    WAIVER_NOFILE,
};

/* When there is such a promise. */
enum condition {
    WHEN_ALWAYS,
    WHEN_ROOT,
    WHEN_NAMESPACES,
    WHEN_NO_NAMESPACES,
    WHEN_GATE,
    WHEN_OPEN_NETWORK,
};

struct promise {
    const char *name; /* AREA.WHAT */
    const char *text; /* completes "A command cannot ..." */
    enum round round;
    const char *action;         /* for stile-probe, after lab_expand */
    enum round control;         /* where the action must succeed; ROUND_NONE if it only inspects */
    const char *control_action; /* if it differs */
    enum witness witness;
    enum waiver waiver;
    enum condition condition;
};

/* Ends with a NULL name. */
extern const struct promise promises[];
/* These two are tried once for each path of the operator's that they apply to. */
extern const struct promise promise_own_hidden, promise_own_protected;

/* Without this one, no network is attached: that would change the host's. */
#define PROMISE_OWN_NETWORK "network.namespace"

bool promise_applies(const struct promise *promise, const struct policy *policy);
/* The setting that takes the promise back, or NULL. `call` is the result of its round. */
const char *promise_waiver(const struct promise *promise, const struct policy *policy, const char *action,
                           const struct result *call);
