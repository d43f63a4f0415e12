/* Makes a restore all or nothing, whenever the process is killed or the disk fills. */
#pragma once

#include "history/plan.h"

/* Files in the store. */
#define JOURNAL_STEPS "journal"
#define JOURNAL_RECORD "journal.record"

/* Carries out the plan, and then stores the record under its number. After a failure the tree is as it was,
 * or will be once journal_recover succeeds. */
MUST_CHECK int journal_run(struct history *history, const struct record *record, struct restore_plan *plan,
                           struct error *error);
/* Completes a restore that was cut short, or else rolls it back. The index must be current. */
MUST_CHECK int journal_recover(struct history *history, struct error *error);
