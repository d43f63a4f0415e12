/* Builtins that change the shell's own state. */
#include <string.h>

#include "shell/judge.h"
#include "shell/names.h"

void judge_cd(struct judge *judge, const struct simple_command *command)
{
    struct shell_word home = {.text = judge->surroundings->home};
    const struct shell_word *target = strcmp(command->name, "cd") == 0 && home.text ? &home : NULL;
    for (size_t i = 1; i < command->count; i++)
        if (!names_have("-L -P -e --", command->words[i].text))
            target = strchr("+-", command->words[i].text[0]) ? NULL : &command->words[i];
    change_directory(judge, target);
}

void judge_declare(struct judge *judge, const struct simple_command *command)
{
    struct scanner scanner = {command};
    for (struct argument argument; next_argument(&scanner, &argument);) {
        if (argument.option[0])
            judge_option(judge, command, &argument);
        else if (strchr(argument.value.text, '='))
            found_assignment(judge, &argument.value);
        else
            found_variable(judge, argument.value.text, NULL);
    }
}

/* read, unset and their like: the operands are variables that get an unknown value. */
void judge_read(struct judge *judge, const struct simple_command *command)
{
    struct scanner scanner = {command};
    for (struct argument argument; next_argument(&scanner, &argument);) {
        judge_option(judge, command, &argument);
        if (argument.value.text && (!argument.option[0] || strcmp(argument.option, "-a") == 0)) {
            check_subscript(judge, &argument.value);
            found_variable(judge, argument.value.text, NULL);
        }
    }
}

void judge_printf(struct judge *judge, const struct simple_command *command)
{
    struct scanner scanner = {command};
    struct argument argument;
    if (next_argument(&scanner, &argument) && strcmp(argument.option, "-v") == 0 && argument.value.text) {
        for (size_t i = 1; i < command->count; i++)
            check_subscript(judge, &command->words[i]);
        found_variable(judge, argument.value.text, NULL);
    }
}

void judge_test(struct judge *judge, const struct simple_command *command)
{
    for (size_t i = 1; i < command->count; i++) {
        check_subscript(judge, &command->words[i]);
        if (names_have("-e -f -d -r -s -x -L -h", command->words[i - 1].text))
            found_read(judge, &command->words[i]);
    }
}
