/* Options and operands, as GNU programs read them: in any order, clustered, and abbreviated. */
#include <stdio.h>
#include <string.h>

#include "shell/judge.h"
#include "shell/names.h"

bool word_is_literal(const struct shell_word *word)
{
    return !word->expansions && !(word->flags & (WORD_GLOB | WORD_BRACES));
}

/* A pattern such as *.c could match a file named -o.c, but is not counted as an option. If that is wrong, the
 * read-only mount still stops the write. */
bool word_may_be_option(const struct shell_word *word)
{
    if (word_is_literal(word) || (word->flags & WORD_OPERAND))
        return false;
    if (word->head || (word->flags & WORD_SPLITS))
        return true;
    if (word->text[0] == '{')
        return strchr(word->text, '-') || word->expansions;
    /* In --name="$value" the name is known. */
    return word->text[0] == '-' &&
           !(word->text[1] == '-' && word->text[strcspn(word->text, "=$`*?[{")] == '=');
}

struct shell_word word_rest(const struct shell_word *word, size_t skip)
{
    struct shell_word rest = *word;
    rest.text += skip;
    rest.head = rest.expansions && (rest.text[0] == '$' || rest.text[0] == '`') ? strlen(rest.text) : 0;
    return rest;
}

bool option_in(const struct argument *argument, const char *options)
{
    return argument->option[1] == '-' ? names_complete(options, argument->option)
                                      : names_have(options, argument->option);
}

static void take_value(struct scanner *scanner, struct argument *argument)
{
    if (scanner->index + 1 >= scanner->command->count)
        return;
    argument->value = scanner->command->words[++scanner->index];
    argument->uncertain |= (argument->value.flags & (WORD_SPLITS | WORD_OPERAND)) == WORD_SPLITS;
}

static bool takes_value(const struct program *program, const struct argument *argument)
{
    return names_have(program->valued, argument->option) || names_have(program->outputs, argument->option);
}

static void read_short(struct scanner *scanner, struct argument *argument)
{
    const struct program *program = scanner->command->program;
    const struct shell_word *word = &scanner->command->words[scanner->index];
    argument->option[0] = '-';
    argument->option[1] = *scanner->cluster++;
    bool valued = takes_value(program, argument);
    if (*scanner->cluster && (valued || names_have(program->attached, argument->option))) {
        argument->value = word_rest(word, (size_t)(scanner->cluster - word->text));
        argument->uncertain = word->flags & WORD_SPLITS;
        scanner->cluster = NULL;
    } else if (valued) {
        take_value(scanner, argument);
    } else {
        argument->uncertain = word_may_be_option(word);
    }
}

static void read_long(struct scanner *scanner, struct argument *argument)
{
    const struct shell_word *word = &scanner->command->words[scanner->index];
    size_t length = strcspn(word->text, "=");
    memcpy(argument->option, word->text,
           length < sizeof argument->option ? length : sizeof argument->option - 1);
    argument->uncertain = word_may_be_option(word);
    if (word->text[length])
        argument->value = word_rest(word, length + 1);
    else if (takes_value(scanner->command->program, argument))
        take_value(scanner, argument);
}

bool next_argument(struct scanner *scanner, struct argument *argument)
{
    *argument = (struct argument){0};
    while (!scanner->cluster || !*scanner->cluster) {
        if (scanner->index + 1 >= scanner->command->count)
            return false;
        const struct shell_word *word = &scanner->command->words[++scanner->index];
        if (scanner->options_ended || word->text[0] != '-' || !word->text[1]) {
            argument->value = *word;
            argument->uncertain = !scanner->options_ended && word_may_be_option(word);
            return true;
        }
        if (word->text[1] != '-') {
            scanner->cluster = word->text + 1;
        } else if (word->text[2]) {
            read_long(scanner, argument);
            return true;
        } else {
            scanner->options_ended = true;
        }
    }
    read_short(scanner, argument);
    return true;
}
