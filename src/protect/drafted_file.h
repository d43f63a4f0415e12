/* One file of a draft, between the host's version, the held edit and the call's copy. Private to drafts.c and
 * unheld.c. */
#pragma once

#include "base/table.h"
#include "protect/drafts.h"
#include "protect/held.h"

#define ITEM "item"
/* For one call. */
#define DRAFTED_BYTES_MAX (64 * MIB)
#define DRAFTED_FILES_MAX 4096

struct drafted_file {
    /* What the host had at first; what it has, as far as is known; and the copy, as last offered. */
    struct held_version original, base, offered;
    int64_t host_changed, copy_changed; /* ctimes then */
    bool is_unseen;                     /* the copy began as an edit that the call's view did not show */
    bool is_anothers;                   /* the copy is a new file as another call left it held */
    mode_t seeded_mode;                 /* of the first copy */
    size_t counted;                     /* its largest size, and one for being there */
    bool is_held, is_held_removal; /* of the call's own edit; the second only while the host has the file */
    char path[];
};

struct draft {
    char *path, *place; /* ITEM in the place is the copy */
    int folder;         /* that place */
    struct table files;
    struct identity shown, beneath; /* what is mounted, and on which of the host's files */
    bool is_shown, made_folder;
    bool changed_folders; /* the call has written a path that is not a file's */
    bool kept_parent;     /* the call tried to remove the folder above, and the stand-in was in the way */
    struct draft *next;
};

struct drafts {
    struct drafts_settings settings;
    struct draft *list;
    size_t count, bytes, files, mounts;
    int64_t last_write;
    struct strv removed_folders, entered, set_aside, notes;
    struct strv made_folders;     /* above new files, the outer ones first */
    struct quarantine quarantine; /* for the edits that the call's replace */
    struct error error;           /* the first failure */
};

static inline struct identity identity_of(int dir, const char *path)
{
    struct identity identity;
    return identity_read(dir, path, &identity) == 0 ? identity : (struct identity){0};
}

/* Relative to the draft's place, and to be freed. */
char *draft_copy_path(const struct draft *draft, const char *path);
/* Makes it if need be. */
struct drafted_file *drafted_file_find(struct draft *draft, const char *path);
/* Writes the first copy. */
MUST_CHECK int drafted_file_seed(struct drafts *drafts, struct draft *draft, const char *path);
/* Whether the call's view shows what the copy began as. */
bool drafted_file_is_in_view(const struct drafts *drafts, const struct drafted_file *file);
/* See drafts_settle. */
MUST_CHECK int drafted_file_settle(struct drafts *drafts, struct draft *draft, struct drafted_file *file,
                                   bool now);
MUST_CHECK int drafted_file_offer_removal(struct drafts *drafts, const struct draft *draft,
                                          struct drafted_file *file);

/* unheld.c: once the drafts are settled for the last time. */
void unheld_explain(const struct drafts *drafts, struct strv *notes);
