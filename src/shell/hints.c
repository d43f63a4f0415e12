/* What a script is likely to do to protected files. This only picks how it is run: it grants nothing. */
#include "base/path.h"
#include "base/text.h"
#include "shell/classify.h"
#include "shell/judge.h"
#include "shell/names.h"
#include "shell/script_text.h"

/* Enough for `python -m pre_commit` and `npm run prepare`. */
#define PROGRAM_WORDS 3
#define WORDS_MAX 256

static const char hook_managers[] = HOOK_INSTALLERS " simple-git-hooks";
static const char launchers[] = "python python3 uv uvx poetry pdm pipx npx npm pnpm yarn bunx";
static const char package_managers[] = "npm pnpm yarn bun";
/* These run a package's `prepare` script. So does yarn with no subcommand. */
static const char preparing[] = "install i ci add update prepare";
/* With these, git takes a file for changed if its inode is another, and does not look at its content. */
static const char trusting[] = "--abort --skip --merge --index --3way read-tree";

/* The formatters of the languages that settings and hooks are written in, and the usual names of tasks that
 * run them. */
static const char formatters[] = "prettier biome dprint oxfmt treefmt taplo yamlfmt shfmt stylua nixfmt";
static const char task_runners[] = "make just task npm pnpm yarn bun deno mise nix";
static const char formatting[] = "fmt fmt:* format format:* *:format fix fix:* *:fix *-fix";

static bool has_word(const struct invocation *command, size_t first_words, const char *names)
{
    for (size_t i = 0; i < first_words && i < command->count; i++)
        if (names_have(names, path_name(command->words[i].text)))
            return true;
    return false;
}

/* In a repository that exists, that adds the hooks of the user's template. */
static bool initializes_here(const struct invocation *command)
{
    static const char *const no_folder[] = {"init", ".", "-*", NULL};
    return has_word(command, 1, "git") && has_word(command, command->subcommand + 1, "init") &&
           text_matches_any(command->words[command->count - 1].text, no_folder);
}

static bool archives_git(const struct invocation *command)
{
    static const char *const whole[] = {".", "./", "*.git", "*.git/", NULL};
    static const char *const leaving_out[] = {"--exclude*", "-x", "-xr!*", NULL};
    static const char *const creating[] = {"c*", "-c*", "-[a-zA-Z]c*", "[a-z]c*", "--create", NULL};
    bool names_it = false;
    if (!has_word(command, 1, "zip 7z rsync") && !(has_word(command, 1, "tar bsdtar") && command->count > 1 &&
                                                   text_matches_any(command->words[1].text, creating)))
        return false;
    for (size_t i = 1; i < command->count; i++) {
        if (text_matches_any(command->words[i].text, leaving_out))
            return false;
        /* rsync's last word is where it writes. */
        names_it |= text_matches_any(command->words[i].text, whole) &&
                    (i + 1 < command->count || !has_word(command, 1, "rsync"));
    }
    return names_it;
}

static bool has_match(const struct invocation *command, const char *names)
{
    for (size_t i = 1; i < command->count; i++)
        if (names_match(names, command->words[i].text))
            return true;
    return false;
}

/* Its files come from a pattern, a variable, find or xargs. */
static bool edits_unnamed_files(const struct invocation *command)
{
    static const char *const in_place[] = {"-i*", "-[0Enprsz]*i*", "--in-place*", NULL};
    bool edits = false;
    for (size_t i = 1; i < command->count && has_word(command, 1, "sed perl ruby"); i++) {
        if (edits && !word_is_literal(&command->words[i]))
            return true;
        edits |= text_matches_any(command->words[i].text, in_place);
    }
    return false;
}

static bool rewrites_tree(const struct invocation *command)
{
    return has_word(command, 1, "patch") || edits_unnamed_files(command) ||
           has_word(command, has_word(command, 1, launchers) ? PROGRAM_WORDS : 1, formatters) ||
           has_match(command, "--fix --write") ||
           (has_word(command, 1, task_runners) && has_match(command, formatting));
}

