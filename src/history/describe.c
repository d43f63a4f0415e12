#include "history/describe.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "history/diff.h"
#include "history/objects.h"
#include "history/report.h"

/* Larger files are shown by their size. */
#define SHOWN_MAX (4 * MIB)

const char *describe_kind(const struct change *change)
{
    if (!change->before.mode || !change->after.mode)
        return change->after.mode ? "created" : "deleted";
    return change->before.mode != change->after.mode && version_same_content(&change->before, &change->after)
               ? "mode"
               : "modified";
}

void describe_paths(struct buf *into, const struct workspace *workspace, const struct record *record,
                    size_t limit)
{
    AUTO_FREE struct change **changes = changes_sorted(&record->changes);
    size_t count = changes_count(&record->changes);
    for (size_t i = 0; i < count && i < limit; i++) {
        const struct change *change = changes[i];
        AUTO_FREE char *path = text_visible(report_path(workspace, change->path));
        bool folder = S_ISDIR(change->after.mode ? change->after.mode : change->before.mode);
        bool lost = !version_is_restorable(&change->before) && record->state == RECORD_DONE &&
                    !version_same_content(&change->before, &change->after);
        buf_format(into, "  %-8s  %s%s%s\n", describe_kind(change), path, folder ? "/" : "",
                   lost ? "  (no copy kept)" : "");
    }
    if (count > limit)
        buf_format(into, "  and %zu more\n", count - limit);
}

/* Returns why the content cannot be shown, or NULL. */
static const char *read_side(struct store *store, const struct version *version, struct buf *into)
{
    if (!version_has_content(version))
        return NULL;
    if (!(version->flags & VERSION_KEPT))
        return "No copy was kept";
    if (version->size > SHOWN_MAX)
        return "Too large to show";
    if (object_read(store, version, SHOWN_MAX, into) < 0)
        return "The stored copy cannot be read";
    return memchr(buf_text(into), '\0', into->length) ? "Binary content differs" : NULL;
}

static void add_modes(struct buf *into, const struct change *change)
{
    if (!change->before.mode)
        buf_format(into, "new file mode %06o\n", change->after.mode);
    else if (!change->after.mode)
        buf_format(into, "deleted file mode %06o\n", change->before.mode);
    else if (change->before.mode != change->after.mode)
        buf_format(into, "old mode %06o\nnew mode %06o\n", change->before.mode, change->after.mode);
}

static void add_change(struct buf *into, struct store *store, const struct change *change, const char *path,
                       bool hidden)
{
    AUTO_BUF struct buf before = {0}, after = {0};
    buf_format(into, "diff --git a/%s b/%s\n", path, path);
    add_modes(into, change);
    if (version_same_content(&change->before, &change->after))
        return;
    if (hidden) {
        buf_add_text(into, "Hidden by the policy\n");
        return;
    }
    const char *why = read_side(store, &change->before, &before);
    if (!why)
        why = read_side(store, &change->after, &after);
    if (why) {
        struct size_text from = size_format(change->before.size), to = size_format(change->after.size);
        buf_format(into, "%s: %s before, %s after\n", why, from.text, to.text);
    } else if (before.length || after.length) {
        buf_format(into, "--- %s%s\n", change->before.mode ? "a/" : "/dev/null",
                   change->before.mode ? path : "");
        buf_format(into, "+++ %s%s\n", change->after.mode ? "b/" : "/dev/null",
                   change->after.mode ? path : "");
        diff_add(into, (struct diff_text){buf_text(&before), before.length},
                 (struct diff_text){buf_text(&after), after.length});
    }
}

bool describe_diff(struct buf *into, const struct workspace *workspace, struct store *store,
                   const struct record *record, size_t limit)
{
    AUTO_FREE struct change **changes = changes_sorted(&record->changes);
    for (struct change **change = changes; *change && into->length <= limit; change++) {
        AUTO_FREE char *path = text_visible(report_path(workspace, (*change)->path));
        uint32_t before = (*change)->before.mode, after = (*change)->after.mode;
        /* A folder that came or went shows in the list of paths, and in those of its files. */
        if (!(S_ISDIR(before) && !after) && !(S_ISDIR(after) && !before))
            add_change(into, store, *change, path, path_within((*change)->path, &workspace->hidden));
    }
    if (into->length <= limit)
        return true;
    const char *end = memrchr(into->data, '\n', limit);
    buf_truncate(into, end ? (size_t)(end - into->data) + 1 : 0);
    return false;
}

static const struct {
    unsigned flag;
    const char *name;
} remarks[] = {
    {RECORD_BACKGROUND, "background"},
    {RECORD_OVERLAPPED, "overlapped"},
    {RECORD_INTERRUPTED, "interrupted"},
    {RECORD_POWER_CUT, "power_cut"},
};

struct time_text {
    char text[40];
};

static struct time_text format_time(int64_t seconds, bool universal)
{
    struct time_text when = {"?"};
    struct tm parts;
    time_t moment = (time_t)seconds;
    if (universal && gmtime_r(&moment, &parts))
        strftime(when.text, sizeof when.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    else if (localtime_r(&moment, &parts))
        strftime(when.text, sizeof when.text, "%Y-%m-%d %H:%M:%S", &parts);
    return when;
}

void describe_heading(struct buf *into, const struct record *record)
{
    AUTO_FREE char *summary = text_visible(record->summary);
    struct time_text when = format_time(record->time, false);
    buf_format(into, "%" PRIu64 "  %s  %s", record->number, when.text, record_state_name(record->state));
    for (size_t i = 0; i < COUNT(remarks); i++)
        if (record->flags & remarks[i].flag)
            buf_format(into, ", %s", remarks[i].name);
    buf_format(into, "  %s\n", summary);
}

json_t *describe_record(const struct workspace *workspace, struct store *store, const struct record *record)
{
    AUTO_FREE struct change **changes = changes_sorted(&record->changes);
    json_t *list = json_array();
    for (struct change **change = changes; *change; change++)
        json_array_append_new(list, json_pack("{so ss sb}", "path",
                                              json_text(report_path(workspace, (*change)->path)), "change",
                                              describe_kind(*change), "kept",
                                              version_is_restorable(&(*change)->before)));
    struct time_text when = format_time(record->time, true);
    json_t *object =
        json_pack("{sI so ss ss so so}", "id", (json_int_t)record->number, "call", json_text(record->call),
                  "time", when.text, "state", record_state_name(record->state), "summary",
                  json_text(record->summary), "changes", list);
    for (size_t i = 0; i < COUNT(remarks); i++)
        json_object_set_new(object, remarks[i].name, json_boolean(record->flags & remarks[i].flag));
    if (store) {
        AUTO_BUF struct buf diff = {0};
        bool whole = describe_diff(&diff, workspace, store, record, DIFF_MAX);
        json_object_set_new(object, "diff", json_text(buf_text(&diff)));
        json_object_set_new(object, "diff_complete", json_boolean(whole));
    }
    return object;
}
