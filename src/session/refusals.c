/* --explain. The mediator's thread notes each path that the sandbox keeps from the command. Afterwards those
 * and the refused hosts become the fewest flags. A command can ask for whatever it likes, so they are only
 * ever shown. */
#include "session/process.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "policy/credentials.h"
#include "view/screen.h"
#include "workspace/stored.h"

#define PATHS_MAX 4096
/* Of each kind, in the notes. The result's field has all. */
#define NAMED_MAX 8
#define FLAGS_MAX 64

/* Programs look for these as a matter of course, and do the same without them. */
static const char *const unmissed[] = {"/proc*",        "/sys/*",         "/dev/*", "/etc/gai.conf",
                                       "/etc/selinux*", "*/__pycache__*", NULL};

struct refused {
    enum path_use use;
    char path[];
};

struct refusals {
    struct process *process;
    struct path_observer observer;
    struct table paths;
    size_t first_host, first_address;
    unsigned other_refusals; /* the session's, when it began */
    bool is_watched, is_cut;
};

static bool is_write(enum path_use use)
{
    return use >= USE_WRITE;
}

/* An earlier --read has left its mount point in the private HOME. */
static bool is_mount_point_left(const struct workspace *workspace, const char *path)
{
    struct stat own, host;
    AUTO_FREE char *private =
        xformat("%s/" STORED_HOME "/%s", workspace->state, path_beneath(path, workspace->home) ?: "");
    return lstat(private, &own) == 0 && S_ISREG(own.st_mode) && !own.st_size && stat(path, &host) == 0 &&
           host.st_size && !credential_store(path, workspace->home);
}

static bool is_refused(const struct process *process, const char *path, enum path_use use)
{
    const struct view *view = &process->instance->view;
    const struct workspace *workspace = &process->session->workspace;
    if (use == USE_WRITE_READ_ONLY && path_within(path, &workspace->roots))
        return true;
    /* git tries a file before it makes the folder. */
    if (use == USE_WRITE_MISSING && path_within(path, &workspace->roots) &&
        !path_within(path, &workspace->hidden))
        return false;
    const struct view_entry *entry = use == USE_READ ? view_find(view, path) : NULL;
    if (use == USE_READ && !(entry && (entry->kind == VIEW_HIDE || (view_traits(entry->kind)->is_home &&
                                                                    is_mount_point_left(workspace, path)))))
        return false;
    AUTO_FREE char *folder = path_parent(path);
    return session_find_remedy(process->session, view, use == USE_WRITE_MISSING ? folder : path,
                               is_write(use)) != REMEDY_NOT_NEEDED;
}

static void saw(void *context, const char *named, enum path_use use)
{
    struct refusals *refusals = context;
    AUTO_FREE char *path = workspace_from_alias(&refusals->process->session->workspace, named);
    struct refused *known = table_get(&refusals->paths, path);
    /* The command made its own, as in its private HOME. */
    if (use == USE_WRITE && known) {
        table_remove(&refusals->paths, path);
        free(known);
    }
    if (use == USE_WRITE || (known && known->use >= use) || text_matches_any(path, unmissed) ||
        !is_refused(refusals->process, path, use))
        return;
    if (!known && (refusals->is_cut |= refusals->paths.count == PATHS_MAX))
        return;
    if (!known) {
        known = xalloc(sizeof *known + strlen(path) + 1);
        table_put(&refusals->paths, memcpy(known->path, path, strlen(path) + 1), known);
    }
    known->use = use;
}

struct refusals *refusals_new(struct process *process)
{
    struct session *session = process->session;
    struct refusals *made = xalloc(sizeof *made);
    *made = (struct refusals){process, {saw, made}};
    pthread_mutex_lock(&session->lock);
    session->explained++;
    made->other_refusals = session->other_refusals;
    made->first_host = session->explained_hosts.count;
    made->first_address = session->explained_addresses.count;
    pthread_mutex_unlock(&session->lock);
    return made;
}

const struct path_observer *refusals_observe(struct refusals *refusals)
{
    refusals->is_watched = true;
    return &refusals->observer;
}

void refusals_free(struct refusals *refusals)
{
    if (!refusals)
        return;
    struct session *session = refusals->process->session;
    pthread_mutex_lock(&session->lock);
    if (--session->explained == 0) {
        strv_free(&session->explained_hosts);
        strv_free(&session->explained_addresses);
    }
    pthread_mutex_unlock(&session->lock);
    table_free_values(&refusals->paths);
    free(refusals);
}

struct advice {
    struct strv read, add_dirs, hosts, addresses;
    struct strv unread, unwritten; /* the paths themselves */
    struct strv others;            /* notes on what no flag is given for */
    unsigned untold;
    bool needs_auto;
};

