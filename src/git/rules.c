#include "git/rules.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define HEX "0123456789abcdef"
#define WORD HEX "ghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define TABLE_NAME "0x*.ref"
#define PACKED_HEADER "# pack-refs with:"

bool git_ref_name_valid(const char *name)
{
    if (!text_after(name, "refs/") || strlen(name) >= PATH_MAX / 2 || strpbrk(name, " ~^:?*[\\\x7f") ||
        text_matches_any(name, NAMES("*..*", "*//*", "*/.*", "*/", "*.", "*.lock", "*.lock/*", "*@{*")))
        return false;
    while ((unsigned char)*name >= ' ')
        name++;
    return !*name;
}

size_t git_object_name_length(const char *text)
{
    size_t length = strspn(text, HEX);
    return length == 40 || length == 64 ? length : 0;
}

bool git_ref_replaces(const char *name)
{
    return strncasecmp(name, "refs/replace/", strlen("refs/replace/")) == 0;
}

static bool at_end(const char *text)
{
    return !text[0] || text_equal(text, "\n");
}

bool git_ref_value_valid(const char *content)
{
    const char *target = text_after(content, "ref: ");
    if (!target)
        return git_object_name_length(content) && at_end(content + git_object_name_length(content));
    AUTO_FREE char *name = xstrndup(target, strcspn(target, "\n"));
    return git_ref_name_valid(name) && !git_ref_replaces(name) && at_end(target + strlen(name));
}

static bool is_head(const char *content)
{
    return git_ref_value_valid(content) || text_equal(content, GIT_REFTABLE_HEAD);
}

/* Any other name makes git run a program called git-merge-NAME. */
static bool is_strategy(const char *content)
{
    AUTO_FREE char *name = xstrndup(content, strcspn(content, "\n"));
    return at_end(content + strlen(name)) &&
           text_matches_any(name, NAMES("ort", "recursive", "resolve", "octopus", "ours", "subtree"));
}

/* Ends up among a program's arguments, in older versions through a shell. */
static bool is_plain_words(const char *content)
{
    return !content[strspn(content, WORD " \n'=%.,/@+-")];
}

/* Newer versions put each in double quotes. */
static bool is_strategy_options(const char *content)
{
    return !content[strspn(content, WORD " \n'\"=%.,/@+-")];
}

static bool is_one_name(const char *content)
{
    return content[0] != '-' && at_end(content + strspn(content, WORD "./@+-"));
}

static bool is_apply_options(const char *content)
{
    AUTO_STRV struct strv words = {0};
    strv_split(&words, content, ' ');
    STRV_FOREACH (word, &words)
        if (!text_matches_any(word,
                              NAMES("\n", "'-[pC][0-9]*", "'--whitespace=*", "'--ignore-*", "'--reject'*")))
            return false;
    return is_plain_words(content);
}

static bool is_bisect_paths(const char *content)
{
    AUTO_FREE char *rest = xstrdup(content);
    for (char *separator = rest; (separator = strstr(separator, "'--'"));)
        memset(separator, ' ', 4);
    return is_plain_words(content) && !text_matches_any(rest, NAMES("-*", "*[ '\n]-*"));
}

static bool is_table_list(const char *content)
{
    AUTO_STRV struct strv names = {0};
    strv_split(&names, content, '\n');
    STRV_FOREACH (name, &names)
        if (name[strspn(name, WORD ".-")] || fnmatch(TABLE_NAME, name, 0) != 0)
            return false;
    return true;
}

static bool is_pick_options(const char *content)
{
    AUTO_STRV struct strv lines = {0};
    strv_split(&lines, content, '\n');
    STRV_FOREACH (line, &lines) {
        const char *strategy = text_after(line, "\tstrategy = ");
        if (strategy
                ? !is_strategy(strategy)
                : !text_equal(line, "[options]") &&
                      !(line[0] == '\t' && is_plain_words(line + 1) &&
                        text_matches_any(line, NAMES("\t[!sS ]*", "\tsignoff = *", "\tstrategy-option = *"))))
            return false;
    }
    return true;
}

static bool is_harmless_step(const char *line)
{
    line += strspn(line, " \t\r");
    AUTO_FREE char *command = xstrndup(line, strcspn(line, " \t\r\n"));
    return text_matches_any(command,
                            NAMES("", "#*", "[presfdbltmu]", "pick", "revert", "reword", "edit", "squash",
                                  "fixup", "drop", "break", "label", "reset", "merge", "noop", "update-ref"));
}

