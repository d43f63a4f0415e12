/* The seccomp program, which generate_filter compiles at build time. */
#pragma once

#include <linux/filter.h>

extern const struct sock_filter filter_program[];
extern const unsigned short filter_length;
