#include "git/appearance.h"

#include <string.h>

#include "base/alloc.h"

#include "base/text.h"
#include "git/rules.h"

/* git prints no shorter abbreviation, and tickets have shorter numbers. */
#define ABBREVIATION_LEAST 7
#define NUMBER_DIGITS_MOST 20

static void add_lines(struct buf *into, const struct strv *lines)
{
    STRV_FOREACH (line, lines)
        buf_format(into, "%s\n", line);
}

int git_find_missing(const struct git_store *store, const struct strv *names, struct strv *missing,
                     struct error *error)
{
    AUTO_BUF struct buf question = {0}, answer = {0};
    AUTO_STRV struct strv lines = {0};
    add_lines(&question, names);
    int r = names->count
                ? git_ask(store, GIT_ARGUMENTS("cat-file", "--batch-check"), &question, &answer, error)
                : 0;
    strv_split(&lines, buf_text(&answer), '\n');
    STRV_FOREACH (line, &lines)
        if (text_ends_with(line, " missing"))
            strv_add_owned(missing, xstrndup(line, strcspn(line, " ")));
    return r;
}

char *git_ref_object_lookalike(const char *ref, const char *value)
{
    /* Where git looks for a short name. */
    static const char *const places[][2] = {{"refs/", ""},
                                            {"refs/tags/", ""},
                                            {"refs/heads/", ""},
                                            {"refs/remotes/", ""},
                                            {"refs/remotes/", "/HEAD"}};
    for (size_t i = 0; i < COUNT(places); i++) {
        const char *name = text_after(ref, places[i][0]);
        size_t length = name ? strspn(name, "0123456789abcdefABCDEF") : 0;
        if (length >= ABBREVIATION_LEAST && text_equal(name + length, places[i][1]) &&
            strncasecmp(name, value, length) != 0)
            return xstrndup(name, length);
    }
    return NULL;
}

bool git_lookalike_may_be_number(const char *lookalike)
{
    return strlen(lookalike) <= NUMBER_DIGITS_MOST && !lookalike[strspn(lookalike, "0123456789")];
}

int git_list_reftable(const struct git_store *store, struct git_table *refs, struct error *error)
{
    /* Asking for the type makes git look the object up. */
    static const char format[] = "--format=%(refname) %(if)%(objecttype)%(then)%(end)"
                                 "%(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)";
    AUTO_BUF struct buf answer = {0}, head = {0};
    AUTO_STRV struct strv lines = {0};
    int r =
        git_ask(store, GIT_ARGUMENTS("for-each-ref", "--include-root-refs", format), NULL, &answer, error);
    strv_split(&lines, buf_text(&answer), '\n');
    STRV_FOREACH (line, &lines) {
        const char *space = strchr(line, ' ');
        AUTO_FREE char *name = space ? xstrndup(line, (size_t)(space - line)) : NULL;
        if (name)
            git_table_add(refs, name, xformat("%s\n", space + 1));
    }
    git_table_sort(refs, false);
    /* A branch without commits is not listed, and so neither is a HEAD that names one. */
    if (r == 0 && !git_table_find(refs, "HEAD") &&
        (r = git_ask(store, GIT_ARGUMENTS("symbolic-ref", "HEAD"), NULL, &head, error)) == 0) {
        git_table_add(refs, "HEAD", xformat("ref: %s", buf_text(&head)));
        git_table_sort(refs, false);
    }
    return r;
}

static void read_names(const char *text, struct git_table *names)
{
    AUTO_STRV struct strv lines = {0};
    strv_split(&lines, text, '\n');
    STRV_FOREACH (line, &lines)
        if (git_object_name_length(line) == strlen(line))
            git_table_add(names, line, NULL);
    git_table_sort(names, false);
}

/* From the answer of `cat-file --batch`: each commit, with its parents between spaces. */
static void read_commits(const struct buf *answer, struct git_table *commits, struct strv *all_parents)
{
    for (size_t at = 0; at < answer->length;) {
        const char *header = answer->data + at, *end = strchrnul(header, '\n');
        const char *size = memrchr(header, ' ', (size_t)(end - header));
        size_t length = size ? strtoul(size, NULL, 10) : 0, name = git_object_name_length(header);
        at = (size_t)(end - answer->data) + 1;
        if (!length || at >= answer->length || length > answer->length - at)
            continue;
        at += length + 1;
        if (!text_after(header + name, " commit "))
            continue;
        AUTO_STRV struct strv parents = {0};
        AUTO_FREE char *commit = xstrndup(header, name);
        for (const char *line = strchrnul(end + 1, '\n'), *parent; (parent = text_after(line, "\nparent "));
             line = strchrnul(parent, '\n'))
            strv_add_owned(&parents, xstrndup(parent, git_object_name_length(parent)));
        strv_add_all(all_parents, &parents);
        git_table_add(commits, commit, strv_join(&parents, " "));
    }
    git_table_sort(commits, false);
}

static bool lacks_a_parent(const char *parents, const struct strv *missing)
{
    STRV_FOREACH (name, missing)
        if (strstr(parents, name))
            return true;
    return false;
}

static bool has_a_parent(const char *parents, const struct strv *missing)
{
    AUTO_STRV struct strv names = {0};
    strv_split(&names, parents, ' ');
    STRV_FOREACH (name, &names)
        if (!strv_has(missing, name))
            return true;
    return false;
}

int git_shallow_merge(const struct git_store *store, const char *before, const char *after,
                      struct buf *merged, bool *hides, struct error *error)
{
    AUTO_GIT_TABLE struct git_table old = {0}, new = {0}, commits = {0}, listed = {0};
    AUTO_STRV struct strv differing = {0}, parents = {0}, missing = {0};
    AUTO_BUF struct buf question = {0}, answer = {0};
    read_names(before, &old);
    read_names(after, &new);
    git_table_compare(&old, &new, &differing);
    add_lines(&question, &differing);
    int r = git_ask(store, GIT_ARGUMENTS("cat-file", "--batch"), &question, &answer, error);
    read_commits(&answer, &commits, &parents);
    if (r < 0 || (r = git_find_missing(store, &parents, &missing, error)) < 0)
        return r;
    for (size_t i = 0; i < new.count; i++)
        if (git_table_find(&old, new.rows[i].name))
            git_table_add(&listed, new.rows[i].name, NULL);
    for (size_t i = 0; i < commits.count; i++) {
        const struct git_row *commit = &commits.rows[i];
        if (commit->value[0] ? lacks_a_parent(commit->value, &missing)
                             : git_table_find(&new, commit->name) != NULL) {
            git_table_add(&listed, commit->name, NULL);
            *hides |= !git_table_find(&old, commit->name) && has_a_parent(commit->value, &missing);
        }
    }
    git_table_sort(&listed, false);
    for (size_t i = 0; i < listed.count; i++)
        buf_format(merged, "%s\n", listed.rows[i].name);
    return 0;
}
