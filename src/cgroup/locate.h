/* Where this process's own cgroups are, as the kernel tells it. No variable has a say. */
#pragma once

#include "base/error.h"
#include "cgroup/control.h"

#define MEMBERSHIP_SIZE_MAX (64 * KIB)
#define MOUNT_TABLE_SIZE_MAX (64 * MIB)

/* One line of /proc/self/cgroup. */
struct mounted_hierarchy {
    char *names; /* "cpu,cpuacct"; empty for v2 */
    char *path;  /* NULL if there is no such line */
};

struct membership {
    struct mounted_hierarchy v1[CONTROLLER_COUNT], v2;
};

MUST_CHECK int membership_read(struct membership *membership, struct error *error);
/* Fills a zeroed membership, and passes over lines that it cannot use. */
void membership_parse(const char *text, struct membership *membership);
void membership_free(struct membership *membership);
#define AUTO_MEMBERSHIP AUTO(membership_free)

/* The folder at which a mount table (/proc/self/mountinfo) shows the cgroup, to be freed; NULL if none does.
 */
char *hierarchy_find(const struct mounted_hierarchy *hierarchy, const char *mounts);
/* Opens the cgroup's folder. Returns the descriptor and the path, which is to be freed, or a negative errno.
 */
MUST_CHECK int hierarchy_open(const struct mounted_hierarchy *hierarchy, char **folder);
