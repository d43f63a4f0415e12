/* A hidden file looks empty in a call, and a held new one may be missing. If the index has such a file, the
 * private folder is made a sparse checkout without it, so that git leaves it alone. The marks for that are
 * added to the host's files as they come in, so the base has them too, and are taken off what goes out. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/index.h"
#include "git/private.h"
#include "git/sync_marks.h"

/* In a place. Each record is a state, a site, a line break, a path in that site's work tree, and a NUL. */
#define LIST "unseen"
#define LIST_LIMIT (16 * MIB)
#define SETTINGS                                                      \
    "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n" \
    "[sparse]\n\texpectFilesOutsideOfPatterns = true\n"

static bool any_is(const struct strv *records, enum mark_state state)
{
    STRV_FOREACH (record, records)
        if (record[0] == (char)state)
            return true;
    return false;
}

bool sync_has_marks(const struct git_sync *sync)
{
    return any_is(&sync->unseen, MARKED) || any_is(&sync->unseen, LEAVING);
}

void sync_list_in_state(const struct git_sync *sync, const char *site, enum mark_state state,
                        struct strv *paths)
{
    STRV_FOREACH (record, &sync->unseen) {
        const char *rest = site ? text_after(record + 1, site) : strchr(record, '\n');
        if (record[0] == (char)state && rest && rest[0] == '\n')
            strv_add(paths, rest + 1);
    }
}

int sync_load_unseen(struct git_sync *sync)
{
    AUTO_BUF struct buf list = {0};
    int r = file_read(sync->place_folder, LIST, LIST_LIMIT, &list);
    for (size_t at = 0; at < list.length; at += strlen(list.data + at) + 1)
        if (list.data[at])
            strv_add(&sync->unseen, list.data + at);
    return r < 0 && r != -ENOENT ? error_from(&sync->error, r, "", "cannot read %s/" LIST, sync->place) : 0;
}

static int save(struct git_sync *sync)
{
    AUTO_BUF struct buf list = {0};
    STRV_FOREACH (record, &sync->unseen)
        buf_add(&list, record, strlen(record) + 1);
    int r = file_replace(sync->place_folder, LIST, buf_text(&list), list.length, 0600);
    return r < 0 ? error_from(&sync->error, r, "", "cannot write %s/" LIST, sync->place) : 0;
}

void index_survey_free(struct index_survey *survey)
{
    strv_free(&survey->paths);
    strv_free(&survey->tracked);
    buf_free(&survey->unmarked);
    git_table_free(&survey->skipped);
}

static void survey_entry(void *context, const struct git_entry *none, const struct git_entry *entry)
{
    struct index_survey *survey = context;
    bool within = false;
    (void)none;
    STRV_FOREACH (path, &survey->paths) {
        if (path_beneath(entry->path, path)) {
            strv_add_once(&survey->tracked, path);
            within = true;
        }
    }
    survey->has_folders |= S_ISDIR(entry->mode);
    if (entry->skipped)
        git_table_add(&survey->skipped, entry->path, NULL);
    else if (within && !entry->stage)
        buf_add(&survey->unmarked, entry->path, strlen(entry->path) + 1);
}

/* False if the index is split or malformed. */
static bool survey_index(const struct git_sync *sync, const struct git_file *index,
                         struct index_survey *survey)
{
    bool whole =
        git_index_compare(&(struct buf){0}, &index->bytes, sync->format.hash_size, survey_entry, survey);
    git_table_sort(&survey->skipped, false);
    return whole;
}

int sync_survey_host(struct git_sync *sync, const char *site, const char *name, struct index_survey *survey)
{
    AUTO_GIT_FILE struct git_file index = {0};
    AUTO_FREE char *path = path_join(site, name);
    size_t room = sync->room;
    int r = sync_read(sync, sync->real, path, &index);
    sync->room = room;
    return r < 0 ? r : survey_index(sync, &index, survey);
}

static void list_sites(const struct git_sync *sync, struct strv *sites)
{
    AUTO_DIR DIR *linked = folder_open(sync->real, "worktrees");
    strv_add(sites, "");
    for (const struct dirent *entry; linked && (entry = folder_next(linked));)
        if (entry->d_type == DT_DIR && !strchr(entry->d_name, '\n'))
            strv_format(sites, "worktrees/%s", entry->d_name);
}

/* To be freed, or NULL. */
static char *find_tree(const struct git_sync *sync, const char *site)
{
    return site[0] ? git_private_linked_tree(sync->cleanup, sync->common, sync->real, site)
                   : xstrdup(sync->main_tree);
}

