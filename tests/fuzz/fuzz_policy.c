#include "fuzz.h"

#include <stdlib.h>

#include "policy/load.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (int tighten_only = 0; tighten_only < 2; tighten_only++) {
        struct policy policy;
        struct error error = {0};
        policy_init(&policy, "/project", "/home/user");
        policy.limits.memory = GIB;
        int r = policy_apply_text(&policy, "fuzz", (const char *)data, size, tighten_only, &error);
        if (r < 0 && !error.cause[0])
            abort();
        bool widened = policy.mode != MODE_SAFE || policy.granted || policy.add_dirs.count ||
                       policy.read.count || policy.env.count || policy.waive_cgroup ||
                       policy.waive_landlock || policy.web || policy_has_network(&policy) ||
                       policy.limits.memory > GIB || policy.checkpoint == CHOICE_OFF;
        if (tighten_only && widened)
            abort();
        policy_free(&policy);
    }
    return 0;
}
