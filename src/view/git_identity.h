/* The part of the caller's git settings that a command needs, and that holds no secret. */
#pragma once

#include "base/buf.h"
#include "model/broker_config.h"
#include "model/view.h"
#include "view/git_hooks.h"
#include "workspace/workspace.h"

#define GIT_SETTINGS_PATH "/etc/gitconfig"

/* The host's files behind it. */
struct git_sources {
    struct strv copied; /* without their links */
    struct strv tried;  /* also those that are missing */
    struct strv notes;  /* on those that are left out */
    struct hook_inputs hook_inputs;
    struct buf global; /* the settings that did not come from the system's file */
    uint64_t stamp;
};

/* Adds it as that file. `credentials` and `sources` may be NULL. */
void git_identity_add(const struct workspace *workspace, const struct broker_config *credentials,
                      struct view *view, struct git_sources *sources);
/* Those that the caller's GIT_CONFIG_COUNT or `git -c` gives. `credentials` may be NULL. */
void git_identity_add_variables(const struct broker_config *credentials, struct strv *environment);
bool git_sources_are_current(const struct git_sources *sources);
void git_sources_free(struct git_sources *sources);

/* How the caller's own git signs. */
struct git_signing {
    char *key; /* as user.signingkey has it, or NULL */
    bool uses_ssh, signs_commits, signs_tags, signs_annotated_tags;
};

void git_identity_read_signing(const struct workspace *workspace, struct git_signing *signing);
void git_signing_free(struct git_signing *signing);
