/* The names that tools on the host run, or take variables from, without asking. Nothing here touches the file
 * system. Paths are clean and relative. Case is ignored, as some file systems ignore it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define WHY_GIT "git metadata"
#define WHY_POLICY_FILE "a stile policy file"

struct protected_name {
    /* Relative to a project's folder, in lower case. A folder stands for all that it holds. Within one part,
     * "*" stands for any text and "{a,b}" for one of several. */
    const char *pattern;
    const char *tool;
    const char *why; /* completes "it is ..." */
    /* The tool's own folder has this name. Only a file in its place is protected, which names another folder.
     */
    bool only_as_file;
};

/* Sorted by pattern. Each starts with two plain characters, or is "*" and a plain ending. */
extern const struct protected_name protected_names[];
extern const size_t protected_name_count;

struct name_match {
    const struct protected_name *name;    /* the path is this name, or lies beneath it */
    const struct protected_name *beneath; /* this name would lie beneath the path, as beneath ".vscode" */
    const struct protected_name *as_file; /* the path is this name, if it is not a folder */
};

/* Compares the start of `path` with the table. Takes time logarithmic in the table's length for most paths.
 */
struct name_match protected_name_match(const char *path);