static void list_unseen(const struct git_sync *sync, const char *site, const struct strv *all,
                        struct strv *paths)
{
    AUTO_FREE char *tree = find_tree(sync, site);
    STRV_FOREACH (path, all) {
        const char *inner = tree && tree[0] ? path_beneath(path, tree) : NULL;
        if (inner && inner[0])
            strv_add_once(paths, inner);
    }
}

void sync_list_marked(const struct git_sync *sync, struct strv *paths)
{
    STRV_FOREACH (record, &sync->unseen) {
        const char *end = record[0] == MARKED || record[0] == LEAVING ? strchr(record, '\n') : NULL;
        AUTO_FREE char *site = end ? xstrndup(record + 1, (size_t)(end - record - 1)) : NULL;
        AUTO_FREE char *tree = site ? find_tree(sync, site) : NULL;
        if (tree && tree[0])
            strv_add_owned(paths, path_join(tree, end + 1));
    }
}

static char recorded_state(const struct git_sync *sync, const char *site, const char *path)
{
    AUTO_FREE char *name = xformat("%s\n%s", site, path);
    STRV_FOREACH (record, &sync->unseen)
        if (text_equal(record + 1, name))
            return record[0];
    return 0;
}

static bool may_have_changed(const struct git_sync *sync, const char *site)
{
    AUTO_FREE char *index = path_join(site, "index");
    return table_get(&sync->seen, index) || strv_has(&sync->host_scan.paths, index);
}

static int decide_site(struct git_sync *sync, const char *site, const struct strv *all, struct strv *records)
{
    AUTO(index_survey_free) struct index_survey survey = {0};
    AUTO_STRV struct strv shown = {0};
    list_unseen(sync, site, all, &survey.paths);
    /* A running git may have left one behind under its mark, and is to find it as it left it. */
    if (!sync->were_shown)
        list_unseen(sync, site, sync->shown, &shown);
    bool look = survey.paths.count && may_have_changed(sync, site);
    STRV_FOREACH (path, &shown) {
        if (recorded_state(sync, site, path) == MARKED || recorded_state(sync, site, path) == LEAVING) {
            strv_add(&survey.paths, path);
            look = true;
        }
    }
    STRV_FOREACH (path, &survey.paths)
        look |= !recorded_state(sync, site, path) || recorded_state(sync, site, path) == LEAVING;
    int whole = look ? sync_read_format(sync, sync->real) : 1;
    if (look && whole == 0)
        whole = sync_survey_host(sync, site, "index", &survey);
    AUTO_DIR DIR *folder = whole == 0 ? folder_open(sync->real, site[0] ? site : ".") : NULL;
    for (const struct dirent *entry; whole == 0 && folder && (entry = folder_next(folder));)
        if (text_after(entry->d_name, "sharedindex.") &&
            sync_survey_host(sync, site, entry->d_name, &survey) < 0)
            whole = -EIO;
    STRV_FOREACH (path, &survey.paths) {
        /* A switch to a branch that lacks the file leaves it there, so it stays marked. */
        char state = recorded_state(sync, site, path);
        if (strv_has(&shown, path) && strv_has(&survey.tracked, path))
            continue;
        if (look && state != MARKED && !strv_has(&shown, path) && !strv_has(&survey.tracked, path))
            state = UNTRACKED;
        else if (look)
            state = whole && !survey.has_folders ? MARKED : UNMARKABLE;
        strv_format(records, "%c%s\n%s", state, site, path);
    }
    return whole < 0 ? whole : 0;
}

int sync_plan_marks(struct git_sync *sync, struct strv *paths)
{
    const struct workspace *workspace = sync->quarantine->workspace;
    AUTO_STRV struct strv all = {0}, sites = {0}, records = {0};
    STRV_FOREACH (path, &workspace->hidden)
        if (path_within(path, &workspace->roots) || (workspace->repo && path_beneath(path, workspace->repo)))
            strv_add(&all, path);
    strv_add_all(&all, sync->missed);
    if (!all.count && !sync->unseen.count)
        return 0;
    list_sites(sync, &sites);
    int r = 0;
    STRV_FOREACH (site, &sites)
        r = r < 0 ? r : decide_site(sync, site, &all, &records);
    if (r < 0)
        return r;
    bool differs = records.count != sync->unseen.count, had_marks = sync_has_marks(sync);
    STRV_FOREACH (record, &sync->unseen) {
        if (strv_has(&records, record))
            continue;
        differs = true;
        if (record[0] == MARKED || record[0] == LEAVING)
            strv_format(&records, "%c%s", LEAVING, record + 1);
    }
    /* Until the marks are in place, a record without a path makes each sync try again. */
    sync->marks_changed = differs && (had_marks || any_is(&records, MARKED));
    if (sync->marks_changed)
        strv_add_once(&records, (char[]){LEAVING, '\0'});
    strv_free(&sync->unseen);
    strv_add_all(&sync->unseen, &records);
    if (sync_has_marks(sync) && (r = sync_read_format(sync, sync->real)) < 0)
        return r;
    STRV_FOREACH (site, &sites) {
        AUTO_FREE char *own = path_join(site, "config.worktree");
        if (sync_has_marks(sync) &&
            (differs || may_have_changed(sync, site) || strv_has(paths, "config") || strv_has(paths, own)))
            strv_add_owned(paths, path_join(site, PATTERNS));
        if (sync->marks_changed) {
            strv_add(paths, own);
            strv_add_owned(paths, path_join(site, "index"));
        }
    }
    if (sync->marks_changed)
        strv_split(paths, "config " EXCLUDE, ' ');
    return differs ? save(sync) : 0;
}

