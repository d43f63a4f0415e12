/* The ledger is replayed over the graph of commits, with today's branches as its last lines. Each commit
 * belongs to the first line that reaches it, and a version to the first line that has it. */
#include "git/provenance.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "git/appearance.h"
#include "git/ledger.h"
#include "git/rules.h"

#define NEVER SIZE_MAX
#define EMPTY_TREE_SHA1 "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
#define EMPTY_TREE_SHA256 "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"

struct commit {
    bool listed;         /* otherwise it lies beyond the walk, and only its name is known */
    bool present, holds; /* it has the path; it has the version in question there */
    size_t line;         /* the first that reaches it */
    struct strv parents;
    char name[];
};

struct inquiry {
    const struct git_tracked *file;
    struct git_store store;
    struct git_format format;
    char *objects, *entry; /* the latter is the mode and the object in question, with a space between */
    struct buf shallow;
    struct git_table branches;
    struct strv events;
    size_t recorded;       /* how many of the events are the ledger's */
    bool full;             /* the ledger lacks what came after */
    struct git_table tips; /* the commit that each object in the events leads to, if it is still there */
    struct table commits;
    struct error error;
};

static void inquiry_free(struct inquiry *inquiry)
{
    size_t position = 0;
    for (struct commit *commit; (commit = table_next(&inquiry->commits, &position));)
        strv_free(&commit->parents);
    table_free_values(&inquiry->commits);
    git_table_free(&inquiry->tips);
    git_table_free(&inquiry->branches);
    strv_free(&inquiry->events);
    buf_free(&inquiry->shallow);
    free(inquiry->objects);
    free(inquiry->entry);
}

static bool ask(struct inquiry *inquiry, const char *const *arguments, const struct buf *input,
                struct strv *lines)
{
    AUTO_BUF struct buf answer = {0};
    int r = git_ask(&inquiry->store, arguments, input, &answer, &inquiry->error);
    strv_split(lines, buf_text(&answer), '\n');
    return r == 0;
}

static bool open_inquiry(struct inquiry *inquiry)
{
    const struct git_tracked *file = inquiry->file;
    AUTO_BUF struct buf config = {0};
    AUTO_FREE char *settings = path_join(file->common, "config"),
                   *shallow = path_join(file->common, "shallow");
    if (nofollow_read(AT_FDCWD, settings, GIT_CONFIG_LIMIT, &config) < 0)
        return false;
    /* If it is needed and cannot be read, git fails. */
    (void)!nofollow_read(AT_FDCWD, shallow, GIT_FILE_LIMIT, &inquiry->shallow);
    inquiry->format = git_settings_format(&config);
    inquiry->objects = path_join(file->common, "objects");
    inquiry->store = (struct git_store){file->workspace, inquiry->format.hash_size,
                                        .borrowed = inquiry->objects, .shallow = buf_text(&inquiry->shallow)};
    return git_list_branches(&inquiry->store, file->common, inquiry->format.reftable, &inquiry->branches,
                             &inquiry->error) == 0 &&
           inquiry->branches.count;
}

/* After the refs, since a sync writes in the other order. */
static bool read_events(struct inquiry *inquiry)
{
    int r = git_ledger_read(inquiry->file->workspace, inquiry->file->common, &inquiry->events);
    inquiry->full = r > 0;
    inquiry->recorded = inquiry->events.count;
    for (size_t i = 0; i < inquiry->branches.count; i++)
        strv_format(&inquiry->events, "%c%s", EVENT_BRANCH, inquiry->branches.rows[i].value);
    return r >= 0 && !strv_has(&inquiry->events, (char[]){EVENT_MADE, '\0'});
}

static bool find_tips(struct inquiry *inquiry)
{
    AUTO_BUF struct buf question = {0};
    AUTO_STRV struct strv lines = {0};
    STRV_FOREACH (event, &inquiry->events)
        if ((event[0] == EVENT_BRANCH || event[0] == EVENT_NAMED) &&
            git_object_name_length(event + 1) == strlen(event + 1) && event[1])
            buf_format(&question, "%s^{commit} %s\n", event + 1, event + 1);
    if (!ask(inquiry, GIT_ARGUMENTS("cat-file", "--buffer", "--batch-check=%(objectname) %(rest)"), &question,
             &lines))
        return false;
    STRV_FOREACH (line, &lines) {
        size_t length = git_object_name_length(line);
        if (length && line[length] == ' ')
            git_table_add(&inquiry->tips, line + length + 1, xstrndup(line, length));
    }
    git_table_sort(&inquiry->tips, false);
    return inquiry->tips.count;
}

