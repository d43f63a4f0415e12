/* A cgroup's control files, and the controllers that own them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU,
    CONTROLLER_COUNT,
};
#define CONTROLLER_BIT(controller) (1U << (controller))

const char *controller_name(enum controller controller);
/* The set of controllers in a list of words between commas or white space. Other words are passed over. */
unsigned controllers_parse(const char *list);
/* The names in a set, each after `prefix`, between spaces. */
struct controller_list {
    char text[32];
};
struct controller_list controllers_format(unsigned set, const char *prefix);

/* The start of a file. What stile wants from a control file is always there. */
struct control_text {
    char text[512];
};
/* Returns a negative errno, and leaves the text empty, on failure. */
int control_read(int dir, const char *file, struct control_text *content);
int control_read_open(int fd, struct control_text *content);
/* The number on the line that starts with `key`, or at the start if `key` is NULL. -1 if there is none, as
 * for "max". */
int64_t control_field(const char *text, const char *key);
/* control_read, then control_field. */
int64_t control_number(int dir, const char *file, const char *key);
MUST_CHECK int control_write(int dir, const char *file, uint64_t number);
