/* What has to be done when a call ends, kept in the state folder so that another stile can do it if this one
 * is killed. A journal's file is locked for as long as its owner lives. */
#pragma once

#include "base/buf.h"
#include "workspace/workspace.h"

#define JOURNAL_LIMIT (16 * MIB)

/* Lists of absolute paths. */
enum duty {
    DUTY_ABSENT,    /* move it aside if it appears */
    DUTY_NEW_GIT,   /* the same for a ".git", but a repository may stay once it is harmless */
    DUTY_NOT_BARE,  /* must not become a bare repository */
    DUTY_LAND,      /* a git folder; its private copy has its position in this list as its name */
    DUTY_MAIN_TREE, /* for each of those, the work tree whose HEAD and index may land there, or "" */
    DUTY_COVERED,   /* a protected path, which a checkout cannot have changed */
    DUTY_WRITABLE,  /* what the call could write */
    DUTY_COUNT,
};

struct duties {
    struct strv of[DUTY_COUNT];
};

void duties_encode(const struct duties *duties, struct buf *into);
/* False for another version's format. A torn last record is left out. */
bool duties_decode(const char *bytes, size_t length, struct duties *duties);
void duties_free(struct duties *duties);
#define AUTO_DUTIES AUTO(duties_free)

struct journal {
    int fd;
    char *path;   /* NULL while there is no file */
    char *folder; /* for the call's private git folders; whoever needs it makes it */
};

/* Makes an empty journal, unless it is open already. */
MUST_CHECK int journal_open(struct journal *journal, const struct workspace *workspace, struct error *error);
MUST_CHECK int journal_append(struct journal *journal, const struct duties *duties, struct error *error);
/* Takes over the journal of this name if its owner is dead. */
bool journal_inherit(struct journal *journal, const char *folder, const char *name, struct duties *duties);
/* Where a workspace's journals are; to be freed. */
char *journal_folder(const struct workspace *workspace);
/* Lets go of the journal. Unless it is `done`, it stays for guard_sweep. */
void journal_close(struct journal *journal, bool done);
