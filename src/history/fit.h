/* Decides, before anything is copied, how the tree is to fit the budget. */
#pragma once

#include "history/state.h"

/* Makes room for the copies that the scan has put off. If dropping old checkpoints is not enough, it leaves
 * out the largest folders that git ignores. If that is not enough either, it sets the scan's failure, and
 * only protected files are left to be copied. */
void fit_copies(struct history *history, struct scan *scan);
/* Sets the scan's failure to say that the tree does not fit. */
void fit_refuse(const struct history *history, struct scan *scan);
/* Marks the folders that are left out for their size in the index, and notes those that are not among
 * `earlier`. */
void fit_announce(struct history *history, const struct strv *earlier);