static struct commit *find_commit(struct inquiry *inquiry, const char *name)
{
    struct commit *commit = table_get(&inquiry->commits, name);
    if (!commit) {
        commit = xalloc(sizeof *commit + strlen(name) + 1);
        memcpy(commit->name, name, strlen(name));
        table_put(&inquiry->commits, commit->name, commit);
    }
    return commit;
}

/* For each commit, in order, git repeats the two trees and then prints what the second has at the path. */
static bool read_entries(struct inquiry *inquiry, const struct strv *names, const struct buf *trees)
{
    AUTO_STRV struct strv lines = {0};
    AUTO_FREE char *pattern = xformat(":(top,literal)%s", inquiry->file->path);
    struct commit *commit = NULL;
    size_t count = 0;
    if (names->count &&
        !ask(inquiry, GIT_ARGUMENTS("diff-tree", "--stdin", "-r", "--", pattern), trees, &lines))
        return false;
    STRV_FOREACH (line, &lines) {
        if (line[0] != ':') {
            commit = count < names->count ? find_commit(inquiry, names->items[count]) : NULL;
            count++;
            continue;
        }
        AUTO_STRV struct strv words = {0};
        strv_split(&words, line, ' ');
        if (!commit || words.count < 5)
            return false;
        AUTO_FREE char *entry = xformat("%s %s", words.items[1], words.items[3]);
        /* A folder of that name shows as the files in it. git quotes an odd name, but keeps its slashes. */
        size_t depth = 0;
        for (const char *at = strchrnul(line, '\t'); *at; at++)
            depth += *at == '/';
        for (const char *at = inquiry->file->path; *at; at++)
            depth -= *at == '/';
        commit->present = true;
        commit->holds = !depth && text_equal(entry, inquiry->entry);
    }
    return count == names->count;
}

static bool list_commits(struct inquiry *inquiry, const char *extent)
{
    AUTO_BUF struct buf tips = {0}, trees = {0};
    AUTO_STRV struct strv lines = {0}, names = {0};
    for (size_t i = 0; i < inquiry->tips.count; i++)
        buf_format(&tips, "%s\n", inquiry->tips.rows[i].value);
    if (!ask(inquiry, GIT_ARGUMENTS("log", extent, "--format=%H %T %P", "--stdin"), &tips, &lines))
        return false;
    STRV_FOREACH (line, &lines) {
        AUTO_STRV struct strv words = {0};
        strv_split(&words, line, ' ');
        struct commit *commit = words.count < 2 ? NULL : find_commit(inquiry, words.items[0]);
        if (!commit || commit->listed)
            continue;
        commit->listed = true;
        for (size_t i = 2; i < words.count; i++)
            strv_add(&commit->parents, words.items[i]);
        strv_add(&names, commit->name);
        buf_format(&trees, "%s %s\n", inquiry->format.hash_size == 32 ? EMPTY_TREE_SHA256 : EMPTY_TREE_SHA1,
                   words.items[1]);
    }
    return read_entries(inquiry, &names, &trees);
}

/* Gives each commit to the first of the lines from `first` on that reaches it. Returns the first line that
 * has the version, or that is a call's and leads beyond the walk; NEVER if there is none. */
static size_t replay(struct inquiry *inquiry, size_t first)
{
    size_t position = 0, found = NEVER;
    for (struct commit *commit; (commit = table_next(&inquiry->commits, &position));)
        commit->line = NEVER;
    for (size_t line = first; line < inquiry->events.count; line++) {
        const char *event = inquiry->events.items[line];
        const char *tip = event[0] == EVENT_BRANCH || event[0] == EVENT_NAMED
                              ? git_table_get(&inquiry->tips, event + 1)
                              : NULL;
        AUTO_STRV struct strv waiting = {0};
        if (tip)
            strv_add(&waiting, tip);
        STRV_FOREACH (name, &waiting) {
            struct commit *commit = find_commit(inquiry, name);
            if (commit->line != NEVER)
                continue;
            commit->line = line;
            strv_add_all(&waiting, &commit->parents);
            if (found == NEVER && (commit->holds || (!commit->listed && event[0] == EVENT_NAMED)))
                found = line;
        }
    }
    return found;
}

