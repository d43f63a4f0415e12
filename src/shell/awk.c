/* awk: its program can write files (print >), and run commands (system, pipes, gawk's @).
 *
 * The program is read as tokens, so that strings, patterns and comparisons are not taken for these. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "shell/judge.h"
#include "shell/names.h"

struct awk_reader {
    const char *at;   /* NULL once the program cannot be judged */
    bool after_value; /* a slash here divides; elsewhere it starts a pattern */
    bool after_head;  /* after the parenthesis of an if or a loop, where awks differ on that */
    bool in_head, printing, writes;
    long level, print_level; /* of parentheses */
};

static const char *skip_quoted(const char *at, char close)
{
    bool bracket = false;
    for (at++; *at && *at != close; at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (close == '/' && (*at == '[' || *at == ']'))
            bracket = *at == '[';
    }
    /* Awks differ on whether a slash in brackets ends a pattern. */
    return *at && !bracket ? at + 1 : NULL;
}

static void read_name(struct awk_reader *reader)
{
    size_t length = 0;
    char name[16] = "";
    while (isalnum((unsigned char)reader->at[length]) || reader->at[length] == '_')
        length++;
    if (length < sizeof name)
        memcpy(name, reader->at, length);
    reader->at = strcmp(name, "system") == 0 ? NULL : reader->at + length;
    reader->after_value = !names_have("print printf return else do case in", name);
    reader->in_head |= names_have("if while for", name);
    if (names_have("print printf", name)) {
        reader->printing = true;
        reader->print_level = reader->level;
    }
}

static void read_redirection(struct awk_reader *reader)
{
    const char *target = reader->at + strspn(reader->at, "> \t");
    const char *rest = text_after(target, "\"/dev/stderr\"");
    rest = rest ? rest : text_after(target, "\"/dev/stdout\"");
    reader->writes |= !rest || !strchr(";}\n", rest[strspn(rest, " \t")]);
    reader->at = target;
}

static void read_symbol(struct awk_reader *reader)
{
    char symbol = *reader->at++;
    bool doubled = strchr("|+-", symbol) && *reader->at == symbol;
    reader->at += doubled;
    reader->level += (symbol == '(') - (symbol == ')');
    reader->after_head = reader->in_head && symbol == ')' && !reader->level;
    reader->in_head &= !reader->after_head;
    if (strchr(";{}", symbol) || (symbol == '\n' && reader->after_value))
        reader->printing = false;
    reader->after_value = strchr(").]", symbol) || (doubled && symbol != '|');
    if (symbol == '@' || (symbol == '|' && !doubled))
        reader->at = NULL;
}

static void read_token(struct awk_reader *reader)
{
    const char *at = reader->at;
    if (*at == ' ' || *at == '\t' || (*at == '\\' && at[1] == '\n')) {
        reader->at += *at == '\\' ? 2 : 1;
    } else if (*at == '#') {
        reader->at = strchrnul(at, '\n');
    } else if (*at == '/' && reader->after_head) {
        reader->at = NULL;
    } else if (*at == '"' || (*at == '/' && !reader->after_value)) {
        reader->at = skip_quoted(at, *at);
        reader->after_value = true;
        reader->after_head = false;
    } else if (isdigit((unsigned char)*at)) {
        reader->at++;
        reader->after_value = true;
    } else if (isalpha((unsigned char)*at) || *at == '_') {
        reader->after_head = false;
        read_name(reader);
    } else if (*at == '>' && reader->printing && reader->level <= reader->print_level) {
        read_redirection(reader);
    } else {
        read_symbol(reader);
    }
}

static void judge_program(struct judge *judge, const struct shell_word *program)
{
    struct awk_reader reader = {
        .at = word_is_literal(program) && !strstr(program->text, "/inet") ? program->text : NULL};
    while (reader.at && *reader.at)
        read_token(&reader);
    if (!reader.at)
        found_complex(judge, "the program of awk may run commands");
    else if (reader.writes)
        found(judge, CLASS_MUTATING, NEED_WRITE, "the program of awk prints to a file");
}

/* Its options end at the program. */
void judge_awk(struct judge *judge, const struct simple_command *command)
{
    bool has_program = false;
    struct scanner scanner = {command};
    for (struct argument argument; next_argument(&scanner, &argument);) {
        if (!argument.option[0] && !has_program) {
            judge_program(judge, &argument.value);
            has_program = scanner.options_ended = true;
        } else if (!argument.option[0]) {
            found_read(judge, &argument.value);
        } else if (argument.uncertain || !names_have(command->program->valued, argument.option)) {
            found_complex(judge, "%.40s %s cannot be judged from its text", command->name, argument.option);
        }
    }
}
