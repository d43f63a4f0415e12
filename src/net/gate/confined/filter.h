/* The gate's seccomp policy. */
#pragma once

/* From now on, any system call that is not listed kills the process. -1 and errno on failure. */
int gate_filter_load(void);
