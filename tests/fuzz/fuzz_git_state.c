/* The small formats: the input as each kind of file in a git folder, as a journal, and as a glob. */
#include <assert.h>
#include <string.h>

#include "fuzz.h"
#include "git/rules.h"
#include "protect/match.h"
#include "protect/names.h"
#include "workspace/cleanup.h"

static void check_packed_refs(const struct buf *text)
{
    AUTO_GIT_TABLE struct git_table refs = {0}, again = {0};
    AUTO_BUF struct buf written = {0};
    AUTO_STRV struct strv differences = {0};
    bool peeled, still_peeled;
    if (!git_packed_refs_parse(text, &refs, &peeled))
        return;
    git_table_sort(&refs, false);
    git_packed_refs_write(&refs, peeled, &written);
    assert(git_packed_refs_parse(&written, &again, &still_peeled) && peeled == still_peeled);
    git_table_compare(&refs, &again, &differences);
    assert(!differences.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const files[] = {
        "HEAD",
        "BISECT_START",
        "BISECT_NAMES",
        "reftable/tables.list",
        "rebase-merge/strategy",
        "rebase-apply/apply-opt",
        "sequencer/opts",
    };
    AUTO_BUF struct buf text = {0};
    AUTO_CLEANUP struct cleanup cleanup = {0};
    buf_add(&text, data, size);
    check_packed_refs(&text);
    for (size_t i = 0; i < COUNT(files); i++)
        git_rule_accepts(git_rule_find(files[i]), &text);
    git_rule_find(buf_text(&text));
    cleanup_decode((const char *)data, size, &cleanup);
    protected_name_match(buf_text(&text));
    protect_glob_matches(buf_text(&text), "a/b/a/b/c.txt");
    git_rule_find("sequencer/todo")->cleans(&text, "");
    assert(!strstr(buf_text(&text), "\nexec") && !strstr(buf_text(&text), "\nx"));
    return 0;
}
