#include <stdio.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "protect/protection.h"
#include "view/base.h"
#include "view/git_identity.h"
#include "view/preferences.h"
#include "view/registries.h"
#include "view/version_files.h"

static const char help[] =
    "Usage: stile doctor [POLICY] [--json]\n"
    "\n"
    "Runs the real sandbox, and reports each protection with the fix for what is missing.\n"
    "Lists every path of your HOME that a command can see, and why.\n"
    "Exits with 0 if commands can run under this policy, and otherwise with 1.\n"
    "\n"
    "  --json                       Print one object\n";

struct doctor_report {
    struct health_report report;
    json_t *checks; /* NULL: print each as it comes */
    bool failed;
};

static void add(struct health_report *report, const char *name, enum health health, const char *detail,
                const char *remedy)
{
    static const char *const words[] = {
        [HEALTH_OK] = "ok", [HEALTH_NOTICE] = "notice", [HEALTH_FAILED] = "failed"};
    struct doctor_report *findings = (struct doctor_report *)report;
    findings->failed = findings->failed || health == HEALTH_FAILED;
    remedy = remedy && remedy[0] ? remedy : NULL;
    if (findings->checks) {
        json_array_append_new(findings->checks,
                              json_pack("{ss ss so so}", "name", name, "status", words[health], "detail",
                                        json_text(detail), "remedy", json_text(remedy)));
        return;
    }
    AUTO_FREE char *shown = text_visible(detail);
    AUTO_FREE char *fix = remedy ? text_visible(remedy) : NULL;
    printf("%-7s %-18s %s\n", words[health], name, shown);
    if (fix)
        printf("%-26s fix: %s\n", "", fix);
}

struct home_listing {
    const struct workspace *workspace;
    json_t *paths;
};

/* A folder above HOME shows all of it. A cache is listed wherever it lies. */
static void list_path(struct home_listing *listing, const char *path, const char *kind, const char *why)
{
    const struct workspace *workspace = listing->workspace;
    AUTO_JSON json_t *text = json_text(path);
    if ((!text_equal(kind, "cache") && !path_beneath(path, workspace->home) &&
         !path_beneath(workspace->home, path)) ||
        path_within(path, &workspace->hidden))
        return;
    for (size_t i = 0; i < json_array_size(listing->paths); i++)
        if (json_equal(json_object_get(json_array_get(listing->paths, i), "path"), text))
            return;
    json_array_append_new(listing->paths,
                          json_pack("{sO ss so}", "path", text, "kind", kind, "why", json_text(why)));
}

static void list_toolchains(struct home_listing *listing, const struct policy *policy)
{
    AUTO(view_free) struct view view = {0};
    AUTO_STRV struct strv reasons = {0}, tools = {0};
    view_plan_base((struct base_request){listing->workspace, NULL, &policy->env,
                                         !policy->no_host_caches && !policy->waive_namespaces, &reasons,
                                         &tools},
                   &view);
    for (size_t i = 0, shown = 0, cached = 0; i < view.count; i++) {
        const struct view_entry *entry = &view.entries[i];
        AUTO_FREE char *why = entry->kind == VIEW_CACHE
                                  ? xformat("for %s, with a private layer; --no-host-caches leaves it out",
                                            tools.items[cached++])
                                  : NULL;
        if (why)
            list_path(listing, entry->source, "cache", why);
        else if (entry->kind == VIEW_TOOLCHAIN)
            list_path(listing, entry->path, "toolchain",
                      shown < reasons.count ? reasons.items[shown++] : "your git hooks");
    }
    /* A link in a folder that is listed needs no line of its own. */
    for (size_t i = 0; i < view.count; i++) {
        const struct view_entry *entry = &view.entries[i], *decisive = NULL;
        for (size_t j = 0; entry->kind == VIEW_LINK && !decisive && j < view.count; j++)
            if (view.entries[j].kind == VIEW_TOOLCHAIN && path_beneath(entry->path, view.entries[j].path))
                decisive = &view.entries[j];
        AUTO_FREE char *why =
            entry->kind == VIEW_LINK && !decisive ? xformat("a link to %s", entry->source) : NULL;
        if (why)
            list_path(listing, entry->path, "link", why);
    }
}

static void list_git(struct home_listing *listing)
{
    AUTO(view_free) struct view view = {0};
    AUTO(git_sources_free) struct git_sources sources = {0};
    struct protection *protection;
    struct error error;
    if (protection_open(&(struct protection_request){.workspace = listing->workspace}, &view, &protection,
                        &error) == 0)
        protection_close(protection);
    for (size_t i = 0; i < view.count; i++)
        if (view.entries[i].kind == VIEW_READ)
            list_path(listing, view.entries[i].path, "git-folder", "the git folder of a work tree in a root");
    git_identity_add(listing->workspace, NULL, &view, &sources);
    STRV_FOREACH (source, &sources.copied)
        list_path(listing, source, "git-settings",
                  "a copy of only your git identity, ignore list and harmless settings");
    AUTO(registries_free) struct registries registries = {0};
    registries_read(listing->workspace, &registries);
    STRV_FOREACH (source, &registries.sources)
        list_path(listing, source, "registry-settings",
                  "a copy of only its registries, without their logins");
    AUTO_STRV struct strv preferences = {0};
    preferences_add(listing->workspace, &view, &preferences);
    version_files_add(listing->workspace, &view, &preferences);
    STRV_FOREACH (source, &preferences)
        list_path(listing, source, "tool-settings",
                  "a copy, since it changes what a linter, formatter or version manager does");
}

/* Objects with "path", "kind" and "why". Empty if the workspace cannot be opened, which a check reports. */
static json_t *list_home(const struct policy *policy)
{
    AUTO(workspace_close) struct workspace workspace = {0};
    struct home_listing listing = {&workspace, json_array()};
    struct error error;
    if (open_workspace(policy, &workspace, &error) < 0)
        return listing.paths;
    list_path(&listing, workspace.path, "root", "the workspace");
    STRV_FOREACH (root, &workspace.roots)
        list_path(&listing, root, "root", "--add-dir");
    STRV_FOREACH (path, &workspace.read)
        list_path(&listing, path, "read", "--read");
    list_toolchains(&listing, policy);
    list_git(&listing);
    return listing.paths;
}

static void print_home(const json_t *paths)
{
    printf("\nOf your HOME, a command can see%s\n", json_array_size(paths) ? ":" : " nothing.");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *item = json_array_get(paths, i);
        AUTO_FREE char *path = text_visible(json_string_value(json_object_get(item, "path")));
        AUTO_FREE char *why = text_visible(json_string_value(json_object_get(item, "why")));
        printf("  %-44s %s\n", path, why);
    }
}

int command_doctor(int argc, char **argv)
{
    bool json = false;
    const struct own_option own[] = {{"--json", .set = &json}, {0}};
    AUTO(policy_free) struct policy policy = {0};
    int status = options_parse(&(struct options){help, own, true}, argc, argv, &policy, NULL);
    if (status != OPTIONS_CONTINUE)
        return status;
    struct doctor_report findings = {{add}, json ? json_array() : NULL};
    session_diagnose(&policy, &findings.report);
    AUTO_JSON json_t *home = list_home(&policy);
    if (!json) {
        print_home(home);
        printf("\n%s\n", findings.failed ? "stile will refuse to run commands until this is fixed."
                                         : "stile can confine commands here.");
        return findings.failed;
    }
    AUTO_JSON json_t *object =
        json_pack("{sb so sO}", "ok", !findings.failed, "checks", findings.checks, "home", home);
    return print_json(object) ? EXIT_REFUSED : findings.failed;
}
