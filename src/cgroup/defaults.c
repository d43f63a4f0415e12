#include "cgroup/defaults.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/macros.h"
#include "cgroup/control.h"

/* docs/limits.md has the runs that these rest on. */
#define MEMORY_WANTED (2 * GIB)
#define TASKS_LEAST 4096
#define TASKS_PER_CORE 128
#define NOFILE_DEFAULT 65536
#define SCRATCH_LEAST MIB

static uint64_t count_cores(void)
{
    cpu_set_t usable;
    return sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : get_nprocs();
}

static uint64_t measure_memory(void)
{
    struct sysinfo system = {0};
    sysinfo(&system);
    uint64_t machine = (uint64_t)system.totalram * system.mem_unit;
    /* The top of the mount has a limit only where it is a container's cgroup. */
    int64_t container = control_number(AT_FDCWD, CGROUP_MOUNT "/memory.max", NULL);
    if (container < 0)
        container = control_number(AT_FDCWD, CGROUP_MOUNT "/memory/memory.limit_in_bytes", NULL);
    return container > 0 ? MIN(machine, (uint64_t)container) : machine;
}

struct host_size limits_measure_host(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    return (struct host_size){.memory = measure_memory(), .cores = count_cores(), .nofile = files.rlim_max};
}

static void fill(uint64_t *limit, uint64_t value)
{
    if (*limit == LIMIT_DEFAULT)
        *limit = value;
}

void limits_fit_defaults(struct limits *limits, const struct host_size *host)
{
    /* Half leaves a desktop usable. A small machine has no desktop, and its builds need more than half. */
    uint64_t memory = MAX(host->memory / 2, MIN(host->memory / 4 * 3, MEMORY_WANTED));
    fill(&limits->memory, memory / MIB * MIB);
    fill(&limits->swap, limits->memory == LIMIT_NONE ? LIMIT_NONE : 0);
    fill(&limits->tasks, MAX(TASKS_LEAST, host->cores * TASKS_PER_CORE));
    /* Anything less would slow every build. What protects the host is that the tree competes as one. */
    limits->cpu_optional |= limits->cpu == LIMIT_DEFAULT;
    fill(&limits->cpu, host->cores * 100);
    fill(&limits->nofile, MIN(host->nofile, NOFILE_DEFAULT));
    fill(&limits->cpu_seconds, LIMIT_NONE);
    fill(&limits->file_size, LIMIT_NONE);
}

void limits_apply_defaults(struct limits *limits)
{
    struct host_size host = limits_measure_host();
    limits_fit_defaults(limits, &host);
}

uint64_t limits_scratch_size(const struct limits *limits)
{
    /* Half, so that a full /tmp is "no space left" and leaves room to run the rm that empties it. */
    uint64_t memory = limits->memory >= LIMIT_DEFAULT ? measure_memory() / 2 : limits->memory;
    return MAX(memory / 2, SCRATCH_LEAST);
}
