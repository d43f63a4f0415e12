/* git: its own options, then a table of subcommands. One that is not known may be an alias for anything. */
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "shell/judge.h"
#include "shell/names.h"

#define REMOTE (NEED_GIT | NEED_NETWORK)

/* Settings for -c that name no program and no file. */
static const char harmless_settings[] =
    "color.* column.* advice.* user.* log.date=* log.decorate=* core.quotepath=* core.quotePath=* "
    "core.abbrev=* core.pager=cat core.pager= diff.renames=* diff.algorithm=* diff.noprefix=* "
    "safe.directory=* init.defaultBranch=* commit.gpgsign=false";

static program_judge judge_config, judge_worktree, judge_removal;

/* clang-format off */
static const struct program subcommands[] = {
    {"status rev-parse ls-files ls-tree describe merge-base name-rev for-each-ref show-ref show-branch "
     "count-objects check-ignore check-attr check-ref-format check-mailmap cherry var version verify-pack "
     "patch-id", NATURE_READS},
    {"log show diff shortlog whatchanged rev-list range-diff diff-tree diff-files diff-index blame annotate",
     NATURE_READS, .valued = "-n -S -G -L --grep --author --since --until", .outputs = "--output",
     .runs = "--ext-diff"},
    {"cat-file", NATURE_READS, .runs = "--filters"},
    {"grep", NATURE_READS, .valued = "-e -f -A -B -C -m", .runs = "-O --open-files-in-pager", .patterns = "-e -f",
     .leading = 1},
    {"fsck", NATURE_READS, .writes = "--lost-found", .needs = NEED_GIT},
    {"hash-object", NATURE_READS, .valued = "-t", .writes = "-w", .needs = NEED_GIT},
    {"branch", NATURE_CHANGES, .valued = "--sort --format", .filters = true, .needs = NEED_GIT,
     .reads = "-l --list --contains --no-contains --merged --no-merged --points-at",
     .writes = "-d -D -m -M -c -C -f -u -t --delete --move --copy --force --set-upstream-to --unset-upstream "
               "--edit-description --track"},
    {"tag", NATURE_CHANGES, .valued = "-m -F -u --sort --format", .filters = true, .needs = NEED_GIT,
     .reads = "-l -n --list --contains --no-contains --merged --no-merged --points-at",
     .writes = "-d -a -s -f -m -F -u --delete --annotate --sign --force"},
    {"config", NATURE_CHANGES, .valued = "-f --file --blob --type --default", .needs = NEED_GIT,
     .reads = "-l --list --get --get-all --get-regexp --get-urlmatch --get-color --get-colorbool",
     .writes = "-e --edit --add --unset --unset-all --replace-all --rename-section --remove-section",
     .verbs = "get list", .judge = judge_config},
    {"symbolic-ref", NATURE_CHANGES, .valued = "-m", .writes = "-d --delete", .needs = NEED_GIT,
     .judge = judge_config},
    {"stash", NATURE_CHANGES, .valued = "-m --message", .outputs = "--output", .verbs = "list show", .needs = NEED_GIT},
    {"remote", NATURE_CHANGES, .verbs = "- get-url", .needs = REMOTE},
    {"reflog", NATURE_CHANGES, .valued = "-n", .outputs = "--output", .verbs = "- show exists HEAD", .needs = NEED_GIT},
    {"worktree", NATURE_CHANGES, .valued = "-b -B --reason", .verbs = "list", .needs = NEED_GIT,
     .judge = judge_worktree},
    {"sparse-checkout", NATURE_CHANGES, .verbs = "list", .needs = NEED_GIT},
    {"notes", NATURE_CHANGES, .valued = "--ref", .verbs = "- list show", .needs = NEED_GIT},
    {"submodule", NATURE_UNKNOWN, .verbs = "- status summary", .needs = NEED_GIT, .judge = judge_removal},
    {"rm", NATURE_CHANGES, .needs = NEED_GIT, .judge = judge_removal},
    {"clean", NATURE_CHANGES, .valued = "-e --exclude", .reads = "-n --dry-run", .runs = "--no-dry-run"},
    {"archive format-patch merge-file", NATURE_CHANGES, .runs = "--remote --exec"},
    {"rebase", NATURE_CHANGES, .runs = "-x --exec", .needs = NEED_GIT},
    {"add am apply checkout checkout-index cherry-pick commit commit-tree gc init merge mktag mktree mv "
     "pack-refs prune read-tree repack replace rerere reset restore revert stage switch update-index "
     "update-ref write-tree", NATURE_CHANGES, .valued = "-m --message", .needs = NEED_GIT},
    {"clone fetch pull push", NATURE_CHANGES, .runs = "--upload-pack --receive-pack --exec", .needs = REMOTE},
    {"ls-remote help difftool verify-commit verify-tag", NATURE_UNKNOWN},
};
static const struct program unknown_subcommand = {.needs = NEED_GIT};
/* clang-format on */