static bool writes_tree(const struct invocation *command)
{
    static const char *const extracting[] = {"x*", "-x*", "-[a-zA-Z]x*", "[a-z]x*", NULL};
    static const char *const recursive[] = {"-[aRr]*", "-[a-zA-Z][aRr]*", "--archive", "--recursive", NULL};
    bool is_tar = has_word(command, 1, "tar bsdtar");
    for (size_t i = 1; i < command->count && (is_tar || has_word(command, 1, "cp chmod chgrp chown")); i++)
        if ((!is_tar || i == 1 || command->words[i].text[0] == '-') &&
            text_matches_any(command->words[i].text, is_tar ? extracting : recursive))
            return true;
    return has_word(command, 1, "unzip rsync") || (is_tar && has_match(command, "--extract"));
}

static bool swaps_files(const struct invocation *command)
{
    return has_word(command, 1, "git") &&
           (has_word(command, command->subcommand + 1, "am apply sparse-checkout") ||
            (has_word(command, command->subcommand + 1, "stash") &&
             has_match(command, "-u* -a* -ku* -qu* --all --include-untracked")));
}

static bool clones(const struct invocation *command)
{
    return has_word(command, 1, "git") && has_word(command, command->subcommand + 1, "clone");
}

static bool checks_out(const struct invocation *command)
{
    size_t words = command->subcommand + 1;
    return has_word(command, 1, "git") &&
           (has_word(command, words, "merge pull cherry-pick rebase revert") ||
            (has_word(command, words, "switch checkout") && !has_match(command, "-b -c -qb -qc")) ||
            (has_word(command, words, "stash") && has_match(command, "pop apply")) ||
            (has_word(command, words, "reset") && has_match(command, "--hard --keep --merge")));
}

static bool installs_for_all(const struct invocation *command)
{
    if (has_match(command, "--prefix* --user-install --install-dir PREFIX=* DESTDIR=*"))
        return false;
    if (has_word(command, 1, package_managers))
        return has_word(command, PROGRAM_WORDS, "link") ||
               (has_match(command, "-g --global global") && has_match(command, preparing));
    return has_word(command, 1, "make cmake ninja meson gem apt apt-get") &&
           has_match(command, "install --install");
}

struct script_hints classification_hints(const struct classification *script)
{
    struct script_hints hints = {0};
    bool has_checked_out = false, has_made_tree = false, runs_more = false;
    for (const struct invocation *command = script->invocations; command; command = command->next) {
        hints.swaps_files |= has_checked_out && has_word(command, 1, "git");
        has_checked_out |= checks_out(command);
        hints.reuses_tree |= has_made_tree && has_word(command, 1, "git cp mv rsync tar zip");
        has_made_tree |= writes_tree(command);
        /* git looks at each file that it has checked out. */
        hints.reuses_tree |= clones(command);
        hints.archives_git |= archives_git(command);
        hints.waits |= has_word(command, 1, "sleep");
        hints.signals |= has_word(command, 1, "kill pkill killall pg_ctl");
        if (command->harmless)
            continue;
        runs_more |= !has_word(
            command, 1,
            "git cp mv rm mkdir rmdir ln touch chmod tar bsdtar zip unzip rsync cd echo printf cat");
        hints.moves_by_git |=
            has_word(command, 1, "git") && has_word(command, command->subcommand + 1, "rm mv");
        hints.removes |= has_word(command, 1, "rm rmdir unlink mv");
        hints.swaps_files |= swaps_files(command);
        hints.runs_hook_manager |=
            has_word(command, PROGRAM_WORDS, hook_managers) || initializes_here(command);
        hints.rewrites_tree |= rewrites_tree(command);
        hints.installs_packages |= has_word(command, 1, package_managers) &&
                                   (command->count == 1 || has_word(command, PROGRAM_WORDS, preparing));
        hints.installs_for_all |= installs_for_all(command);
        hints.writes_tree |= writes_tree(command);
        hints.pushes |= has_word(command, command->count, "push");
        hints.trusts_git_index |= has_word(command, 1, "git") && has_word(command, command->count, trusting);
    }
    hints.reuses_tree &= !runs_more;
    return hints;
}

void classification_list_words(const struct classification *script, struct strv *programs,
                               struct strv *operands)
{
    for (const struct invocation *command = script->invocations; command; command = command->next) {
        for (size_t i = 0; !command->harmless && i < command->count && operands->count < WORDS_MAX; i++) {
            const char *word = command->words[i].text;
            if (i == 0 || (i < PROGRAM_WORDS && has_word(command, 1, launchers)))
                strv_add(programs, path_name(word));
            strv_add(operands, word);
        }
    }
}
