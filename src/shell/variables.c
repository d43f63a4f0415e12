/* The little that is known about variables: enough to see that "$file" in a loop over *.c is no option, and
 * that "$(mktemp)" is in /tmp. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "shell/judge.h"
#include "shell/names.h"

/* These change which program a name runs, or make a program in the table run or write something else. */
static const char steering[] =
    "PATH HOME ENV SHELL SHELLOPTS BASHOPTS BASH_* EXECIGNORE PS4 PROMPT_COMMAND CDPATH PWD TMPDIR HISTFILE "
    "POSIXLY_CORRECT LD_* GCONV_PATH LOCPATH MALLOC_TRACE XDG_* GIT_* *PAGER *EDITOR VISUAL LESS* MORE MAN* "
    "*_OPTIONS *_OPTS *_OPT *_CONFIG_PATH AWKPATH AWKLIBPATH GAWK_* GZIP BZIP BZIP2 XZ_DEFAULTS UNZIP* "
    "ZIPINFO* TAPE PERL* PYTHON* RUBY* NODE_PATH npm_config_*";
static const char harmless_settings[] = "PAGER=cat GIT_PAGER=cat MANPAGER=cat PAGER= GIT_PAGER= "
                                        "GIT_OPTIONAL_LOCKS=0 GIT_TERMINAL_PROMPT=0";

static struct variable *variable_find(struct judge *judge, const char *name, size_t length)
{
    for (size_t i = 0; i < judge->variable_count; i++)
        if (judge->variables[i].length == length && memcmp(judge->variables[i].name, name, length) == 0)
            return &judge->variables[i];
    return NULL;
}

static struct shell_word replace_head(struct judge *judge, struct shell_word word, size_t length,
                                      const char *value)
{
    AUTO_FREE char *text = xformat("%s%s", value, word.text + length);
    word.text = arena_text(&judge->result->arena, text, strlen(text));
    word.head = 0;
    if (!word.expansions)
        word.flags &= ~(unsigned)WORD_SPLITS;
    return word;
}

static struct shell_word resolve_head(struct judge *judge, struct shell_word word)
{
    char head[64];
    if (word.head >= sizeof head)
        return word;
    *(char *)mempcpy(head, word.text, word.head) = '\0';
    const char *home = judge->surroundings->home;
    if ((home && names_have("$HOME ${HOME}", head)) || names_have("$PWD ${PWD} $(pwd) `pwd`", head)) {
        word.expansions--;
        return replace_head(judge, word, word.head, strstr(head, "HOME") ? home : ".");
    }
    bool alone = word.expansions == 1, braced = head[1] == '{';
    const struct variable *variable = variable_find(judge, head + 1 + braced, word.head - 1 - 2 * braced);
    if (alone && (names_have("$(mktemp) `mktemp`", head) || strcmp(head, "$(mktemp -d)") == 0))
        word.flags |= WORD_OPERAND | WORD_SCRATCH;
    else if (variable && (!(word.flags & WORD_SPLITS) || (alone && !variable->has_blanks)))
        word.flags |= variable->flags & (alone ? ~0U : WORD_OPERAND);
    return word;
}

struct shell_word word_resolve(struct judge *judge, const struct shell_word *word)
{
    if (word->head)
        return resolve_head(judge, *word);
    struct shell_word resolved = *word;
    if (!(word->flags & WORD_TILDE))
        return resolved;
    if (judge->surroundings->home && (!word->text[1] || word->text[1] == '/'))
        return replace_head(judge, resolved, 1, judge->surroundings->home);
    resolved.expansions++;
    return resolved;
}

void check_subscript(struct judge *judge, const struct shell_word *word)
{
    const char *subscript = strchr(word->text, '[');
    if (subscript && (strstr(subscript, "$(") || strchr(subscript, '`')) && !word->inner)
        found_complex(judge, "a subscript may run a command");
}

static void remember_value(struct judge *judge, const char *name, size_t length,
                           const struct shell_word *value)
{
    struct variable *variable = variable_find(judge, name, length);
    if (!variable && judge->variable_count < VARIABLES_MAX) {
        variable = &judge->variables[judge->variable_count++];
        *variable = (struct variable){name, length, WORD_OPERAND | WORD_SCRATCH, false};
    }
    if (!variable)
        return;
    bool operand = value && value->text[0] && value->text[0] != '-' && !word_may_be_option(value);
    variable->flags &= operand ? WORD_OPERAND | (value->flags & WORD_SCRATCH) : 0;
    variable->has_blanks |= !value || (!(value->flags & WORD_SCRATCH) && strpbrk(value->text, " \t\n$`"));
}

void found_variable(struct judge *judge, const char *name, const struct shell_word *value)
{
    size_t length = strcspn(name, "=+[");
    AUTO_FREE char *bare = xstrndup(name, length);
    if (strpbrk(bare, "$`"))
        found_complex(judge, "it sets a variable whose name is not known");
    else if (names_match(steering, bare) && !names_have(harmless_settings, name))
        found_complex(judge, "it sets %.60s, which changes what commands do", bare);
    if (value)
        check_subscript(judge, value);
    remember_value(judge, name, length, value);
}

/* The length of the $name, ${...} or $(...) that the text starts with; all of it if that is not plain. */
static size_t head_length(const char *text)
{
    if (text[0] != '$' || !text[1])
        return strlen(text);
    if (text[1] != '{' && text[1] != '(')
        return 2 + strcspn(text + 2, "/.-$ ");
    const char *close = strchr(text, text[1] == '{' ? '}' : ')');
    return close ? (size_t)(close - text) + 1 : strlen(text);
}

void found_assignment(struct judge *judge, const struct shell_word *word)
{
    const char *equals = strchr(word->text, '=');
    struct shell_word value = word_rest(word, equals ? (size_t)(equals - word->text) + 1 : 0);
    value.flags &= ~(unsigned)(WORD_SPLITS | WORD_TILDE);
    value.head = value.head ? head_length(value.text) : 0;
    value = word_resolve(judge, &value);
    check_subscript(judge, word);
    found_variable(judge, word->text, value.text[0] == '(' ? NULL : &value);
}