int sync_finish_marks(struct git_sync *sync)
{
    struct strv kept = {0};
    if (!sync->marks_changed || sync->waiting)
        return 0;
    STRV_FOREACH (record, &sync->unseen)
        if (record[0] != LEAVING)
            strv_add(&kept, record);
    strv_free(&sync->unseen);
    sync->unseen = kept;
    return save(sync);
}

static void add_pattern(struct buf *into, const char *sign, const char *path)
{
    buf_format(into, "%s/", sign);
    for (; *path; path++)
        buf_format(into, "%s%c", strchr("\\*?[ ", *path) ? "\\" : "", strchr("\r\n", *path) ? '?' : *path);
    buf_add_char(into, '\n');
}

int sync_host_is_sparse(struct git_sync *sync, const char *site)
{
    AUTO_GIT_FILE struct git_file shared = {0}, own = {0};
    AUTO_FREE char *path = path_join(site, "config.worktree");
    const struct git_change *made = sync_find(sync, path);
    int r;
    if ((r = sync_read(sync, sync->real, "config", &shared)) < 0 ||
        (r = sync_read(sync, sync->real, path, &own)) < 0)
        return r;
    return git_settings_are_sparse(&shared.bytes, made && !own.present ? &made->private.bytes : &own.bytes);
}

static int mark_patterns(struct git_sync *sync, const char *site, struct git_file *file)
{
    AUTO(index_survey_free) struct index_survey survey = {0};
    int sparse = sync_host_is_sparse(sync, site);
    int r = sparse == 0 ? sync_survey_host(sync, site, "index", &survey) : sparse;
    if (r < 0)
        return r;
    if (!sparse)
        buf_truncate(&file->bytes, 0);
    buf_format(&file->bytes, BEGIN "%s", sparse && file->present ? "" : "/*\n");
    /* A checkout would take the user's own skip-worktree marks off whatever the patterns include. */
    for (size_t i = 0; i < survey.skipped.count; i++)
        add_pattern(&file->bytes, "!", survey.skipped.rows[i].name);
    sync_list_in_state(sync, site, MARKED, &survey.paths);
    STRV_FOREACH (path, &survey.paths) {
        add_pattern(&file->bytes, "!", path);
        /* The user's patterns may name what is in a folder. */
        add_pattern(&file->bytes, "!", path);
        buf_truncate(&file->bytes, file->bytes.length - 1);
        buf_add_text(&file->bytes, "/**\n");
    }
    buf_add_text(&file->bytes, END);
    file->present = true;
    return 0;
}

int sync_add_marks(struct git_sync *sync, const char *path, struct git_file *file)
{
    if (!any_is(&sync->unseen, MARKED) || file->irregular)
        return 0;
    AUTO(index_survey_free) struct index_survey survey = {0};
    AUTO_FREE char *site = xstrndup(path, git_worktree_prefix(path));
    const char *name = path + strlen(site) + (site[0] != '\0');
    if (text_equal(name, PATTERNS))
        return faccessat(sync->real, site[0] ? site : ".", F_OK, 0) == 0 ? mark_patterns(sync, site, file)
                                                                         : 0;
    if (file->present && git_rule_find(name)->kind == GIT_CONFIG)
        buf_add_text(&file->bytes, BEGIN SETTINGS END);
    sync_list_in_state(sync, text_equal(path, EXCLUDE) ? NULL : site, MARKED, &survey.paths);
    /* For branches that lack the file. */
    if (text_equal(path, EXCLUDE)) {
        buf_add_text(&file->bytes, BEGIN);
        STRV_FOREACH (marked, &survey.paths)
            add_pattern(&file->bytes, "", marked);
        buf_add_text(&file->bytes, END);
        file->present = true;
    }
    return text_equal(name, "index") && survey_index(sync, file, &survey) && survey.unmarked.length
               ? sync_update_index(sync, file, "--skip-worktree", &survey.unmarked)
               : 0;
}
