/* The places that git's settings lead to. Reading them takes time linear in their length, and looks at no
 * file. */
#pragma once

#include "base/strv.h"
#include "git/config.h"

/* A command's quoted parts are read as commands in turn, down to this depth. */
#define GIT_COMMAND_DEPTH_LIMIT 4

/* Paths are as git would resolve them: a relative one starts at the top of a work tree. */
struct git_references {
    struct strv hook_folders;
    char *hooks_path;      /* the last core.hooksPath, or NULL */
    struct strv programs;  /* run by commands that git starts by itself; they need not exist */
    struct strv arguments; /* other words of those commands, which matter if they name a file */
    struct strv urls;      /* where a push may go */
    struct strv url_prefixes, url_replacements; /* "insteadOf", pair by pair */
    bool sha256;
};

/* Whether git runs the setting's value without being asked to. */
bool git_setting_is_command(const char *name);

void git_references_add(struct git_references *references, const struct git_setting *setting,
                        const char *home);
void git_references_add_all(struct git_references *references, const struct git_references *more);
/* Adds the local paths among the URLs, with every rewriting that may apply. */
void git_references_list_remotes(const struct git_references *references, const char *home,
                                 struct strv *paths);
void git_references_free(struct git_references *references);
#define AUTO_GIT_REFERENCES AUTO(git_references_free)

/* A path setting without its ":(optional)", "%(prefix)/", "~" or "~user"; to be freed. NULL if it names a
 * user who does not exist, or lies in git's own install. */
char *git_expand_path(const char *value, const char *home);

/* The URL in the name of an insteadOf or pushInsteadOf rule, to be freed. NULL for any other setting. */
char *git_rewrite_target(const char *name);