static bool clean_steps(struct buf *content, const char *before)
{
    AUTO_GIT_TABLE struct git_table known = {0};
    AUTO_STRV struct strv lines = {0};
    strv_split(&lines, before, '\n');
    STRV_FOREACH (line, &lines)
        git_table_add(&known, line, NULL);
    git_table_sort(&known, false);
    size_t length = content->length;
    AUTO_FREE char *text = buf_take(content);
    for (const char *at = text; *at;) {
        AUTO_FREE char *line = xstrndup(at, strcspn(at, "\n"));
        size_t size = strlen(line) + (at[strlen(line)] == '\n');
        if (is_harmless_step(line) || git_table_find(&known, line))
            buf_add(content, at, size);
        at += size;
    }
    return content->length != length;
}

/* The first match counts. In `names`, "*" crosses folders. */
static const struct git_rule rules[] = {
    {GIT_INERT, .folder = "",
     .names = NAMES("*.lock", "gc.pid", "gc.log", "MERGE_RR", "rr-cache/*", "description", "hooks/*.sample",
                    "refs/heads", "index.stash.*", "packed-refs.new", "rebased-patches",
                    "lint-staged_unstaged.patch", "rebase-apply/patch-merge-index",
                    "rebase-merge/git-rebase-todo.backup")},
    {GIT_OBJECT, true, .folder = "objects/",
     .names = NAMES("[0-9a-f][0-9a-f]/[0-9a-f]*", "pack/pack-*.pack", "pack/pack-*.idx", "pack/pack-*.mtimes",
                    "pack/pack-*.promisor")},
    {GIT_DERIVED, .folder = "objects/",
     .names =
         NAMES("pack/*.idx", "pack/*.rev", "pack/*.bitmap", "pack/multi-pack-index*", "info/commit-graph*")},
    {GIT_INERT, .folder = "objects/", .names = NAMES("pack/*", "tmp_*", "?\?/tmp_*", "info/packs")},
    {GIT_LFS_OBJECT, true, .folder = "lfs/objects/",
     .names = NAMES("[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f]/[0-9a-f]*")},
    {GIT_INERT, .folder = "lfs/", .names = NAMES("tmp/*", "cache/*", "incomplete/*", "logs/*")},
    {GIT_REF, true, git_ref_value_valid, .folder = "refs/", .names = NAMES("*")},
    {GIT_PACKED_REFS, true, .folder = "", .names = NAMES("packed-refs")},
    {GIT_CONFIG, true, .folder = "", .names = NAMES("config")},
    {GIT_CONFIG, .folder = "", .names = NAMES("config.worktree")},
    {GIT_INDEX, .folder = "", .names = NAMES("index", "sharedindex.[0-9a-f]*")},
    {GIT_LOG, .folder = "logs/", .names = NAMES("HEAD")},
    {GIT_LOG, true, .folder = "logs/", .names = NAMES("refs/*")},
    {GIT_STATE, false, is_head, .folder = "", .names = NAMES("HEAD")},
    {GIT_NOTEPAD, .folder = "",
     .names = NAMES("COMMIT_EDITMSG", "TAG_EDITMSG", "NOTES_EDITMSG", "EDIT_DESCRIPTION", "FETCH_HEAD",
                    "ORIG_HEAD", "AUTO_MERGE", "REBASE_HEAD", "MERGE_MSG", "SQUASH_MSG")},
    {GIT_NOTEPAD, true, .folder = "", .names = NAMES(GIT_REF_LIST)},
    {GIT_STATE, .folder = "",
     .names = NAMES("MERGE_HEAD", "MERGE_MODE", "MERGE_AUTOSTASH", "CHERRY_PICK_HEAD", "REVERT_HEAD",
                    "BISECT_LOG", "BISECT_HEAD", "BISECT_EXPECTED_REV", "BISECT_ANCESTORS_OK",
                    "BISECT_FIRST_PARENT", "BISECT_RUN", "info/sparse-checkout", "locked",
                    "NOTES_MERGE_PARTIAL", "NOTES_MERGE_WORKTREE/[0-9a-f]*")},
    {GIT_STATE, false, git_ref_value_valid, .folder = "", .names = NAMES("NOTES_MERGE_REF")},
    {GIT_STATE, false, is_one_name, .folder = "", .names = NAMES("BISECT_START")},
    {GIT_STATE, false, is_bisect_paths, .folder = "", .names = NAMES("BISECT_NAMES", "BISECT_TERMS")},
    {GIT_STATE, true, .folder = "", .names = NAMES("shallow", "info/exclude", "reftable/" TABLE_NAME)},
    {GIT_STATE, true, is_table_list, .folder = "", .names = NAMES("reftable/tables.list")},
    {GIT_STATE, .cleans = clean_steps, .folder = "",
     .names = NAMES("rebase-merge/git-rebase-todo", "sequencer/todo")},
    {GIT_STATE, false, is_strategy, .folder = "rebase-merge/", .names = NAMES("strategy")},
    {GIT_STATE, false, is_strategy_options, .folder = "rebase-merge/", .names = NAMES("strategy_opts")},
    {GIT_STATE, false, is_plain_words, .folder = "rebase-merge/", .names = NAMES("gpg_sign_opt")},
    {GIT_STATE, .folder = "rebase-merge/",
     .names =
         NAMES("done", "msgnum", "end", "message", "message-squash", "message-fixup", "current-fixups",
               "author-script", "amend", "stopped-sha", "rewritten-list", "rewritten-pending", "squash-onto",
               "refs-to-delete", "update-refs", "cdate_is_adate", "ignore_date", "orig-head", "verbose",
               "quiet", "signoff", "head-name", "onto", "autostash", "allow_rerere_autoupdate",
               "reschedule-failed-exec", "no-reschedule-failed-exec", "drop_redundant_commits",
               "keep_redundant_commits", "interactive", "patch", "dropped", "trailer")},
    {GIT_STATE, false, is_apply_options, .folder = "rebase-apply/", .names = NAMES("apply-opt")},
    {GIT_STATE, .folder = "rebase-apply/",
     .names =
         NAMES("[0-9]*", "next", "last", "threeway", "quiet", "verbose", "sign", "signoff", "utf8", "keep",
               "messageid", "scissors", "quoted-cr", "applying", "rebasing", "abort-safety", "author-script",
               "final-commit", "info", "msg", "patch", "original-commit", "rewritten", "head-name", "onto",
               "orig-head", "autostash", "dirtyindex", "rerere-autoupdate", "allow_rerere_autoupdate")},
    {GIT_STATE, false, is_pick_options, .folder = "sequencer/", .names = NAMES("opts")},
    {GIT_STATE, .folder = "sequencer/", .names = NAMES("head", "abort-safety")},
};