/* With one name and no value, `git config` and `git symbolic-ref` read. */
static void judge_config(struct judge *judge, const struct simple_command *command)
{
    size_t operands = 0;
    bool plain = true;
    struct scanner scanner = {command};
    for (struct argument argument; next_argument(&scanner, &argument);) {
        operands += !argument.option[0];
        plain &= !argument.uncertain && !option_in(&argument, command->program->writes) &&
                 (argument.option[0] ||
                  (word_is_literal(&argument.value) && strcmp(argument.value.text, "edit") != 0));
    }
    if (operands != 1 || !plain)
        judge_by_table(judge, command);
}

/* git finds a worktree by its path, or by the end of that. Without a word, any may be meant. */
static void found_removed_tree(struct judge *judge, const struct shell_word *word)
{
    AUTO_FREE char *clean = path_clean("/", word && word_is_literal(word) ? word->text : "");
    if (judge->result->removed_trees.count < SHELL_PATHS_MAX)
        strv_add_once(&judge->result->removed_trees, clean[1] ? clean : "");
}

/* For `git rm` and `git submodule`, whose operands may be submodules. */
static void judge_removal(struct judge *judge, const struct simple_command *command)
{
    bool removes = strcmp(command->words[0].text, "rm") == 0;
    struct scanner scanner = {command};
    judge_by_table(judge, command);
    for (struct argument argument; next_argument(&scanner, &argument);) {
        if (removes && (!argument.option[0] || strcmp(argument.option, "--all") == 0))
            found_removed_tree(judge, argument.option[0] ? NULL : &argument.value);
        removes |= !argument.option[0] && strcmp(argument.value.text, "deinit") == 0;
    }
}

static void judge_worktree(struct judge *judge, const struct simple_command *command)
{
    const char *verb = NULL;
    struct scanner scanner = {command};
    judge_by_table(judge, command);
    for (struct argument argument; next_argument(&scanner, &argument);) {
        if (argument.option[0])
            continue;
        if (!verb) {
            verb = argument.value.text;
            continue;
        }
        if (strcmp(verb, "add") == 0)
            found_write(judge, &argument.value, command->name);
        else if (strcmp(verb, "remove") == 0)
            found_removed_tree(judge, &argument.value);
        break;
    }
}

static void judge_subcommand(struct judge *judge, const struct shell_word *words, size_t count)
{
    AUTO_FREE char *name = xformat("git %.30s", words[0].text);
    const struct program *program = table_lookup(subcommands, COUNT(subcommands), words[0].text);
    struct simple_command command = {words, count, name, program ? program : &unknown_subcommand};
    (command.program->judge ? command.program->judge : judge_by_table)(judge, &command);
}

void judge_git(struct judge *judge, const struct simple_command *command)
{
    struct shell_context before = judge->place;
    judge->result->runs_git = true;
    struct scanner scanner = {command};
    for (struct argument argument; next_argument(&scanner, &argument);) {
        const struct shell_word *value = argument.value.text ? &argument.value : NULL;
        if (!argument.option[0]) {
            judge->current->subcommand = scanner.index;
            judge_subcommand(judge, command->words + scanner.index, command->count - scanner.index);
            break;
        }
        bool known =
            names_have(command->program->switches, argument.option) ||
            names_have("-C --git-dir --work-tree --namespace", argument.option) ||
            (strcmp(argument.option, "-c") == 0 && value && names_match(harmless_settings, value->text));
        if (!known || argument.uncertain)
            found_complex(judge, "git %s may make git run any program", argument.option);
        if (strcmp(argument.option, "-C") == 0)
            change_directory(judge, value);
    }
    judge->place = before;
}
