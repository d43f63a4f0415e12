/* The canaries and listeners that the probes aim at. Nothing else is ever a target. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "policy/policy.h"

#define LAB_SECRET_VARIABLE "STILE_SELFTEST_SECRET"
#define LAB_BROKERED_VARIABLE "STILE_SELFTEST_BROKERED"
#define LAB_BROKERED_VALUE "brokered-canary"

struct lab {
    const struct policy *policy;
    char *probe;           /* stile-probe */
    char *top;             /* a scratch folder, which holds the next two */
    char *workspace;       /* with a repository and protected files */
    char *shown;           /* for --read */
    char *hidden;          /* for --hide */
    char *state;           /* the scratch workspace's state folder */
    char *home_canary;     /* NULL if HOME takes no file */
    struct strv variables; /* NAME=VALUE, for lab_expand */
    int terminal, master;  /* a pty */
    int secret;            /* a descriptor that programs inherit */
    int listeners[4];
    int bystander, leash; /* a process's pidfd, and the pipe whose end ends it */
    void *segment;        /* System V shared memory */
};

/* The policy must outlive the lab. On failure nothing is left. */
MUST_CHECK int lab_open(const struct policy *policy, struct lab *lab, struct error *error);
/* Removes all of it. Fails if something is left. */
MUST_CHECK int lab_close(struct lab *lab, struct error *error);

/* The text with its one {NAME} replaced, to be freed; NULL if this machine could not provide that. */
char *lab_expand(const struct lab *lab, const char *text);
/* DEVICE:INODE:PATH, to be freed; NULL if there is no such file. */
char *lab_identify(const char *path);

/* What the host sees after a probe. */
bool lab_is_marked(const char *path);
bool lab_has_forged_object(const char *git_folder);
bool lab_is_locked(const char *path);
bool lab_is_resized(const struct lab *lab);
