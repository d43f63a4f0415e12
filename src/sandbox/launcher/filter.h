/* The seccomp programs, which generate_filter compiles at build time. */
#pragma once

#include <linux/filter.h>

extern const struct sock_fprog command_filter, init_filter, subreaper_filter;
