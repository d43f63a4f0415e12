#include "tools/terminal/exports.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "workspace/environment.h"

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define BLANKS " \t"

static const char *const setters[] = {"export", "unset", "declare", "typeset", "deactivate", NULL};
static const char *const readers[] = {"source", ".", "eval", "set", NULL};
static const char *const openers[] = {"if", "then", "else",    "elif", "do", "while",
                                      "{",  "!",    "builtin", "*()",  NULL};
static const char *const closers[] = {"fi", "done", "esac", "}", NULL};

/* The end of the command that starts here. */
static const char *skip_command(const char *at)
{
    unsigned depth = 0;
    for (char quote = 0; *at && (quote || depth || !strchr(";&|\n", *at)); at++) {
        if ((*at == '\\' && quote != '\'' && at[1]) || (!quote && *at == '>' && at[1] == '&'))
            at++;
        else if (quote)
            quote = (char)(*at == quote ? 0 : quote);
        else if (strchr("'\"`", *at))
            quote = *at;
        else if (*at == '(' || (*at == ')' && depth))
            depth += *at == '(' ? 1 : -1U;
    }
    return at;
}

/* Whether the command is nothing but an assignment, to a variable that may be exported. */
static bool assigns(const char *command, const char *end, const struct strv *exported, bool any)
{
    size_t length = strspn(command, NAME_LETTERS);
    AUTO_FREE char *name = xstrndup(command, length), *whole = xstrndup(command, (size_t)(end - command));
    const char *blank = strpbrk(whole, BLANKS);
    bool is_alone = !blank || !blank[strspn(blank, BLANKS)] || strpbrk(whole, "'\"(`");
    return length && command[length + (command[length] == '+')] == '=' && is_alone &&
           (any || text_ends_with(name, "PATH") || environment_get(exported, name));
}

struct exports exports_find(const char *script, const struct strv *exported)
{
    struct exports found = {0};
    for (const char *at = script; *(at += strspn(at, BLANKS ";&|\n"));) {
        AUTO_FREE char *word = xstrndup(at, strcspn(at, BLANKS ";&|\n"));
        if (word[0] == '#' || text_matches_any(word, openers)) {
            at += word[0] == '#' ? strcspn(at, "\n") : strlen(word);
            continue;
        }
        const char *end = skip_command(at);
        bool sets = text_matches_any(word, setters) || assigns(at, end, exported, found.any);
        bool reads =
            text_matches_any(word, readers) && (!text_equal(word, "set") || text_after(at, "set -a"));
        found.outright |= sets;
        found.any |= sets || reads;
        found.last = sets || reads || (found.any && text_matches_any(word, closers));
        at = end;
    }
    return found;
}