static void advice_free(struct advice *advice)
{
    struct strv *lists[] = {&advice->read,      &advice->add_dirs, &advice->hosts,    &advice->unread,
                            &advice->unwritten, &advice->others,   &advice->addresses};
    for (size_t i = 0; i < COUNT(lists); i++)
        strv_free(lists[i]);
}

/* Whether one flag for this folder may stand for several beneath it. */
static bool may_fold(const struct workspace *workspace, const char *folder)
{
    static const char *const wide[] = {"*/.cache", "*/.local", "*/.local/share", "/var/tmp", NULL};
    AUTO_SCREENING struct screening screening = {0};
    if (!strchr(folder + 1, '/') || text_matches_any(folder, wide) ||
        credential_store(folder, workspace->home) || path_holds_any(folder, &workspace->roots) ||
        path_beneath(workspace->state_root, folder))
        return false;
    screen_folder(folder, SCREEN_NAMES, &screening);
    STRV_FOREACH (secret, &screening.secrets)
        if (!text_equal(path_name(secret), ".git"))
            return false;
    return true;
}

static void add_folded(const struct workspace *workspace, const char *path, struct strv *flags)
{
    if (path_within(path, flags))
        return;
    /* They come in order, so only the last can share a folder with it. */
    char **last = flags->count ? &flags->items[flags->count - 1] : NULL;
    AUTO_FREE char *common = xstrdup(last ? *last : "/");
    while (!path_beneath(path, common)) {
        AUTO_FREE char *inner = common;
        common = path_parent(inner);
    }
    if (last && (text_equal(common, path) || may_fold(workspace, common))) {
        free(*last);
        *last = TAKE(common);
    } else {
        strv_add(flags, path);
    }
}

static void advise_writing(const struct workspace *workspace, const char *path, struct advice *advice)
{
    struct stat status;
    AUTO_FREE char *folder =
        stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? xstrdup(path) : path_parent(path);
    AUTO_FREE char *shown = text_visible(path);
    if (credential_store(folder, workspace->home) || path_beneath(workspace->state_root, folder) ||
        path_holds_any(folder, &workspace->roots))
        strv_format(&advice->others, "%s cannot be written, and its folder holds too much to be advised",
                    shown);
    else
        add_folded(workspace, folder, &advice->add_dirs);
    advice->needs_auto = true;
}

static void advise(const struct process *process, const char *path, enum path_use use, struct advice *advice)
{
    const struct session *session = process->session;
    const struct view *view = &process->instance->view;
    AUTO_FREE char *folder = path_parent(path);
    bool write = is_write(use);
    enum remedy remedy = session_find_remedy(session, view, use == USE_WRITE_MISSING ? folder : path, write);
    if (remedy == REMEDY_UNTOLD ||
        (remedy != REMEDY_NONE && write && credential_store(path, session->workspace.home))) {
        advice->untold++;
        return;
    }
    strv_add(write ? &advice->unwritten : &advice->unread, path);
    if (remedy == REMEDY_READ)
        add_folded(&session->workspace, path, &advice->read);
    else if (remedy == REMEDY_ADD_DIR)
        advise_writing(&session->workspace, path, advice);
    else if (remedy == REMEDY_NOT_NEEDED)
        advice->needs_auto |= !process->instance->write;
    else if (advice->others.count < NAMED_MAX) {
        AUTO_FREE char *why = session_explain_path(session, view, path, write);
        strv_add_owned(&advice->others, text_visible(why ?: path));
    }
}

/* `cd` and `mkdir -p` stop at the first folder that they miss, though they only pass through it. Lists the
 * deepest folders of the host's beneath that one, on the way to what the command's text names. */
static void list_meant(const struct process *process, const char *refused, struct strv *folders)
{
    const struct strv *named = process->call ? &process->call->decision.named_paths : &(struct strv){0};
    for (size_t i = 0; i < named->count && !strv_has(named, refused); i++) {
        struct stat status;
        AUTO_FREE char *folder = xstrdup(named->items[i]);
        while (path_beneath(folder, refused) && (lstat(folder, &status) < 0 || !S_ISDIR(status.st_mode))) {
            AUTO_FREE char *inner = folder;
            folder = path_parent(inner);
        }
        if (path_beneath(folder, refused))
            strv_add_once(folders, folder);
    }
    strv_sort(folders);
}

static void advise_meant(const struct process *process, const struct refused *refused, struct advice *advice)
{
    AUTO_STRV struct strv meant = {0};
    list_meant(process, refused->path, &meant);
    if (!meant.count)
        strv_add(&meant, refused->path);
    STRV_FOREACH (path, &meant)
        advise(process, path, refused->use, advice);
}

