/* The part of the caller's git settings that a command needs, and that holds no secret. */
#pragma once

#include "base/buf.h"
#include "model/view.h"
#include "workspace/workspace.h"

#define GIT_SETTINGS_PATH "/etc/gitconfig"

/* Adds it as that file, so that the private HOME's own .gitconfig stays the command's to write. */
void git_identity_add(const struct workspace *workspace, struct view *view, struct strv *environment);
/* The same without the variables, and adds to `sources` the host's files that it copied from. */
void git_identity_explain(const struct workspace *workspace, struct view *view, struct strv *sources);

/* How the caller's own git signs. */
struct git_signing {
    char *key; /* as user.signingkey has it, or NULL */
    bool uses_ssh, signs_commits, signs_tags;
    struct buf signers; /* the content of gpg.ssh.allowedSignersFile */
};

void git_identity_read_signing(const struct workspace *workspace, struct git_signing *signing);
void git_signing_free(struct git_signing *signing);
