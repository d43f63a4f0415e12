#include "view/left_out.h"

#include <fcntl.h>
#include <string.h>

#include "audit/secrets.h"
#include "base/alloc.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "view/caches.h"
#include "view/ecosystems.h"
#include "view/operator_file.h"
#include "view/preferences.h"
#include "view/registries.h"

#define KEYS_NAMED_MAX 32

static bool is_used(const struct ecosystem *ecosystem, const struct strv *programs)
{
    for (size_t i = 0; programs && ecosystem->programs && i < programs->count; i++)
        if (text_matches_any(programs->items[i], ecosystem->programs))
            return true;
    return !programs;
}

/* Each such file is named after its program, or lies in a folder that is. */
static bool is_read(const char *name, const struct strv *programs)
{
    const char *own = text_after(name, ".config/") ?: name + 1;
    for (size_t i = 0; programs && i < programs->count; i++) {
        const char *rest = text_after(own, programs->items[i]);
        if (rest && (!rest[0] || strchr("./", rest[0]) || text_equal(rest, "rc")))
            return true;
    }
    return !programs;
}

static void check_settings(const struct workspace *workspace, const struct settings_file *file,
                           struct strv *notes)
{
    for (size_t i = 0; i < SOURCES_MAX && file->sources[i]; i++) {
        AUTO_FREE char *path = ecosystem_locate(workspace, file->sources[i]);
        AUTO_FREE char *granted = path ? operator_file_find_in_read(workspace, path) : NULL;
        if (path && !granted)
            operator_file_note(path, operator_file_objection(workspace, path, REGISTRY_SETTINGS_MAX), notes);
    }
}

/* Logins and certificates are dealt with apart, and a name that is no plain word may be part of a secret. */
static bool is_worth_naming(const struct settings_file *file, const char *name)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    return name[0] && !name[strspn(name, letters)] && settings_is_plain(name) &&
           !text_equal(name, file->certificates.key) &&
           secret_name((struct word){name, strlen(name)}) == SECRECY_NONE;
}

static void list_unknown_keys(const struct workspace *workspace, const struct settings_file *file,
                              struct strv *notes)
{
    AUTO_STRV struct strv found = {0}, unknown = {0}, named = {0};
    AUTO(settings_list_free) struct settings_list all = {0};
    AUTO_FREE char *text = registries_read_first(workspace, file->sources, &found);
    free(settings_filter(text ?: "",
                         &(struct settings_reading){file->syntax, file->keys, NULL, &all, &unknown}));
    STRV_FOREACH (name, &unknown)
        if (named.count < KEYS_NAMED_MAX && is_worth_naming(file, name))
            strv_add_once(&named, name);
    if (!named.count)
        return;
    AUTO_FREE char *list = strv_join(&named, ", "), *shown = text_visible(found.items[0]);
    AUTO_FREE char *note =
        xformat("Of your %s, commands do not get %s. Put what a build needs in the project.", shown, list);
    strv_add_once(notes, note);
}

void left_out_list_keys(const struct workspace *workspace, struct strv *notes)
{
    for (const struct ecosystem *one = ecosystems; one->tool; one++)
        for (size_t i = 0; i < COUNT(one->settings); i++)
            list_unknown_keys(workspace, &one->settings[i], notes);
}

void left_out_list_new_caches(const struct workspace *workspace, const struct strv *programs,
                              const struct view *view, int64_t since, struct strv *notes)
{
    for (const struct ecosystem *one = ecosystems; one->tool; one++) {
        for (size_t i = 0; i < COUNT(one->caches) && one->caches[i].sources[0] && is_used(one, programs);
             i++) {
            struct identity folder;
            AUTO_FREE char *path = cache_locate(workspace, &one->caches[i]);
            const struct view_entry *there = view_find(view, path);
            if (path_within(path, &workspace->roots) || path_within(path, &workspace->hidden) ||
                (there && there->kind == VIEW_CACHE) || identity_read(AT_FDCWD, path, &folder) < 0 ||
                folder.type != S_IFDIR || folder.born <= since)
                continue;
            AUTO_FREE char *note = xformat(
                "Your cache for %s is newer than this session, which does not show it. A new session would.",
                one->tool);
            strv_add_once(notes, note);
        }
    }
}

void left_out_list(const struct workspace *workspace, const struct strv *programs, struct strv *notes)
{
    for (const struct ecosystem *one = ecosystems; one->tool; one++)
        for (size_t i = 0; i < COUNT(one->settings) && is_used(one, programs); i++)
            check_settings(workspace, &one->settings[i], notes);
    for (const char *const *name = preference_files; *name; name++)
        if (is_read(*name, programs))
            preferences_explain(workspace, *name, notes);
}
