/* The certificate authorities that the operator's variables name, as on a company's network. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

/* OpenSSL finds a certificate in a folder only under such a name. */
#define HASHED_NAME "[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f].[0-9]*"

/* It passes too, unless a session has certificates of its own. */
#define CARGO_CERTIFICATES "CARGO_HTTP_CAINFO"

/* Each names a file of certificates. Ends in NULL. */
extern const char *const certificate_variables[];

/* Returns the path inside, to be freed, or NULL. Of a file that `system` does not show, `view` gets only the
 * certificates, under this name. */
char *certificates_show(const struct workspace *workspace, const struct view *system, const char *name,
                        const char *path, struct view *view);
/* Passes each variable that is set, or that is among the `defaults`. */
void certificates_add(const struct workspace *workspace, const struct view *system,
                      const struct strv *defaults, struct view *view, struct strv *environment);
