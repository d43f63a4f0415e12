/* Utilities whose arguments the table cannot describe. */
#include <string.h>

#include "base/text.h"
#include "shell/judge.h"
#include "shell/names.h"

/* rm, chmod and chown. */
void judge_recursive(struct judge *judge, const struct simple_command *command)
{
    judge_by_table(judge, command);
    bool recursive = false;
    struct scanner scanner = {command};
    struct argument argument;
    while (next_argument(&scanner, &argument))
        recursive |= option_in(&argument, "-r -R --recursive");
    for (scanner = (struct scanner){command}; recursive && next_argument(&scanner, &argument);)
        if (!argument.option[0])
            check_wipe(judge, &argument.value, command->name);
}

void judge_dd(struct judge *judge, const struct simple_command *command)
{
    for (size_t i = 1; i < command->count; i++) {
        const struct shell_word *word = &command->words[i];
        bool output = text_after(word->text, "of="), input = text_after(word->text, "if=");
        struct shell_word file = word_rest(word, output || input ? 3 : 0);
        if (output)
            found_write(judge, &file, "dd");
        else if (input && is_raw_device(judge, &file))
            found_dangerous(judge, "dd reads the raw device %.80s", file.text);
        else if (input)
            found_read(judge, &file);
        if ((word->flags & WORD_SPLITS) ||
            (!word_is_literal(word) && word->text[strcspn(word->text, "=$`{*")] != '='))
            found_complex(judge, "an argument of dd may expand to an output file");
    }
}

/* Making a file system in an image file is ordinary work. */
void judge_disk_tool(struct judge *judge, const struct simple_command *command)
{
    for (size_t i = 1; i < command->count; i++)
        if (text_after(command->words[i].text, "/dev/") && strcmp(command->words[i].text, "/dev/null") != 0)
            found_dangerous(judge, "%.40s works on the raw device %.80s", command->name,
                            command->words[i].text);
    judge_by_table(judge, command);
}

/* In "tar tzf a.tgz", the first argument is options without their dash. */
void judge_tar(struct judge *judge, const struct simple_command *command)
{
    struct shell_word *words = arena_alloc(&judge->result->arena, command->count * sizeof *words);
    memcpy(words, command->words, command->count * sizeof *words);
    if (command->count > 1 && words[1].text[0] != '-' && word_is_literal(&words[1])) {
        size_t length = strlen(words[1].text);
        char *options = arena_alloc(&judge->result->arena, length + 2), *end = options;
        *end++ = '-';
        /* Without the letters that take a value, which would take the rest of the cluster. */
        for (const char *letter = words[1].text; *letter; letter++)
            if (!strchr("fCTXb", *letter))
                *end++ = *letter;
        words[1].text = options;
    }
    for (size_t i = 1; i < command->count; i++)
        if (words[i].text[strcspn(words[i].text, ":/")] == ':')
            found_complex(judge, "tar may reach an archive on another host");
    judge_by_table(judge, &(struct simple_command){words, command->count, command->name, command->program});
}

/* An operand that is no +FORMAT sets the clock. */
void judge_date(struct judge *judge, const struct simple_command *command)
{
    struct scanner scanner = {command};
    for (struct argument argument; next_argument(&scanner, &argument);) {
        judge_option(judge, command, &argument);
        if (!argument.option[0] && argument.value.text[0] != '+')
            found_complex(judge, "date may set the clock");
    }
}

/* Without a template or a folder, it makes its file in /tmp. */
void judge_mktemp(struct judge *judge, const struct simple_command *command)
{
    for (size_t i = 1; i < command->count; i++) {
        if (!names_have("-d -q --directory", command->words[i].text)) {
            judge_by_table(judge, command);
            return;
        }
    }
    found_write(judge,
                &(struct shell_word){.text = "a temporary file", .flags = WORD_SCRATCH, .expansions = 1},
                command->name);
}

void judge_systemctl(struct judge *judge, const struct simple_command *command)
{
    for (size_t i = 1; i < command->count; i++)
        if (names_have("poweroff reboot halt kexec suspend hibernate", command->words[i].text))
            found_dangerous(judge, "systemctl %s changes the state of the machine", command->words[i].text);
    judge_by_table(judge, command);
}
