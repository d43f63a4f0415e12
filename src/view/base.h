/* The entries that do not depend on what a call may do. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

/* Where tools and their commands exchange files: its name in the shared scratch space, and its path. */
#define EXCHANGE_NAME "exchange"
#define EXCHANGE_PATH "/run/stile"

/* The system, toolchains, git identity, scratch space and what the operator asked to read: all but /proc,
 * resolv.conf, HOME and the roots. */
void view_add_base(const struct workspace *workspace, const struct view *system, struct view *view);
/* Changes when the host replaces a toolchain, a hidden file or a system file that is mounted by itself. A
 * sandbox that was built before then shows the old file, or has lost the cover over the new one. */
uint64_t view_fingerprint_base(const struct view *base);

/* The host's places that every sandbox of this workspace shows. */
void view_visible_places(const struct workspace *workspace, struct strv *places);
/* What view_visible_places gives, from a view that view_add_base has filled. */
void view_list_places(const struct view *view, const struct workspace *workspace, struct strv *places);

enum home_access {
    HOME_DISPOSABLE,
    HOME_KEPT,
};

/* Makes the private HOME in the state folder, if there is none yet. */
MUST_CHECK int view_make_home(const struct workspace *workspace, struct error *error);
MUST_CHECK int view_add_home(const struct workspace *workspace, enum home_access access, struct view *view,
                             struct error *error);
/* The roots, read-only but for their writable parts. */
void view_add_roots(const struct workspace *workspace, bool write, struct view *view);
