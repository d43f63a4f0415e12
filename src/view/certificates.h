/* The certificate authorities that the operator's variables name, as on a company's network. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

/* Each names a file of certificates. Ends in NULL. */
extern const char *const certificate_variables[];

/* Passes each variable that is set. Of a file that is not shown anyway, `view` gets only the certificates. */
void certificates_add(const struct workspace *workspace, const struct view *system, struct view *view,
                      struct strv *environment);
