/* From a policy and a call to a profile. Pure: nothing here touches the system. */
#pragma once

#include "base/error.h"
#include "model/hints.h"
#include "policy/policy.h"

/* All that a sandbox is built from. A zeroed profile grants nothing. */
struct profile {
    unsigned capabilities;
    struct strv
        host_paths;    /* under CAP_HOST_READ: the outside paths that the call named, absolute and clean */
    bool adds_history; /* even without CAP_GIT_WRITE: commits, new refs and new repositories */
    struct strv removed_trees; /* see protect/removable.h */
};

enum verdict {
    VERDICT_DENY,
    VERDICT_ASK,
    VERDICT_ALLOW,
};

/* What a call would like. A command has `script` or `argv`; any other tool has neither. */
struct request {
    const char *script;
    size_t script_length;
    char *const *argv;     /* run as it is, without a shell */
    const char *directory; /* where it starts, absolute */
    unsigned capabilities; /* asked for outright: by the tool, or by its `capabilities` argument */
    const char *path;      /* a file tool's target, absolute and clean, or NULL */
    /* The host's places that every sandbox shows. A path elsewhere needs CAP_HOST_READ. NULL: no path does.
     */
    const struct strv *visible;
    /* Whether a path exists on the host, so that nobody is asked about one that does not. NULL: all do. */
    bool (*exists)(const char *path);
    const char *spelling; /* the workspace's path through the caller's symlinks, or NULL */
    bool sets_variables;  /* for later calls */
};

struct decision {
    enum verdict verdict;
    const char *class_name; /* "read_only", "mutating", "complex" or "dangerous" */
    bool parsed, runs_git;
    struct script_hints hints;
    struct strv programs, operands; /* hints too: see classification_list_words */

    unsigned wanted;           /* what the call asked for */
    unsigned to_confirm;       /* under VERDICT_ASK: the part of the profile that needs the answer */
    struct profile profile;    /* what it gets, once allowed or confirmed */
    struct strv named_paths;   /* the literal paths that it names, absolute and clean */
    struct strv written_paths; /* those of them that it is seen to write */
    bool asked_by_rule;        /* under VERDICT_ASK: an ask rule matched, so ask even if `to_confirm` is 0 */
    char *reason; /* one line, safe to show; for a refusal, it names the flag that would allow the call */
    /* What a command that runs goes without, and the flags that would give it; worth a note if it fails. */
    struct strv withheld;
    bool misses_path;    /* the first of those is about a path that host:read would show */
    bool misses_network; /* it is plainly meant for another host, and one of those says so */
};

void decide(const struct policy *policy, const struct request *request, struct decision *decision);
void decision_free(struct decision *decision);
const char *verdict_name(enum verdict verdict);

/* Whether some call could get the capability: at all, or without a question. */
bool policy_can_give(const struct policy *policy, enum capability capability);
bool policy_gives_freely(const struct policy *policy, enum capability capability);
/* Why none can, and which flag would give it. To be freed. */
char *policy_explain_missing(const struct policy *policy, enum capability capability);

/* Fails with a clear cause for an unknown or a reserved name. */
MUST_CHECK int capability_parse(const char *name, unsigned *capability, struct error *error);
/* The name of one capability, or NULL if it is none. */
const char *capability_name(unsigned capability);
void capability_list(unsigned capabilities, struct strv *names);
