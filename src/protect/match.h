/* Whether a path is protected, judged from its text alone. Paths are absolute and clean. */
#pragma once

#include "workspace/workspace.h"

/* Why it is protected, or NULL: it is or lies beneath a protected name at any depth in a root, a literal
 * --protect path or a match of a --protect glob. In dependency and build folders the only protected name is
 * ".git". The reason completes "it is ...". */
const char *protect_reason(const struct workspace *workspace, const char *path);
/* The same as a yes or no, but false for a ".git" itself, which is handled as a repository. */
bool protect_matches(const struct workspace *workspace, const char *path);
/* Whether --protect or a loaded policy file makes it so, rather than its name alone. */
bool protect_by_policy(const struct workspace *workspace, const char *path);
/* Whether a file of this type would send a tool elsewhere for its protected names, as a link ".vscode" does.
 */
bool protect_redirects(const struct workspace *workspace, const char *path, mode_t mode);

/* Whether package managers or builds unpack other people's projects in a folder of this name. */
bool protect_is_dependency_folder(const char *name);
/* Whether the path lies beneath one of those, in a root. */
bool protect_is_in_dependency(const struct workspace *workspace, const char *path);

/* The folder that a glob names before its first wildcard, to be freed. NULL if it has braces, or ".." after a
 * name, which never match as they are meant to. */
char *protect_glob_folder(const struct workspace *workspace, const char *glob);
/* Whether a glob matches a relative path or a folder above it. "**" stands for any number of folders, and a
 * glob without a slash matches at any depth. Takes time proportional to the product of their depths. */
bool protect_glob_matches(const char *glob, const char *path);
/* Whether one of `named` is a folder above the path, other than a root or one above that. */
bool protect_lies_in_named_folder(const struct workspace *workspace, const char *path,
                                  const struct strv *named);
