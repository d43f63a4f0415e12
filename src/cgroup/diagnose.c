/* The cgroup lines of `stile doctor`. They come from making a real cgroup with the policy's limits. */
#include "base/alloc.h"
#include "cgroup/container.h"
#include "cgroup/defaults.h"
#include "cgroup/tree.h"

static void report_tree(const struct cgroup_tree *tree, struct health_report *report)
{
    static const char *const backends[] = {
        [BACKEND_V1] = "cgroup v1",
        [BACKEND_DELEGATED] = "delegated cgroup v2",
        [BACKEND_SCOPE] = "systemd scope",
    };
    if (!tree->cgroup_parent.controllers) {
        report->add(report, "cgroup", HEALTH_NOTICE, "every whole-tree limit is switched off",
                    "Give --memory, --tasks or --cpu a value");
        return;
    }
    struct limits held = tree->limits;
    if (!(tree->cgroup_parent.controllers & CONTROLLER_BIT(CONTROLLER_CPU)))
        held.cpu = LIMIT_NONE;
    AUTO_FREE char *limits = limits_describe(&held);
    AUTO_FREE char *detail = xformat("%s in %s: %s", backends[tree->cgroup_parent.backend],
                                     tree->cgroup_parent.hierarchies[0].path, limits);
    report->add(report, "cgroup", HEALTH_OK, detail, NULL);
    if (held.cpu != tree->limits.cpu)
        report->add(
            report, "cpu", HEALTH_NOTICE,
            "the cpu controller is not delegated, so no CPU limit holds and --cpu is refused",
            "As root, `systemctl edit user@.service`, set Delegate=cpu memory pids under [Service] and log "
            "in again. Without systemd, give this user a cgroup that has it");
}

static int try_limits(const struct limits *limits, const struct strv *writable, struct health_report *report,
                      struct error *error)
{
    struct cgroup_tree *tree = NULL;
    struct cgroup *cgroup = NULL;
    int r = cgroup_tree_open(limits, false, writable, NO_SCOPE_WAIT_TASK, &tree, error);
    if (r == 0 && (r = cgroup_create(tree, &cgroup, error)) == 0 && (r = cgroup_destroy(cgroup, error)) == 0)
        report_tree(tree, report);
    cgroup_tree_close(tree);
    return r;
}

void cgroup_diagnose(const struct limits *limits, bool waived, const struct strv *writable,
                     struct health_report *report)
{
    struct limits around;
    if (container_read_limits(&around)) {
        AUTO_FREE char *described = limits_describe(&around);
        AUTO_FREE char *detail = xformat("the container's limits, shared with stile itself: %s", described);
        report->add(report, "container", HEALTH_OK, detail, NULL);
    }
    struct limits fitted = *limits;
    limits_apply_defaults(&fitted);
    struct error error = {0};
    if (waived)
        report->add(report, "cgroup", HEALTH_NOTICE, "waived: stile limits neither memory, tasks nor CPU",
                    "Run `stile doctor` without --waive cgroup to see whether it could");
    else if (try_limits(&fitted, writable, report, &error) < 0)
        report->add(report, "cgroup", HEALTH_FAILED, error.cause, error.remedy);
}
