/* What a call used, and which limits it met, from the kernel's counters alone. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/size.h"
#include "cgroup/tree.h"

/* Throttling is worth a note from this much time, and from this share of the call. */
#define THROTTLED_LEAST (200 * MILLISECOND)
#define THROTTLED_SHARE 10

static int64_t read_counter(const struct cgroup_tree *tree, const struct cgroup_node *node,
                            enum controller controller, const char *file, const char *key)
{
    int dir = tree_dir(tree, node, controller);
    return dir < 0 ? -1 : control_number(dir, file, key);
}

static int64_t read_peak_memory(const struct cgroup_tree *tree, const struct cgroup_node *node)
{
    const char *file = tree_is_v1(tree) ? "memory.max_usage_in_bytes" : "memory.peak";
    return read_counter(tree, node, CONTROLLER_MEMORY, file, NULL);
}

static int64_t throttled_in(const struct cgroup_tree *tree, const char *statistics)
{
    int64_t time = control_field(statistics, tree_is_v1(tree) ? "throttled_time" : "throttled_usec");
    return time > 0 && tree_is_v1(tree) ? time / 1000 : time;
}

static struct pressure read_pressure(const struct cgroup_tree *tree, const struct cgroup_node *node)
{
    struct control_text statistics = {0};
    int cpu = tree_dir(tree, node, CONTROLLER_CPU);
    if (cpu >= 0)
        control_read(cpu, "cpu.stat", &statistics);
    struct pressure pressure = {throttled_in(tree, statistics.text),
                                control_field(statistics.text, "nr_throttled")};
    /* From Linux 6.11, v2 counts a refused fork where the limit is. Otherwise it is counted where the fork
     * was. */
    if (tree->shared && !tree_is_v1(tree))
        pressure.refused_tasks = read_counter(tree, node, CONTROLLER_PIDS, "pids.events.local", "max");
    return pressure;
}

void cgroup_begin(struct cgroup *cgroup)
{
    if (cgroup->tree->shared)
        cgroup->before = read_pressure(cgroup->tree, &cgroup->tree->session);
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
        peak = read_peak_memory(tree, &tree->session);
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
        peak = read_counter(tree, &tree->session, CONTROLLER_PIDS, "pids.peak", NULL);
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
    struct pressure now = read_pressure(tree, tree->shared ? &tree->session : node);
    /* The call's own cgroup then has the limit too, and may be the first to meet it. */
    struct pressure own = tree->shared && tree->is_shown ? read_pressure(tree, node) : (struct pressure){0};
    now.throttled += MAX(own.throttled, 0);
    now.throttled_periods += MAX(own.throttled_periods, 0);
    const char *events = tree_is_v1(tree) ? "memory.oom_control" : "memory.events";
    int64_t kills = read_counter(tree, node, CONTROLLER_MEMORY, events, "oom_kill");
    *usage = (struct cgroup_usage){
        .peak_memory = read_peak_memory(tree, node),
        .peak_tasks = read_counter(tree, node, CONTROLLER_PIDS, "pids.peak", NULL),
        .throttled = time_throttled(cgroup, &now, wall),
        .out_of_memory = kills > 0,
        .out_of_tasks = now.refused_tasks > cgroup->before.refused_tasks ||
                        read_counter(tree, node, CONTROLLER_PIDS, "pids.events", "max") > 0,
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
