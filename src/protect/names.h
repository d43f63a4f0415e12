/* The names that host tools run or obey without asking. Nothing here touches the file system. */
#pragma once

struct protected_name {
    const char *path; /* relative to a project's folder; a folder stands for all that it holds */
    const char *why;  /* completes "it is ..." */
};

/* Ends with a NULL path. The first is ".git". */
extern const struct protected_name protected_names[];

/* Why a clean relative path is protected, or NULL: it is, or lies beneath, a protected name at any depth.
 * Case is ignored, as some file systems ignore it. */
const char *protected_name_match(const char *path);