/* Only refs nest freely. Anywhere else, further folders could spell out a repository of their own. */
static bool name_matches(const struct git_rule *rule, const char *name)
{
    int flags =
        rule->kind == GIT_INERT || rule->kind == GIT_DERIVED || rule->kind == GIT_REF || rule->kind == GIT_LOG
            ? 0
            : FNM_PATHNAME;
    for (const char *const *pattern = rule->names; *pattern; pattern++)
        if (fnmatch(*pattern, name, flags) == 0)
            return true;
    return false;
}

/* A cache stays in an adopted repository, and with a HEAD in it could pass for a git folder. */
static bool is_misplaced(const struct git_rule *rule, const char *path)
{
    return rule->kind == GIT_REF ? !git_ref_name_valid(path)
                                 : rule->kind == GIT_INERT && strcasecmp(path_name(path), "HEAD") == 0;
}

const struct git_rule *git_rule_find(const char *path)
{
    static const struct git_rule foreign = {GIT_FOREIGN};
    for (size_t i = 0; i < COUNT(rules); i++) {
        const char *name = text_after(path, rules[i].folder);
        if (name && name_matches(&rules[i], name))
            return is_misplaced(&rules[i], path) ? &foreign : &rules[i];
    }
    return &foreign;
}

bool git_rule_accepts(const struct git_rule *rule, const struct buf *content)
{
    return !rule->accepts ||
           (strlen(buf_text(content)) == content->length && rule->accepts(buf_text(content)));
}

bool git_packed_refs_parse(const struct buf *text, struct git_table *refs, bool *peeled)
{
    const char *at = buf_text(text);
    *peeled = !text->length;
    if (text_after(at, PACKED_HEADER) && strchr(at, '\n')) {
        *peeled = memmem(at, strcspn(at, "\n"), " fully-peeled ", strlen(" fully-peeled "));
        at = strchr(at, '\n') + 1;
    }
    while (*at) {
        size_t length = git_object_name_length(at);
        const char *end = strchr(at, '\n');
        if (!length || !end || at[length] != ' ')
            return false;
        size_t tag = end[1] == '^' ? git_object_name_length(end + 2) + 2 : 0;
        AUTO_FREE char *name = xstrndup(at + length + 1, (size_t)(end - at) - length - 1);
        if (tag == 2 || end[tag] != '\n' || !git_ref_name_valid(name))
            return false;
        git_table_add(refs, name, xformat("%.*s%.*s", (int)length, at, (int)tag, end));
        at = end + tag + 1;
    }
    return at == buf_text(text) + text->length;
}

void git_packed_refs_write(const struct git_table *refs, bool peeled, struct buf *into)
{
    buf_format(into, PACKED_HEADER " %ssorted \n", peeled ? "peeled fully-peeled " : "");
    for (size_t i = 0; i < refs->count; i++) {
        const char *value = refs->rows[i].value;
        if (value)
            buf_format(into, "%.*s %s%s\n", (int)strcspn(value, "\n"), value, refs->rows[i].name,
                       strchrnul(value, '\n'));
    }
}
