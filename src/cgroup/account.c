/* What a call used, and which limits it met, from the kernel's counters alone. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/size.h"
#include "cgroup/tree.h"

/* Throttling is worth a note from this much time, and from this share of the call. */
#define THROTTLED_LEAST (200 * MILLISECOND)
#define THROTTLED_SHARE 10

static const struct {
    enum controller controller;
    const char *v1, *v2;
} counters[COUNTER_COUNT] = {
    [COUNTER_PRESSURE] = {CONTROLLER_CPU, "cpu.stat", "cpu.stat"},
    [COUNTER_MEMORY_EVENTS] = {CONTROLLER_MEMORY, "memory.oom_control", "memory.events"},
    [COUNTER_PEAK_MEMORY] = {CONTROLLER_MEMORY, "memory.max_usage_in_bytes", "memory.peak"},
    [COUNTER_PEAK_TASKS] = {CONTROLLER_PIDS, "pids.peak", "pids.peak"},
    [COUNTER_TASK_EVENTS] = {CONTROLLER_PIDS, "pids.events", "pids.events"},
};

static int open_counter(const struct cgroup_tree *tree, const struct cgroup_node *node, enum counter counter)
{
    int dir = tree_dir(tree, node, counters[counter].controller);
    return dir < 0 ? -1
                   : openat(dir, tree_is_v1(tree) ? counters[counter].v1 : counters[counter].v2,
                            O_RDONLY | O_CLOEXEC);
}

static const struct cgroup_node *holder_of_limits(const struct cgroup *cgroup)
{
    return cgroup->tree->shared ? &cgroup->tree->session : &cgroup->node;
}

void counters_open(struct cgroup *cgroup)
{
    for (enum counter each = 0; each < COUNTER_COUNT; each++)
        cgroup->counters[each] = open_counter(
            cgroup->tree, each == COUNTER_PRESSURE ? holder_of_limits(cgroup) : &cgroup->node, each);
}

static int64_t read_open(int fd, const char *key)
{
    struct control_text content;
    control_read_open(fd, &content);
    return control_field(content.text, key);
}

static int64_t read_of_session(const struct cgroup_tree *tree, enum counter counter)
{
    AUTO_CLOSE int fd = open_counter(tree, &tree->session, counter);
    return read_open(fd, NULL);
}

static int64_t throttled_in(const struct cgroup_tree *tree, const char *statistics)
{
    int64_t time = control_field(statistics, tree_is_v1(tree) ? "throttled_time" : "throttled_usec");
    return time > 0 && tree_is_v1(tree) ? time / 1000 : time;
}

static struct pressure read_pressure(const struct cgroup_tree *tree, const struct cgroup_node *node, int fd)
{
    struct control_text statistics;
    control_read_open(fd, &statistics);
    struct pressure pressure = {throttled_in(tree, statistics.text),
                                control_field(statistics.text, "nr_throttled")};
    /* From Linux 6.11, v2 counts a refused fork where the limit is. Otherwise it is counted where the fork
     * was. */
    if (tree->shared && !tree_is_v1(tree))
        pressure.refused_tasks =
            control_number(tree_dir(tree, node, CONTROLLER_PIDS), "pids.events.local", "max");
    return pressure;
}

void cgroup_begin(struct cgroup *cgroup)
{
    if (cgroup->tree->shared)
        cgroup->before =
            read_pressure(cgroup->tree, &cgroup->tree->session, cgroup->counters[COUNTER_PRESSURE]);
}

/* The kernel adds up the waiting on every core, so the sum can be many times the time that passed. */
static int64_t time_throttled(const struct cgroup *cgroup, const struct pressure *now, int64_t wall)
{
    if (now->throttled < 0)
        return -1;
    int64_t periods = now->throttled_periods - cgroup->before.throttled_periods;
    int64_t time = MIN(MIN(now->throttled - cgroup->before.throttled, periods * CPU_PERIOD), wall);
    if (time > 0 && cgroup->tree->shared) {
        /* Linux 6.6 tells a call that waited from one that slept while its session was throttled. */
        struct control_text own;
        control_read(tree_dir(cgroup->tree, &cgroup->node, CONTROLLER_CPU), "cpu.stat.local", &own);
        int64_t waited = throttled_in(cgroup->tree, own.text);
        time = waited < 0 ? time : MIN(time, waited);
    }
    return time;
}

