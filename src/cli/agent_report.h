/* What the operator is told before an agent starts, and after it has ended. */
#pragma once

#include "cli/options.h"

/* "write in DIR and reach HOST, HOST", safe to show and to be freed. `models` are the hosts of its profile.
 */
char *agent_describe_access(const struct policy *policy, const struct strv *models);
void agent_print_summary(const char *name, const struct workspace *workspace, const struct result *result,
                         const struct strv *flags);