/* Whether the line is one of the user's branches, from before `limit`. */
static bool is_own_line(const struct inquiry *inquiry, size_t line, size_t limit)
{
    return line < limit && inquiry->events.items[line][0] == EVENT_BRANCH &&
           (line < inquiry->recorded || !inquiry->full);
}

static size_t find_line(const struct inquiry *inquiry, const char *event, size_t limit)
{
    for (size_t line = 0; line < inquiry->recorded && line < limit; line++)
        if (text_equal(inquiry->events.items[line], event))
            return line;
    return limit;
}

static const char *const extents[] = {"--no-walk=unsorted", "--max-count=" GIT_WALK_LIMIT};

bool git_version_is_own(const struct git_tracked *file, unsigned mode, const struct buf *content)
{
    AUTO(inquiry_free) struct inquiry inquiry = {file};
    AUTO_STRV struct strv hashed = {0};
    if (!open_inquiry(&inquiry) || !read_events(&inquiry) ||
        !ask(&inquiry, GIT_ARGUMENTS("hash-object", "--no-filters", "--stdin"), content, &hashed) ||
        hashed.count != 1)
        return false;
    inquiry.entry = xformat("%06o %s", mode, hashed.items[0]);
    AUTO_FREE char *staged = git_event_staged(file->path, mode, hashed.items[0]),
                   *written = git_event_object(hashed.items[0]);
    size_t limit = find_line(&inquiry, staged, find_line(&inquiry, written, NEVER));
    if (!find_tips(&inquiry))
        return false;
    for (size_t i = 0; i < COUNT(extents) && list_commits(&inquiry, extents[i]); i++)
        if (replay(&inquiry, inquiry.recorded) != NEVER && is_own_line(&inquiry, replay(&inquiry, 0), limit))
            return true;
    return false;
}

/* To be freed; NULL if there is none. */
static char *read_head(struct inquiry *inquiry)
{
    AUTO_GIT_TABLE struct git_table refs = {0};
    AUTO_FREE char *path = path_join(inquiry->file->own, inquiry->format.reftable ? "reftable" : "HEAD");
    AUTO_FREE char *line = inquiry->format.reftable ? NULL : nofollow_read_line(AT_FDCWD, path);
    struct git_store store = inquiry->store;
    store.reftable = path;
    if (inquiry->format.reftable && git_list_reftable(&store, &refs, &inquiry->error) < 0)
        return NULL;
    const char *value = line ? line : git_table_get(&refs, "HEAD");
    const char *target = value ? text_after(value, "ref: ") : NULL;
    AUTO_FREE char *branch = target ? xstrndup(target, strcspn(target, "\n")) : NULL;
    value = branch ? git_table_get(&inquiry->branches, branch) : value;
    return value && git_object_name_length(value) ? xstrndup(value, git_object_name_length(value)) : NULL;
}

/* Follows the commits that lack the path back to one from before any call, or to where the lack began. */
static bool trace_absence(struct inquiry *inquiry, const struct commit *commit)
{
    AUTO_FREE char *removal = git_event_staged(inquiry->file->path, 0, "");
    size_t untouched = 0;
    while (untouched < inquiry->events.count && inquiry->events.items[untouched][0] == EVENT_BRANCH)
        untouched++;
    while (commit->listed && !commit->present && !is_own_line(inquiry, commit->line, untouched)) {
        const struct commit *next = NULL;
        STRV_FOREACH (name, &commit->parents) {
            const struct commit *parent = find_commit(inquiry, name);
            next = next || parent->present ? next : parent;
        }
        if (!next)
            return is_own_line(inquiry, commit->line,
                               commit->parents.count ? find_line(inquiry, removal, NEVER) : NEVER);
        commit = next;
    }
    return commit->listed && !commit->present;
}

bool git_absence_is_own(const struct git_tracked *file)
{
    AUTO(inquiry_free) struct inquiry inquiry = {file, .entry = xstrdup("")};
    AUTO_FREE char *head = open_inquiry(&inquiry) ? read_head(&inquiry) : NULL;
    if (!head || !read_events(&inquiry))
        return false;
    strv_format(&inquiry.events, "%c%s", EVENT_NAMED, head);
    if (!find_tips(&inquiry))
        return false;
    for (size_t i = 0; i < COUNT(extents) && list_commits(&inquiry, extents[i]); i++) {
        const struct commit *commit = find_commit(&inquiry, head);
        replay(&inquiry, 0);
        if (commit->present || trace_absence(&inquiry, commit))
            return !commit->present;
    }
    return false;
}