static const char *sharing(const struct cgroup_tree *tree)
{
    return tree->shared ? ", which all calls and jobs of the session share" : "";
}

static void note_memory(const struct cgroup *cgroup, int64_t kills, int64_t peak, struct strv *notes)
{
    const struct cgroup_tree *tree = cgroup->tree;
    const char *victims = kills == 1 ? "process was" : "processes were";
    bool own = cgroup->memory != tree->limits.memory;
    if (tree->shared && !own)
        peak = read_of_session(tree, COUNTER_PEAK_MEMORY);
    /* A kill is counted whichever shortage caused it. */
    if (cgroup->memory == LIMIT_NONE || (peak >= 0 && (uint64_t)peak < cgroup->memory / 10 * 9))
        strv_format(notes,
                    "%" PRId64 " %s killed because the host, or a cgroup around stile, ran out of memory",
                    kills, victims);
    else if (own)
        strv_format(notes, "%" PRId64 " %s killed at this call's own memory limit of %s", kills, victims,
                    size_format(cgroup->memory).text);
    else
        strv_format(notes,
                    "%" PRId64
                    " %s killed at the memory limit of %s%s. Files in /tmp count too; --memory raises it",
                    kills, victims, size_format(cgroup->memory).text, sharing(tree));
}

static void note_tasks(const struct cgroup_tree *tree, int64_t peak, struct strv *notes)
{
    if (tree->shared)
        peak = read_of_session(tree, COUNTER_PEAK_TASKS);
    if (peak >= 0 && (uint64_t)peak < tree->limits.tasks)
        strv_add(notes, "a new process or thread was refused at the task limit of a cgroup around stile");
    else
        strv_format(notes,
                    "a new process or thread was refused at the limit of %" PRIu64
                    " tasks%s; --tasks raises it",
                    tree->limits.tasks, sharing(tree));
}

void cgroup_account(struct cgroup *cgroup, int64_t wall, struct cgroup_usage *usage, struct strv *notes)
{
    const struct cgroup_tree *tree = cgroup->tree;
    const struct cgroup_node *node = &cgroup->node;
    struct pressure now = read_pressure(tree, holder_of_limits(cgroup), cgroup->counters[COUNTER_PRESSURE]);
    /* The call's own cgroup then has the limit too, and may be the first to meet it. */
    AUTO_CLOSE int shown = tree->shared && tree->is_shown ? open_counter(tree, node, COUNTER_PRESSURE) : -1;
    struct pressure own = shown >= 0 ? read_pressure(tree, node, shown) : (struct pressure){0};
    now.throttled += MAX(own.throttled, 0);
    now.throttled_periods += MAX(own.throttled_periods, 0);
    int64_t kills = read_open(cgroup->counters[COUNTER_MEMORY_EVENTS], "oom_kill");
    *usage = (struct cgroup_usage){
        .peak_memory = read_open(cgroup->counters[COUNTER_PEAK_MEMORY], NULL),
        .peak_tasks = read_open(cgroup->counters[COUNTER_PEAK_TASKS], NULL),
        .throttled = time_throttled(cgroup, &now, wall),
        .out_of_memory = kills > 0,
        .out_of_tasks = now.refused_tasks > cgroup->before.refused_tasks ||
                        read_open(cgroup->counters[COUNTER_TASK_EVENTS], "max") > 0,
    };
    if (usage->out_of_memory)
        note_memory(cgroup, kills, usage->peak_memory, notes);
    if (usage->out_of_tasks)
        note_tasks(tree, usage->peak_tasks, notes);
    if (usage->throttled >= MAX(THROTTLED_LEAST, wall / THROTTLED_SHARE))
        strv_format(notes,
                    "throttled for up to %.1f s of %.1f s at the CPU limit of %" PRIu64
                    "%% of a core%s; --cpu raises it",
                    (double)usage->throttled / SECOND, (double)wall / SECOND, tree->limits.cpu,
                    sharing(tree));
}
