/* Programs that run another command, or a script. */
#include <string.h>

#include "base/buf.h"
#include "shell/judge.h"
#include "shell/names.h"

/* A wrapper's options end at its first operand, so one that is not known hides where the command starts. */
static void judge_wrapper_option(struct judge *judge, const struct simple_command *command,
                                 const struct argument *argument)
{
    const struct program *program = command->program;
    const char *const sets[] = {program->valued, program->attached, program->switches, program->outputs};
    bool known = argument->option[1] >= '0' && argument->option[1] <= '9';
    for (size_t i = 0; i < COUNT(sets); i++)
        known |= names_have(sets[i], argument->option);
    if (!known || argument->uncertain)
        found_complex(judge, "%.40s %s cannot be judged from its text", command->name, argument->option);
    judge_option(judge, command, argument);
}

static void judge_own_nature(struct judge *judge, const struct simple_command *command)
{
    if (command->program->nature == NATURE_UNKNOWN)
        found_complex(judge, "what %.40s does cannot be judged from its text", command->name);
}

/* The index of the wrapped command's name; `count` if there is none. */
static size_t skip_own_arguments(struct judge *judge, const struct simple_command *command)
{
    size_t leading = command->program->leading;
    struct scanner scanner = {command};
    for (struct argument argument; next_argument(&scanner, &argument);) {
        if (names_have(command->program->reads, argument.option))
            break;
        if (argument.option[0])
            judge_wrapper_option(judge, command, &argument);
        else if (!leading--)
            return scanner.index;
        else if (argument.value.flags & WORD_SPLITS)
            found_complex(judge, "an argument of %.40s may expand to a command", command->name);
    }
    return command->count;
}

void judge_wrapper(struct judge *judge, const struct simple_command *command)
{
    judge_own_nature(judge, command);
    size_t start = skip_own_arguments(judge, command);
    judge_command(judge, command->words + start, command->count - start);
}

void judge_env(struct judge *judge, const struct simple_command *command)
{
    struct shell_context before = judge->place;
    struct scanner scanner = {command};
    for (struct argument argument; next_argument(&scanner, &argument);) {
        const struct shell_word *value = &argument.value;
        if (argument.option[0]) {
            judge_wrapper_option(judge, command, &argument);
            if (value->text && names_have("-C --chdir", argument.option))
                change_directory(judge, value);
            else if (value->text && names_have("-S --split-string", argument.option))
                judge_script(judge, value);
        } else if (strchr(value->text, '=') && !value->head) {
            if (value->flags & WORD_SPLITS)
                found_complex(judge, "an argument of env may expand to a command");
            found_assignment(judge, value);
        } else if (strcmp(value->text, "-") != 0) {
            judge_command(judge, command->words + scanner.index, command->count - scanner.index);
            break;
        }
    }
    judge->place = before;
}

/* What xargs reads could be anything, options too. */
void judge_xargs(struct judge *judge, const struct simple_command *command)
{
    const char *marker = NULL;
    struct scanner scanner = {command};
    struct argument argument;
    bool more;
    while ((more = next_argument(&scanner, &argument)) && argument.option[0]) {
        judge_wrapper_option(judge, command, &argument);
        if (argument.value.text && !word_is_literal(&argument.value) &&
            names_have("-I -i --replace", argument.option))
            found_complex(judge, "what xargs replaces is not literal");
        if (names_have("-I -i --replace", argument.option))
            marker = argument.value.text ? argument.value.text : "{}";
    }
    if (!more)
        return;
    /* A later -L or -n cancels -I, so the input may be appended in either case. */
    size_t count = command->count - scanner.index;
    bool appends = !marker;
    for (size_t i = 1; i < scanner.index; i++)
        appends |= names_match("-L* -l* --max-lines* -n* --max-args*", command->words[i].text);
    struct shell_word *words = arena_alloc(&judge->result->arena, (count + 1) * sizeof *words);
    memcpy(words, command->words + scanner.index, count * sizeof *words);
    words[count] = (struct shell_word){.text = "$input", .flags = WORD_SPLITS, .expansions = 1, .head = 6};
    if (marker && marker[0])
        judge_template(judge, words, count + appends, marker, 0);
    else
        judge_command(judge, words, count + 1);
}

/* The script has variables and a directory of its own. */
static void judge_in_new_shell(struct judge *judge, const struct shell_word *script)
{
    struct shell_context before = judge->place;
    judge_script(judge, script);
    judge->place = before;
}

/* To a plain sh, [[ a > b ]] and ((a > b)) write the file b. */
static bool needs_bash(const char *script)
{
    return strchr(script, '>') && (strstr(script, "[[") || strstr(script, "(("));
}

void judge_shell(struct judge *judge, const struct simple_command *command)
{
    judge_own_nature(judge, command);
    bool inline_script = false;
    struct scanner scanner = {command};
    for (struct argument argument; next_argument(&scanner, &argument);) {
        if (argument.option[0]) {
            judge_wrapper_option(judge, command, &argument);
            inline_script |= strcmp(argument.option, "-c") == 0;
        } else if (argument.value.text[0] == '+') {
            scanner.index += names_have("+o +O", argument.value.text);
        } else if (inline_script) {
            if (strcmp(command->name, "bash") != 0 && needs_bash(argument.value.text))
                found_complex(judge, "%.40s may take a comparison for a redirection", command->name);
            judge_in_new_shell(judge, &argument.value);
            for (size_t i = scanner.index + 1; i < command->count; i++)
                found_read(judge, &command->words[i]);
            return;
        } else {
            found_read(judge, &argument.value);
            break;
        }
    }
    found_complex(judge, "%.40s runs a script from a file or from its input", command->name);
    if (judge->input)
        judge_in_new_shell(judge, judge->input);
}

/* eval and watch join their operands into a script. It is read for the sake of rules and git. */
void judge_eval(struct judge *judge, const struct simple_command *command)
{
    judge_own_nature(judge, command);
    AUTO_BUF struct buf text = {0};
    for (size_t i = skip_own_arguments(judge, command); i < command->count; i++)
        buf_format(&text, "%s ", command->words[i].text);
    /* The added spaces can push a script of the largest size over the limit. */
    buf_truncate(&text, SHELL_SIZE_MAX);
    judge_script(judge, &(struct shell_word){.text = buf_text(&text)});
    judge->place.certain = false;
}

void judge_trap(struct judge *judge, const struct simple_command *command)
{
    size_t start = skip_own_arguments(judge, command);
    if (start + 1 >= command->count || strcmp(command->words[start].text, "-") == 0)
        return;
    /* The script runs later, in a directory that is not known now. */
    struct shell_context before = judge->place;
    judge->place.certain = false;
    judge_script(judge, &command->words[start]);
    judge->place = before;
}
