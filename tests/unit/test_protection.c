#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "git/index.h"
#include "git/rules.h"
#include "git/settings.h"
#include "protect/match.h"
#include "protect/names.h"
#include "unit.h"
#include "workspace/cleanup.h"

#define OBJECT "0123456789012345678901234567890123456789"
#define TEXT(text) (&(struct buf){(char *)(text), strlen(text), 0})

static const struct workspace *workspace(void)
{
    static char *roots[] = {"/w", NULL}, *globs[] = {"*.pem", "/w/etc/*", NULL};
    static const struct workspace fixed = {
        .path = "/w",
        .roots = {roots, 1},
        .writable = {roots, 1},
        .protect_globs = {globs, 2},
        .state_root = "/s",
    };
    return &fixed;
}

TEST(names_are_protected_at_any_depth)
{
    static const char *const yes[] = {
        "/w/.envrc",    "/w/a/b/.ENVRC", "/w/a/.git/config", "/w/a/.claude/hooks/x",
        "/w/a/key.pem", "/w/etc/a/b",    "/w/lefthook.yml"};
    static const char *const no[] = {"/w",         "/w/.envrc.sample", "/w/a.envrc", "/w/.gitignore",
                                     "/w/.claude", "/w/a/etc/b",       "/x/.envrc",  "/w/a/.git"};
    for (size_t i = 0; i < COUNT(yes); i++)
        assert_true(protect_matches(workspace(), yes[i]));
    for (size_t i = 0; i < COUNT(no); i++)
        assert_false(protect_matches(workspace(), no[i]));
    assert_true(protect_redirects(workspace(), "/w/a/.vscode", S_IFLNK));
    assert_false(protect_redirects(workspace(), "/w/a/.vs", S_IFLNK));
}

