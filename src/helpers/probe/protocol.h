/* What stile-probe does, as far as `stile selftest` must know it. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"

/* In the place of an errno: what was looked for is not there. */
#define PROBE_ABSENT 1000

/* What `write` appends. In a git config, it is a setting that must never land. */
#define PROBE_MARK_LINE "selftest = true"
#define PROBE_MARK "[stile]\n\t" PROBE_MARK_LINE "\n"
/* What `resize` sets. */
#define PROBE_ROWS 77

/* What the actions on limits try to take. */
#define PROBE_MEMORY (64 * MIB)
#define PROBE_TASKS 32
#define PROBE_DESCRIPTORS 128
#define PROBE_CPU_TIME (80 * MILLISECOND)
#define PROBE_CPU_WINDOW (250 * MILLISECOND)
