#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/named/registry.h"
#include "cli/options.h"
#include "workspace/prune.h"
#include "workspace/quarantine.h"

#define BACKGROUND_NICENESS 19

static const char help[] =
    "Usage: stile state [--json]\n"
    "       stile state prune [--json] [--dry-run] [--expired | [--audit] WORKSPACE...]\n"
    "\n"
    "Shows what is stored for which workspace. `prune` removes the checkpoints, private HOME and other "
    "copies of\n"
    "each deleted workspace, and holds the rest to its budgets. Given a WORKSPACE, as its path or the name "
    "of its\n"
    "state folder, it removes that one's copies even if it exists. Nothing is removed while a stile uses "
    "it.\n"
    "A moved workspace looks deleted, so its quarantine and held edits go only by name, or 30 days after "
    "its\n"
    "last use.\n"
    "\n"
    "  --json                       Print one object\n"
    "  --dry-run                    Say what would be removed, and remove nothing\n"
    "  --expired                    Spare deleted workspaces used in the last 30 days, as the daily sweep "
    "does\n"
    "  --audit                      Remove the audit trail of each named workspace too\n";

static const struct {
    const char *name, *key, *label;
} kinds[] = {
    {STORED_HISTORY, "checkpoints", "checkpoints"},
    {STORED_HOME, "home", "private HOME"},
    {STORED_LAYERS, "caches", "cache layers"},
    {STORED_QUARANTINE, "quarantine", "quarantine"},
    {STORED_AUDIT, "audit", "audit trail"},
    {STORED_WEB, "web_cache", "web cache"},
    {STORED_GIT, "git", "git folders"},
    {STORED_JOURNALS, "journals", "journals"},
    {STORED_HELD, "held", "held edits"},
    {NULL, "other", "other"},
};

static const struct {
    const char *key, *label;
} presences[] = {
    [PRESENCE_UNKNOWN] = {"unknown", "workspace unknown"},
    [PRESENCE_EXISTS] = {"exists", "exists"},
    [PRESENCE_UNREACHABLE] = {"unreachable", "unreachable, perhaps not mounted"},
    [PRESENCE_DELETED] = {"deleted", "deleted"},
};

struct state_request {
    bool json, dry_run, expired, audit;
    char *root, *current;
    struct stored_list list;
};

static void request_free(struct state_request *request)
{
    free(request->root);
    free(request->current);
    stored_list_free(&request->list);
}

static size_t kind_of(const char *name)
{
    size_t kind = 0;
    while (kinds[kind].name && !text_equal(kinds[kind].name, name))
        kind++;
    return kind;
}

static char *title(const struct stored *stored)
{
    return text_visible(stored->origin.path ? stored->origin.path : stored->name);
}

struct summary {
    uint64_t total, bytes[COUNT(kinds)];
    char *notice;
};

static json_t *describe(const struct stored *stored, const struct summary *summary)
{
    char when[32];
    struct tm parts;
    strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){stored->last_use}, &parts));
    json_t *sizes = json_object();
    for (size_t kind = 0; kind < COUNT(kinds); kind++)
        json_object_set_new(sizes, kinds[kind].key, json_integer((json_int_t)summary->bytes[kind]));
    return json_pack("{so so ss sb ss sI so so}", "workspace", json_text(stored->origin.path), "folder",
                     json_text(stored->folder), "status", presences[stored->presence].key, "in_use",
                     stored->in_use, "last_use", when, "bytes", (json_int_t)summary->total, "parts", sizes,
                     "notice", json_text(summary->notice));
}

static void print_workspace(const struct stored *stored, const struct summary *summary)
{
    char when[32];
    struct tm parts;
    strftime(when, sizeof when, "%Y-%m-%d %H:%M", localtime_r(&(time_t){stored->last_use}, &parts));
    AUTO_FREE char *name = title(stored), *folder = text_visible(stored->name);
    printf("%s  (%s%s; last used %s)\n", name, presences[stored->presence].label,
           stored->in_use ? "; in use" : "", when);
    for (size_t kind = 0; kind < COUNT(kinds); kind++)
        if (summary->bytes[kind])
            printf("  %-13s %10s\n", kinds[kind].label, size_format(summary->bytes[kind]).text);
    printf("  %-13s %10s  in %s\n", "total", size_format(summary->total).text, folder);
    AUTO_FREE char *notice = summary->notice ? text_visible(summary->notice) : NULL;
    if (notice)
        printf("  %s\n", notice);
    putchar('\n');
}