static void name_some(const char *what, const struct strv *all, struct strv *notes)
{
    AUTO_FREE char *list =
        strv_join(&(struct strv){all->items, all->count < NAMED_MAX ? all->count : NAMED_MAX}, ", ");
    AUTO_FREE char *shown = text_visible(list);
    if (all->count > NAMED_MAX)
        strv_format(notes, "It could not %s %s and %zu more.", what, shown, all->count - NAMED_MAX);
    else if (all->count)
        strv_format(notes, "It could not %s %s.", what, shown);
}

/* A name that is not plain text could not be pasted. */
static void add_flags(const char *flag, const char *key, const struct strv *values,
                      const struct strv *covering, struct strv *flags, json_t *policy)
{
    AUTO_STRV struct strv kept = {0};
    STRV_FOREACH (value, values) {
        AUTO_FREE char *shown = text_visible(value);
        if (!text_equal(shown, value) || path_within(value, covering) || kept.count == FLAGS_MAX)
            continue;
        strv_add(&kept, value);
        strv_add(flags, flag);
        strv_add(flags, value);
    }
    if (kept.count)
        json_object_set_new(policy, key, json_texts(&kept));
}

static void report_flags(const struct policy *current, const struct advice *advice, struct result *result)
{
    AUTO_STRV struct strv flags = {0};
    AUTO_BUF struct buf line = {0}, text = {0};
    json_t *policy = json_pack("{si}", "version", 1);
    if (current->mode == MODE_SAFE && (advice->needs_auto || advice->hosts.count)) {
        strv_add(&flags, "--auto");
        json_object_set_new(policy, "mode", json_string("auto"));
    }
    add_flags("--read", "read", &advice->read, &advice->add_dirs, &flags, policy);
    add_flags("--add-dir", "add_dir", &advice->add_dirs, &(struct strv){0}, &flags, policy);
    add_flags("--allow-host", "allow_host", &advice->hosts, &(struct strv){0}, &flags, policy);
    add_flags("--allow-address", "allow_address", &advice->addresses, &(struct strv){0}, &flags, policy);
    STRV_FOREACH (word, &flags) {
        buf_add_char(&line, ' ');
        text_add_quoted(&line, word);
    }
    json_add_compact(&text, policy);
    if (flags.count) {
        strv_format(&result->notes, "If you trust it with these, add:%s", line.data);
        strv_format(&result->notes, "Or as a policy: %s", text.data);
    }
    result_set(result, "explain",
               json_pack("{so so so so so}", "unread", json_texts(&advice->unread), "unwritten",
                         json_texts(&advice->unwritten), "hosts", json_texts(&advice->hosts), "flags",
                         json_texts(&flags), "policy", policy));
}

void refusals_report(struct refusals *refusals, struct result *result)
{
    struct session *session = refusals->process->session;
    struct strv *notes = &result->notes;
    AUTO(advice_free) struct advice advice = {0};
    AUTO_FREE void **paths = table_sorted(&refusals->paths);
    for (void **refused = paths; *refused; refused++)
        advise_meant(refusals->process, *refused, &advice);
    pthread_mutex_lock(&session->lock);
    for (size_t i = refusals->first_host; i < session->explained_hosts.count; i++)
        strv_add_once(&advice.hosts, session->explained_hosts.items[i]);
    for (size_t i = refusals->first_address; i < session->explained_addresses.count; i++)
        strv_add_once(&advice.addresses, session->explained_addresses.items[i]);
    pthread_mutex_unlock(&session->lock);

    name_some("read", &advice.unread, notes);
    name_some("write", &advice.unwritten, notes);
    strv_add_all(notes, &advice.others);
    if (advice.untold)
        strv_format(notes,
                    "It also looked for %u path%s where credentials are kept, for which no flag is advised.",
                    advice.untold, advice.untold == 1 ? "" : "s");
    if (refusals->is_cut)
        strv_format(notes, "Only the first %d refused paths were kept.", PATHS_MAX);
    bool has_others = session->other_refusals != refusals->other_refusals;
    if (has_others)
        strv_add(notes, "A connection was refused for another reason than its host's name. Its own note has "
                        "the remedy, which no list of flags here includes.");
    if (!refusals->is_watched)
        strv_add(
            notes,
            "Its paths could not be watched. That takes Linux 5.19 or later, and no outer seccomp listener.");
    else if (!refusals->paths.count && !advice.hosts.count && !advice.addresses.count && !has_others)
        strv_add(notes, "It was refused no path, and no host's name.");
    if (!network_is_attached(executor_network(session->executor)))
        strv_add(notes, "It had no network at all, so the hosts that it wanted are not known.");
    report_flags(session->policy, &advice, result);
}
