/* The entries that do not depend on what a call may do. */
#pragma once

#include "model/view.h"
#include "view/named_paths.h"
#include "workspace/workspace.h"

/* Where tools and their commands exchange files: its name in the shared scratch space, and its path. */
#define EXCHANGE_NAME "exchange"
#define EXCHANGE_PATH "/run/stile"

struct base_request {
    const struct workspace *workspace;
    const struct view *system;
    const struct strv *passed; /* the operator's variables, as environment_pass takes them */
    bool host_caches;
    /* Either may be NULL. They get one phrase for each VIEW_TOOLCHAIN that a search adds, and the tool of
     * each VIEW_CACHE. */
    struct strv *reasons, *cache_tools;
    const struct named_paths *in_settings; /* the paths that package managers' settings name */
};

struct view_span {
    size_t first, end;
};

/* The system, toolchains, caches, scratch space and what the operator asked to read: all but the git
 * identity, /proc, resolv.conf, HOME and the roots. Adds the variables that these need. Returns which entries
 * the next function would add. */
struct view_span view_add_base(const struct base_request *request, struct view *view,
                               struct strv *environment);
/* Only the toolchains and their settings, as they are now. */
void view_add_tools(const struct workspace *workspace, const struct strv *environment,
                    const struct named_paths *in_settings, struct view *view);
/* Changes when the host replaces a toolchain, a hidden file or a system file that is mounted by itself. A
 * sandbox that was built before then shows the old file, or has lost the cover over the new one. */
uint64_t view_fingerprint_base(const struct view *base, const struct strv *system_folders);
/* Those that hold such system files. They are far fewer, and change whenever one is replaced. */
void view_list_system_folders(const struct view *base, struct strv *folders);

/* What view_add_base would give a session, for a command that opens none. It finds `system` and `in_settings`
 * itself. */
void view_plan_base(struct base_request request, struct view *view);
/* Fails if the workspace's alias lies in, or above, anything else in such a view. */
MUST_CHECK int view_check_alias(const struct view *view, const struct workspace *workspace,
                                struct error *error);
/* The host's places that every sandbox of this workspace shows, from a view that view_add_base has filled. */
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
