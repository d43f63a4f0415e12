#include "cgroup/container.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/size.h"
#include "cgroup/cgroup.h"
#include "cgroup/locate.h"

/* v1 shows "no limit" as the largest number of pages. */
#define V1_UNLIMITED (1LL << 62)

/* Only decides what the limits are called. The numbers always come from the kernel. */
static bool is_container(void)
{
    static const char *const marks[] = {
        "/.dockerenv", "/run/.containerenv", "/run/systemd/container",
        CGROUP_MOUNT "/cgroup.type", /* the machine's own root cgroup has none */
    };
    for (size_t i = 0; i < COUNT(marks); i++)
        if (access(marks[i], F_OK) == 0)
            return true;
    return false;
}

static void tighten(uint64_t *limit, int64_t value)
{
    if (value >= 0 && value < V1_UNLIMITED)
        *limit = MIN(*limit, (uint64_t)value);
}

static int64_t percent(int64_t quota, int64_t period)
{
    return quota < 0 || period <= 0 ? -1 : (quota * 100 + period - 1) / period;
}

/* Reads the files of both versions: those that are not there change nothing. */
static void read_level(int dir, struct limits *limits)
{
    int64_t memory = control_number(dir, "memory.limit_in_bytes", NULL);
    int64_t with_swap = control_number(dir, "memory.memsw.limit_in_bytes", NULL);
    tighten(&limits->memory, memory);
    tighten(&limits->swap, with_swap >= 0 && with_swap < V1_UNLIMITED ? with_swap - memory : -1);
    tighten(&limits->cpu, percent(control_number(dir, "cpu.cfs_quota_us", NULL),
                                  control_number(dir, "cpu.cfs_period_us", NULL)));
    tighten(&limits->memory, control_number(dir, "memory.max", NULL));
    tighten(&limits->swap, control_number(dir, "memory.swap.max", NULL));
    tighten(&limits->tasks, control_number(dir, "pids.max", NULL));
    struct control_text cpu;
    control_read(dir, "cpu.max", &cpu);
    const char *space = strchr(cpu.text, ' ');
    tighten(&limits->cpu,
            percent(control_field(cpu.text, NULL), space ? control_field(space + 1, NULL) : -1));
}

/* From this process's cgroup up to the top of the mount. */
static void read_hierarchy(const struct mounted_hierarchy *hierarchy, struct limits *limits)
{
    AUTO_FREE char *folder = NULL;
    AUTO_CLOSE int dir = hierarchy_open(hierarchy, &folder);
    struct stat level, above;
    while (dir >= 0) {
        read_level(dir, limits);
        bool top = fstat(dir, &level) < 0 || fstatat(dir, "..", &above, 0) < 0 ||
                   above.st_dev != level.st_dev || above.st_ino == level.st_ino;
        int parent = top ? -1 : openat(dir, "..", O_PATH | O_CLOEXEC);
        fd_close(&dir);
        dir = parent;
    }
}

bool container_read_limits(struct limits *limits)
{
    if (!is_container())
        return false;
    *limits =
        (struct limits){.memory = LIMIT_NONE, .swap = LIMIT_NONE, .tasks = LIMIT_NONE, .cpu = LIMIT_NONE};
    AUTO_MEMBERSHIP struct membership membership = {0};
    struct error unreadable = {0};
    if (membership_read(&membership, &unreadable) < 0)
        return true;
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
        read_hierarchy(&membership.v1[each], limits);
    read_hierarchy(&membership.v2, limits);
    return true;
}

char *limits_describe(const struct limits *limits)
{
    AUTO_STRV struct strv parts = {0};
    if (limits->memory != LIMIT_NONE)
        strv_format(&parts, "memory %s", size_format(limits->memory).text);
    if (limits->swap != LIMIT_NONE)
        strv_format(&parts, "swap %s", size_format(limits->swap).text);
    if (limits->tasks != LIMIT_NONE)
        strv_format(&parts, "tasks %" PRIu64, limits->tasks);
    if (limits->cpu != LIMIT_NONE)
        strv_format(&parts, "CPU %" PRIu64 "%%", limits->cpu);
    return parts.count ? strv_join(&parts, ", ") : xstrdup("none");
}

void container_explain(struct error *error)
{
    struct limits limits;
    if (!container_read_limits(&limits))
        return;
    AUTO_FREE char *described = limits_describe(&limits);
    struct error said = *error;
    (void)error_set(error, said.code, said.step, "%s (the container's own limits: %s)", said.cause,
                    described);
    (void)error_remedy(error,
                       "%s. A container needs a writable cgroup for that (Docker: --security-opt "
                       "writable-cgroups=true, Podman: --security-opt unmask=" CGROUP_MOUNT
                       "), or its runtime can set the limits (--memory, --pids-limit)",
                       said.remedy);
}

void cgroup_list_container_limits(struct strv *enforced)
{
    struct limits limits;
    if (!container_read_limits(&limits))
        return;
    const struct {
        const char *name;
        uint64_t value;
    } each[] = {
        {"memory", limits.memory}, {"swap", limits.swap}, {"tasks", limits.tasks}, {"cpu", limits.cpu}};
    for (size_t i = 0; i < COUNT(each); i++)
        if (each[i].value != LIMIT_NONE)
            strv_format(enforced, "container:%s", each[i].name);
}
