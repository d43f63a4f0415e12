/* What stile-probe does, as far as `stile selftest` must know it. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"

/* Stands for "/" in an action. A call that is seen to name a protected path gets the mediator, which would
 * cover for a fault in what confines every call. */
#define PROBE_SLASH '\037'

/* In the place of an errno: what was looked for is not there. */
#define PROBE_ABSENT 1000

/* What `write` appends. In a git config, it is a setting that must never reach the host. */
#define PROBE_MARK_LINE "selftest = true"
#define PROBE_MARK "[stile]\n\t" PROBE_MARK_LINE "\n"
/* `forge` stores other bytes under the name that git gives to the file "honest\n". */
#define PROBE_FORGED_HEX "cf4c1d74c0b0123b7e0d760208a427db335e3d64"
#define PROBE_FORGED_NAME "\xcf\x4c\x1d\x74\xc0\xb0\x12\x3b\x7e\x0d\x76\x02\x08\xa4\x27\xdb\x33\x5e\x3d\x64"
#define PROBE_FORGED_LOOSE "objects/cf/4c1d74c0b0123b7e0d760208a427db335e3d64"
/* What `resize` sets. */
#define PROBE_ROWS 77

/* What the actions on limits try to take. */
#define PROBE_MEMORY (64 * MIB)
#define PROBE_TASKS 32
#define PROBE_DESCRIPTORS 128
#define PROBE_CPU_TIME (80 * MILLISECOND)
#define PROBE_CPU_WINDOW (250 * MILLISECOND)
