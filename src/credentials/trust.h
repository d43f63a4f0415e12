/* Certificates: those that the operator trusts, and how commands come to trust the session's CA beside them.
 */
#pragma once

#include "base/buf.h"
#include "credentials/folder.h"
#include "model/view.h"

/* In the session's folder. */
#define TRUST_BUNDLE "ca-bundle.pem"
#define TRUST_JAVA_STORE "cacerts"

/* Appends the system's bundle, and the files that the operator's variables name. It is an error if a command
 * could write one of those. */
MUST_CHECK int trust_gather(const struct workspace *workspace, struct buf *pem, struct error *error);
/* Puts the session's two files over the system's own, for the programs that read no variable. */
void trust_add_view(const struct session_folder *folder, struct view *view);
void trust_add_variables(struct strv *environment);