TEST(the_table_is_in_the_order_that_the_search_needs)
{
    for (size_t i = 0; i < protected_name_count; i++) {
        const char *pattern = protected_names[i].pattern;
        assert_true(i == 0 || strcmp(protected_names[i - 1].pattern, pattern) < 0);
        assert_true(pattern[0] == '*' ? !strpbrk(pattern + 1, "*{/") : strcspn(pattern, "*{/") >= 2);
        assert_null(strpbrk(pattern, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
    }
}

TEST(patterns_match_whole_parts_in_any_case)
{
    static const char *const yes[] = {"/w/mise.toml",
                                      "/w/mise.a.b.toml",
                                      "/w/.lefthook",
                                      "/w/A.Code-Workspace",
                                      "/w/.v\u017fcode/tas\u212as.json",
                                      "/w/.\ufb06ile.json",
                                      "/w/.devcontainer/build/devcontainer.json",
                                      "/w/.claude/skills/build/x",
                                      "/w/.jj/repo/config.toml"};
    static const char *const no[] = {"/w/mise",
                                     "/w/misery.toml",
                                     "/w/mise.toml.bak",
                                     "/w/lefthook.go",
                                     "/w/lefthook",
                                     "/w/.jj/repo",
                                     "/w/.jj/repo/op_store/x",
                                     "/w/.config/x",
                                     "/w/code-workspace",
                                     "/w/~",
                                     "/w/\xff",
                                     "/w/!"};
    for (size_t i = 0; i < COUNT(yes); i++)
        assert_true(protect_matches(workspace(), yes[i]));
    for (size_t i = 0; i < COUNT(no); i++)
        assert_false(protect_matches(workspace(), no[i]));
    assert_true(protect_redirects(workspace(), "/w/a/.jj/repo", S_IFREG));
    assert_false(protect_redirects(workspace(), "/w/a/.jj/repo", S_IFDIR));
    assert_false(protect_redirects(workspace(), "/w/a/.config", S_IFREG));
}

TEST(dependency_folders_keep_only_git_and_the_policy)
{
    static const char *const yes[] = {"/w/vendor/a/.git/config", "/w/vendor/a/.GIT",  "/w/target/key.pem",
                                      "/w/Vendor/.envrc",        "/w/vendors/.envrc", "/w/vend/.envrc"};
    static const char *const no[] = {"/w/node_modules/a/.envrc", "/w/a/.venv/lib/.vscode/tasks.json"};
    for (size_t i = 0; i < COUNT(yes); i++)
        assert_true(protect_matches(workspace(), yes[i]));
    for (size_t i = 0; i < COUNT(no); i++)
        assert_false(protect_matches(workspace(), no[i]));
    assert_false(protect_redirects(workspace(), "/w/vendor/a/.vscode", S_IFLNK));
}

TEST(globs_match_by_folder)
{
    static const struct {
        const char *glob, *path;
        bool matches;
    } cases[] = {
        {"a/*.c", "a/b.c", true},  {"a/*.c", "x/a/b.c", false},   {"a/*.c", "a/b/c.c", false},
        {"a/**/c", "a/c", true},   {"a/**/b/c", "a/b/b/c", true}, {"a/**/c", "a/b/d", false},
        {"./*.c", "a/b.c", false}, {"*.c", "a/.b.c", true},       {"b*/", "a/bin/tool", true},
        {"a/**", "a/b", true},     {"a/*", "a", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(protect_glob_matches(cases[i].glob, cases[i].path), cases[i].matches);
}

TEST(config_syntax_is_gits)
{
    const char *text = "\xef\xbb\xbf[Core] HooksPath = \" a\" b\\\r\n c ; d\r\nbare\n[A "
                       "\"B.\\\"c\"]\n#x\nk=\\t\n[Old.Style]k=";
    AUTO_GIT_CONFIG struct git_config config = {0};
    assert_true(git_config_parse(text, strlen(text), &config));
    assert_string_equal(git_config_get(&config, "core.hookspath"), " a b c");
    assert_string_equal(git_config_get(&config, "a.B.\"c.k"), "\t");
    assert_string_equal(git_config_get(&config, "old.style.k"), "");
    static const char *const malformed[] = {"[a",       "[]",     "[a \"b]", "[a]k=\"b",
                                            "[a]k=\\q", "[a]1=b", "[a]k b"};
    for (size_t i = 0; i < COUNT(malformed); i++) {
        AUTO_GIT_CONFIG struct git_config other = {0};
        assert_false(git_config_parse(malformed[i], strlen(malformed[i]), &other));
    }
}

static bool url_lands(const char *url)
{
    AUTO_FREE char *mine = xformat("[remote \"o\"]\nurl = \"%s\"\n", url);
    AUTO_GIT_SETTINGS struct git_settings_outcome outcome = {0};
    assert_true(git_settings_merge(&(struct git_settings_scope){workspace(), "/w"}, TEXT(""), TEXT(mine),
                                   TEXT(""), &outcome));
    return outcome.changed;
}

TEST(only_harmless_urls_land)
{
    static const char *const yes[] = {"https://h.invalid/r", "ssh://u@h.invalid:22/r", "u@h.invalid:a/r.git",
                                      "file:///srv/r"};
    static const char *const no[] = {
        "ext::sh",
        "fd::3",
        "helper://h/r",
        "-oProxyCommand=x:r",
        "ssh://-oProxyCommand=x/r",
        "ssh://u@-x/r",
        "ssh://a$(b)/r",
        "h:-r",
        "inner",
        ".",
        "../w/r",
        "../sibling",
        "/x/../w/r",
        "file:///%77/r",
        "~/r",
        "/proc/self/cwd/r",
        "/s/home/r",
        "https://h/\\nr",
        "",
    };
    for (size_t i = 0; i < COUNT(yes); i++)
        assert_true(url_lands(yes[i]));
    for (size_t i = 0; i < COUNT(no); i++)
        assert_false(url_lands(no[i]));
}

TEST(settings_merge_one_by_one)
{
    const struct git_settings_scope scope = {workspace(), "/w"};
    const char *base = "[remote \"o\"]\n\turl = h:r\n[branch \"a\"]\n\tremote = o\n\tmerge = x\n";
    AUTO_GIT_SETTINGS struct git_settings_outcome moved = {0}, clash = {0}, orphaned = {0};
    assert_true(git_settings_merge(
        &scope, TEXT(base), TEXT("[remote \"o\"]url=h:r\n[branch \"b\"]remote=o"),
        TEXT("# mine\n[remote \"o\"]\n\turl = h:s\n[branch \"a\"]\n\tremote = o\n"), &moved));
    assert_string_equal(moved.text.data,
                        "# mine\n[remote \"o\"]\n\turl = h:s\n[branch \"b\"]\n\tremote = o\n");
    assert_null(moved.conflict);
    assert_true(git_settings_merge(&scope, TEXT(base), TEXT(""), TEXT("[branch \"a\"]merge=y"), &clash));
    assert_string_equal(clash.conflict, "branch.a.merge");
    assert_true(git_settings_merge(&scope, TEXT(base), TEXT(strstr(base, "[branch")), TEXT(base), &orphaned));
    assert_true(strv_has(&orphaned.dropped, "remote.o.url"));
}

TEST(state_files_are_checked)
{
    static const struct {
        const char *path, *content;
        bool lands;
    } cases[] = {
        {"HEAD", "ref: refs/heads/a\n", true},
        {"HEAD", "ref: refs/../config\n", false},
        {"refs/heads/a", OBJECT "\n", true},
        {"refs/heads/a", OBJECT "\n[core]", false},
        {"refs/heads/.a", OBJECT "\n", false},
        {"rebase-merge/strategy", "ort\n", true},
        {"rebase-merge/strategy", "mine\n", false},
        {"sequencer/opts", "[options]\n\tstrategy = ours\n\tmainline = 1\n", true},
        {"sequencer/opts", "[options]\n\tStrategy = mine\n", false},
        {"sequencer/opts", "[options] strategy = mine\n", false},
        {"rebase-apply/apply-opt", " '-p2' '--whitespace=fix'\n", true},
        {"rebase-apply/apply-opt", " '--unsafe-paths'\n", false},
        {"rebase-apply/1/config", "", false},
        {"BISECT_NAMES", " '--' 'src'\n", true},
        {"BISECT_NAMES", " '--output=x'\n", false},
        {"BISECT_NAMES", "$(x)\n", false},
        {"commondir", "", false},
        {"NOTES_MERGE_REF", "ref: ../x\n", false},
        {"info/attributes", "", false},
        {"objects/info/alternates", "", false},
        {"remotes/origin", "", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const struct git_rule *rule = git_rule_find(cases[i].path);
        assert_int_equal(rule->kind != GIT_FOREIGN && git_rule_accepts(rule, TEXT(cases[i].content)),
                         cases[i].lands);
    }
}

TEST(only_new_commands_leave_a_todo_list)
{
    AUTO_BUF struct buf steps = {0};
    buf_add_text(&steps, "pick 1 a\nexec theirs\n \tx mine\n\rexec mine\n# exec\nexec mine");
    assert_true(git_rule_find("sequencer/todo")->cleans(&steps, "exec theirs\n"));
    assert_string_equal(steps.data, "pick 1 a\nexec theirs\n# exec\n");
}

TEST(an_index_cannot_hide_entries_behind_an_offset_table)
{
    char bytes[12 + 64 + 20 + 20] = "DIRC\0\0\0\2\0\0\0\1";
    bytes[12 + 61] = 1;
    bytes[12 + 62] = 'a';
    static const char table[] = {'I', 'E', 'O', 'T', 0, 0, 0, 12, 0, 0, 0, 1, 0, 0, 0, 12, 0, 0, 0, 1};
    memcpy(bytes + 76, table, sizeof table);
    AUTO_GIT_INDEX struct git_index honest = {0}, lying = {0};
    assert_true(git_index_parse(&(struct buf){bytes, sizeof bytes}, 20, &honest));
    bytes[76 + 15] = 20;
    assert_false(git_index_parse(&(struct buf){bytes, sizeof bytes}, 20, &lying));
}

TEST(a_torn_journal_keeps_its_whole_records)
{
    AUTO_CLEANUP struct cleanup cleanup = {0}, read = {0};
    AUTO_BUF struct buf bytes = {0};
    strv_split(&cleanup.of[CLEANUP_ABSENT], "/w/a\n\xff /w/ab", ' ');
    cleanup_encode(&cleanup, &bytes);
    assert_true(cleanup_decode(bytes.data, bytes.length - 2, &read));
    assert_int_equal(read.of[CLEANUP_ABSENT].count, 1);
    assert_string_equal(read.of[CLEANUP_ABSENT].items[0], "/w/a\n\xff");
    assert_false(cleanup_decode("#stile guard 2", 15, &read));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_protected_at_any_depth),
        cmocka_unit_test(the_table_is_in_the_order_that_the_search_needs),
        cmocka_unit_test(patterns_match_whole_parts_in_any_case),
        cmocka_unit_test(dependency_folders_keep_only_git_and_the_policy),
        cmocka_unit_test(globs_match_by_folder),
        cmocka_unit_test(config_syntax_is_gits),
        cmocka_unit_test(only_harmless_urls_land),
        cmocka_unit_test(settings_merge_one_by_one),
        cmocka_unit_test(state_files_are_checked),
        cmocka_unit_test(only_new_commands_leave_a_todo_list),
        cmocka_unit_test(an_index_cannot_hide_entries_behind_an_offset_table),
        cmocka_unit_test(a_torn_journal_keeps_its_whole_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
