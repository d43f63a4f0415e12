/* Which held new files a mediated call sees. Its git has to be told, since it must meet each of them as it
 * is, or not at all. */
#pragma once

#include "protect/drafts.h"
#include "protect/git_folders.h"

/* For the mediator's thread, and afterwards for any. */
struct new_files {
    const struct workspace *workspace;
    struct drafts *drafts;
    const struct git_leases *leases;
    struct corrections *corrections; /* NULL unless the call's lookups are trapped */
    struct strv passed_over; /* those that it saw while git was kept from them for another call's sake */
    bool had_any;
    bool index_is_locked;
    struct strv brought; /* written meanwhile, and so by git */
};

/* After any change to the drafts. */
void new_files_correct(struct new_files *files);
bool new_files_are_seen(const struct new_files *files, const char *path);
/* Where git may be about to run, or has just written an index. */
void new_files_tell_git(struct new_files *files, bool wrote_index);
/* After a write to a draft. `was_shown` is what drafts_show said before drafts_wrote. */
void new_files_wrote(struct new_files *files, const char *path, bool was_shown);
/* Whether git has brought one in that the call does not see, and is not kept from it yet. */
bool new_files_await_marks(const struct new_files *files);
/* Whether git is kept from the file. If it removes it all the same, it will not bring it back. */
bool new_files_is_marked(const struct new_files *files, const char *path);
void new_files_explain(const struct new_files *files, struct strv *notes);
void new_files_free(struct new_files *files);
