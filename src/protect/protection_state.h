/* What protection.c shares with protection_notes.c. */
#pragma once

#include "protect/git_folders.h"
#include "protect/held_view.h"
#include "protect/mediation.h"
#include "protect/plan.h"
#include "protect/protection.h"
#include "protect/watch.h"

struct protection {
    struct protect_plan plan;
    enum git_access git;
    struct git_session *git_session;
    struct git_leases leases;
    bool prepared, begun, killed, changed_git, kept;
    struct strv watched; /* the folders that hold covers and pins */
    struct folder_watch watch;
    struct cleanup cleanup;
    struct journal journal;
    int64_t held_generation;
    struct held_view held;
    struct strv removable;
    struct strv unseen_by_git; /* notes for a call that uses git */
    /* While the command runs. */
    struct sandbox *sandbox;
    struct write_places places;
    struct mediation *mediation;
    struct mediator *lookups; /* instead, for a command of which only those are answered */
    bool is_corrected;
    struct corrections corrections;
    struct strv notes;
};

static inline bool is_cover(const struct protect_entry *entry)
{
    return entry->kind == ENTRY_PROTECTED || entry->kind == ENTRY_HIDDEN;
}
