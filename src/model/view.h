/* What a sandbox sees: a list of entries in any order. Nothing is visible unless it is listed.
 * Paths are absolute and hold no links: a link met while mounting is an error. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

enum view_kind {
    VIEW_SEALED,        /* an empty read-only folder in scratch space or HOME, above what is mounted there */
    VIEW_SYSTEM_FILE,   /* host `source` (default: `path`), read-only. Only root can change the way to it */
    VIEW_SYSTEM_FOLDER, /* likewise */
    VIEW_LINK,          /* a symbolic link; `source` is its target */
    VIEW_SEED, /* in HOME or scratch space, unless something is there: a link to `source` if that starts with
                  "/", or else a file that holds it */
    VIEW_FILE, /* a generated read-only file; `source` is its content */
    VIEW_DEVICE,          /* a host device node */
    VIEW_PROC,            /* the sandbox's own */
    VIEW_PTS,             /* the sandbox's own */
    VIEW_SHARED,          /* scratch space that a session's calls share; `source` names it */
    VIEW_DISPOSABLE_HOME, /* like VIEW_HOME, but changes end with the call; `source` is NULL if there is none
                             yet */
    VIEW_HOME,            /* the private HOME; `source` is the host folder that holds it */
    VIEW_SCRATCH,         /* an empty writable folder that ends with the call */
    VIEW_TOOLCHAIN,       /* like VIEW_READ, but the folders above it in HOME stay writable, for caches */
    VIEW_CACHE,   /* the host folder `source` under one of the view's layers; nothing where that cannot be
                     mounted */
    VIEW_PIN,     /* a folder in a root, with the access it has anyway, that cannot be renamed or removed */
    VIEW_READ,    /* host `source` (default: `path`), read-only */
    VIEW_WRITE,   /* host `source` (default: `path`), writable */
    VIEW_OVERLAY, /* host `path` under an overlay; `source` is a host folder with "upper" and "work" in it */
    VIEW_PROTECT, /* a file, folder or link in a root, read-only and fixed in place */
    VIEW_SESSION, /* the host folder `source`, read-only. Its sockets are stile's own, and may be used */
    VIEW_HIDE, /* an empty, read-only file or folder in the place of what is there: the host's `source`, in a
                  cache */
    VIEW_MIRROR, /* all that the view has at `source`, with whatever is mounted there later */
};

/* What a path beneath an entry lies in. That decides who makes a mount point there. */
enum view_inside {
    INSIDE_CLOSED,   /* nothing is mounted inside */
    INSIDE_OWN,      /* only stile writes there */
    INSIDE_WRITABLE, /* scratch space or the private HOME: commands write there too */
    INSIDE_HOST,     /* the host's files, among which stile makes nothing */
};

/* What becomes of an entry that lies in a folder of the host's. */
enum view_in_host {
    IN_HOST_DROPPED,   /* the folder shows it already */
    IN_HOST_ON_FOLDER, /* it applies if the host has a folder there */
    IN_HOST_APPLIED,
    IN_HOST_ONLY, /* a cover: it applies nowhere else, and goes on top of an entry with the same path */
};

struct view_traits {
    unsigned precedence; /* where two entries share a path, the higher wins */
    enum view_inside inside;
    enum view_in_host in_host;
    bool host_writable; /* a command's writes there reach the host, or its overlay */
    bool is_home;
    bool is_layered; /* commands write there, and the host's files stay as they are */
    bool by_request; /* the operator's or a call's choice of the host's files, which may hold sockets */
};

const struct view_traits *view_traits(enum view_kind kind);

struct view_entry {
    enum view_kind kind;
    char *path, *source;
    bool is_system; /* mounted ahead of the rest */
};

/* Overlays that take the writes to the host's caches. One of them serves all the caches beneath it, and a
 * session has them for itself. */
struct layers {
    char *folder;       /* holds "upper", which mirrors the host's paths, and "work" */
    struct strv lowers; /* one is mounted only if none before it holds it */
    bool are_blank;     /* when they were opened, they were sure to show the host's caches as they are */
};

struct view {
    struct view_entry *entries;
    size_t count;
};

/* Copies both strings; `source` may be NULL. Inside a host folder the path must exist: stile never makes a
 * mount point there. Entries beneath a hidden folder are dropped, and so are pins, protections and hidings of
 * what the view does not show. A protection or pin inside a folder that comes from another `source` applies
 * to that source's file. */
void view_add(struct view *view, enum view_kind kind, const char *path, const char *source);
/* Appends to the content of the VIEW_FILE at this path. */
void view_extend_file(struct view *view, const char *path, const char *text);
void view_add_all(struct view *view, const struct view *more);
void view_free(struct view *view);

/* The entry that decides what is at this absolute path, or NULL if the view shows nothing there. */
const struct view_entry *view_find(const struct view *view, const char *path);
bool view_has(const struct view *view, enum view_kind kind);
/* Whether an entry of this kind shows the host's files. */
bool view_kind_shows_host(enum view_kind kind);
