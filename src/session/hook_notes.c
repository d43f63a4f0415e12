/* Notes on what the operator's global git hooks went without. */
#include "session/state.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/credentials.h"

static bool is_unseen_file(const struct session *session, const struct view *view, const char *path)
{
    struct stat status;
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++)
        if (entry->kind == VIEW_SEED && text_equal(entry->path, path))
            return false;
    enum remedy remedy = session_find_remedy(session, view, path, false);
    return (remedy == REMEDY_READ || remedy == REMEDY_UNTOLD) && stat(path, &status) == 0 &&
           S_ISREG(status.st_mode);
}

static bool may_have_committed(const struct decision *decision, const struct protection *protection)
{
    const struct strv *words = &decision->operands;
    return (decision->runs_git &&
            (strv_has(words, "commit") || strv_has(words, "merge") || strv_has(words, "am"))) ||
           (text_equal(decision->class_name, "complex") && protection_changed_git(protection));
}

/* Each such subcommand in the text has its --no-verify. */
static bool skips_hooks(const struct decision *decision)
{
    static const char *const hooked[] = {"commit", "merge", "am", "push", NULL};
    size_t runs = 0, skips = 0;
    STRV_FOREACH (word, &decision->operands) {
        runs += text_matches_any(word, hooked);
        skips += text_equal(word, "--no-verify");
    }
    return skips && skips >= runs;
}

/* No note tells which files a credential store has. */
static char *describe(const struct hook_input *input, const char *home)
{
    bool is_untold = input->is_file && credential_store(input->name, home);
    return xformat("Your git hook %s names %s%s, which commands do not get, so it may pass what it would "
                   "stop outside.%s",
                   input->hook, input->is_file ? "" : "the setting ",
                   is_untold ? "a file where credentials may be kept" : input->name,
                   is_untold        ? ""
                   : input->is_file ? " --read would show it."
                                    : " The repository's own settings do reach it.");
}

void call_explain_hooks(const struct call *call, const struct instance *instance, struct strv *notes)
{
    const struct decision *decision = &call->decision;
    const struct hook_inputs *inputs = &instance->git_sources.hook_inputs;
    if (!inputs->count || skips_hooks(decision))
        return;
    for (size_t i = 0; i < inputs->count; i++) {
        const struct hook_input *input = &inputs->items[i];
        if (!(input->is_for_push ? decision->runs_git && decision->hints.pushes
                                 : may_have_committed(decision, instance->protection)) ||
            (input->is_file && !is_unseen_file(call->session, &instance->view, input->name)))
            continue;
        AUTO_FREE char *note = describe(input, call->session->workspace.home);
        AUTO_FREE char *shown = text_visible(note);
        strv_add_once(notes, shown);
    }
}