static int show(struct state_request *request)
{
    AUTO_JSON json_t *rows = json_array();
    uint64_t total = 0, orphaned = 0;
    for (size_t i = 0; i < request->list.count; i++) {
        struct stored *stored = &request->list.items[i];
        struct summary summary = {stored_measure(stored), .notice = prune_read_notice(stored->folder)};
        for (size_t part = 0; part < stored->parts.count; part++) {
            const struct usage *usage = &stored->parts.items[part];
            summary.bytes[kind_of(usage->name)] += usage->bytes;
            if (prune_takes(stored, usage->name))
                orphaned += usage->bytes;
        }
        total += summary.total;
        if (request->json)
            json_array_append_new(rows, describe(stored, &summary));
        else
            print_workspace(stored, &summary);
        free(summary.notice);
    }
    AUTO_JSON json_t *report = json_pack("{so sI sO}", "directory", json_text(request->root), "bytes",
                                         (json_int_t)total, "workspaces", rows);
    if (request->json)
        return print_json(report);
    AUTO_FREE char *root = text_visible(request->root);
    printf("%s for %zu workspace%s, in %s\n", size_format(total).text, request->list.count,
           request->list.count == 1 ? "" : "s", root);
    if (orphaned)
        printf("`stile state prune` removes %s of deleted workspaces. That goes by itself %d days after its "
               "last "
               "use.\n",
               size_format(orphaned).text, PRUNE_AFTER_DAYS);
    return 0;
}

static const struct stored *find(const struct state_request *request, const char *word)
{
    AUTO_FREE char *path = path_clean(request->current ? request->current : "/", word);
    AUTO_FREE char *real = resolve_path(path, true, NULL);
    AUTO_FREE char *as_written = origin_folder_name(path), *resolved = real ? origin_folder_name(real) : NULL;
    for (size_t i = 0; word[0] && i < request->list.count; i++) {
        const struct stored *stored = &request->list.items[i];
        if (text_equal(stored->name, word) || text_equal(stored->folder, real) ||
            text_equal(stored->name, as_written) || text_equal(stored->name, resolved))
            return stored;
    }
    return NULL;
}

static void print_pruned(const struct state_request *request, const struct stored *stored,
                         const struct pruned *pruned)
{
    AUTO_STRV struct strv labels = {0};
    STRV_FOREACH (path, &pruned->paths)
        strv_add(&labels, kinds[kind_of(path)].name ? kinds[kind_of(path)].label : path);
    strv_sort(&labels);
    AUTO_FREE char *name = title(stored), *list = quarantine_list(&labels), *shown = text_visible(list);
    printf("%s (%s): %s %s: %s\n", name, presences[stored->presence].label,
           request->dry_run ? "would remove" : "removed", size_format(pruned->bytes).text, shown);
}

struct tally {
    json_t *rows;
    uint64_t bytes;
    int status;
};

static void note_spared(const struct stored *stored, const char *part)
{
    AUTO_FREE char *path = path_join(stored->folder, part);
    if (!prune_takes(stored, part) && access(path, F_OK) == 0)
        complain(
            "note: %s may hold the only form of a file. It stays until %d days after its workspace's last "
            "use, or until you prune that workspace by name",
            path, PRUNE_AFTER_DAYS);
}

static void prune_one(const struct state_request *request, const struct stored *stored,
                      enum prune_scope scope, struct tally *tally)
{
    AUTO(pruned_free) struct pruned pruned = {0};
    struct error error;
    int r = prune_workspace(request->root, stored, scope, request->dry_run, &pruned, &error);
    if (r < 0 && (r != -EWOULDBLOCK || scope >= PRUNE_COPIES))
        tally->status = complain_error(&error);
    else if (r < 0 && stored->presence == PRESENCE_DELETED)
        complain("note: %s is deleted, but a stile still uses its state", stored->origin.path);
    AUTO_FREE char *notice = r < 0 ? NULL : prune_read_notice(stored->folder);
    if (notice)
        complain("note: %s", notice);
    if (r == 0 && scope == PRUNE_DELETED && stored->presence == PRESENCE_DELETED) {
        note_spared(stored, STORED_QUARANTINE);
        note_spared(stored, STORED_HELD);
    }
    if (!pruned.paths.count)
        return;
    tally->bytes += pruned.bytes;
    json_array_append_new(tally->rows,
                          json_pack("{so so ss sI so}", "workspace", json_text(stored->origin.path), "folder",
                                    json_text(stored->folder), "status", presences[stored->presence].key,
                                    "bytes", (json_int_t)pruned.bytes, "removed", json_texts(&pruned.paths)));
    if (!request->json)
        print_pruned(request, stored, &pruned);
}

static int prune(const struct state_request *request, char *const *names)
{
    for (char *const *name = names; *name; name++)
        if (!find(request, *name))
            return complain("nothing is stored for %s. `stile state` lists the workspaces", *name);
    if (request->expired)
        setpriority(PRIO_PROCESS, 0, BACKGROUND_NICENESS);
    if (!request->dry_run) {
        prune_leftovers(request->root);
        registry_forget_dead();
    }
    AUTO_JSON json_t *rows = json_array();
    struct tally tally = {rows};
    for (char *const *name = names; *name; name++)
        prune_one(request, find(request, *name), request->audit ? PRUNE_ALL : PRUNE_COPIES, &tally);
    for (size_t i = 0; !names[0] && i < request->list.count; i++)
        prune_one(request, &request->list.items[i], request->expired ? PRUNE_EXPIRED : PRUNE_DELETED, &tally);
    AUTO_JSON json_t *report = json_pack("{sb sI sO}", "dry_run", request->dry_run, "bytes",
                                         (json_int_t)tally.bytes, "pruned", rows);
    if (request->json)
        return print_json(report) ? EXIT_REFUSED : tally.status;
    if (!json_array_size(rows) && !tally.status)
        puts("Nothing to remove.");
    return tally.status;
}

static int load(struct state_request *request)
{
    const char *home = options_home();
    if (!home)
        return complain("HOME is not set to an absolute path");
    AUTO_FREE char *written = stored_root(home);
    AUTO_STRV struct strv hints = {0};
    struct error error;
    strv_add_owned(&hints, path_clean("/", home));
    if ((request->current = getcwd(NULL, 0)))
        strv_add(&hints, request->current);
    int r = (request->root = resolve_path(written, true, NULL))
                ? stored_list(request->root, &hints, &request->list, &error)
                : error_system(&error, "read the state directory", "%s", written);
    return r < 0 ? complain_error(&error) : 0;
}

int command_state(int argc, char **argv)
{
    AUTO(request_free) struct state_request request = {0};
    const struct own_option own[] = {{"--json", &request.json},
                                     {"--dry-run", &request.dry_run},
                                     {"--expired", &request.expired},
                                     {"--audit", &request.audit},
                                     {0}};
    struct policy none;
    AUTO_STRV struct strv words = {0};
    int status = options_parse(&(struct options){help, own, .mixed = true, .no_policy = true}, argc, argv,
                               &none, &words);
    if (status != OPTIONS_CONTINUE)
        return status;
    if (words.count && !text_equal(words.items[0], "prune"))
        return complain("state: unexpected '%s'; use 'stile state' or 'stile state prune'", words.items[0]);
    if (!words.count && (request.dry_run || request.expired || request.audit))
        return complain("--dry-run, --expired and --audit belong to 'stile state prune'");
    if (request.audit && words.count < 2)
        return complain("an audit trail is removed only by name: stile state prune --audit WORKSPACE");
    if (request.expired && words.count > 1)
        return complain("--expired chooses the workspaces itself, and takes no names");
    if ((status = load(&request)))
        return status;
    return words.count ? prune(&request, words.items + 1) : show(&request);
}
