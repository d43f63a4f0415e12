/* sed: its script can write files (w, W, s///w) and run commands (e, s///e). */
#include <string.h>

#include "shell/judge.h"
#include "shell/names.h"

/* Each of these gives where its part ends, or NULL if it is malformed. */

static const char *skip_bracket(const char *at)
{
    at += *at == '^';
    for (at += *at == ']'; *at != ']'; at++) {
        if (*at == '[' && at[1] && strchr(":.=", at[1]))
            at = strstr(at + 2, ((char[]){at[1], ']', '\0'}));
        else if (*at)
            continue;
        if (!at || !*at)
            return NULL;
        at++;
    }
    return at;
}

static const char *skip_delimited(const char *at, char delimiter, bool regex)
{
    for (; at && *at && *at != delimiter; at = at ? at + 1 : NULL) {
        if (*at == '\\' && at[1])
            at++;
        else if (*at == '[' && regex)
            at = skip_bracket(at + 1);
    }
    return at && *at ? at + 1 : NULL;
}

static const char *skip_addresses(const char *at)
{
    while (at) {
        at += strspn(at, "0123456789$,~+! \t");
        if (*at == '/')
            at = skip_delimited(at + 1, '/', true);
        else if (*at == '\\' && at[1])
            at = skip_delimited(at + 2, at[1], true);
        else
            break;
        at = at ? at + strspn(at, "IM") : NULL;
    }
    return at;
}

static const char *skip_text(const char *at)
{
    while (*at && *at != '\n')
        at += *at == '\\' && at[1] ? 2 : 1;
    return at;
}

static const char *judge_file(struct judge *judge, const char *at, bool written)
{
    at += strspn(at, " \t");
    const char *end = strchrnul(at, '\n');
    struct shell_word file = {.text = arena_text(&judge->result->arena, at, (size_t)(end - at))};
    if (written)
        found_write(judge, &file, "sed");
    else
        found_read(judge, &file);
    return end;
}

static const char *judge_substitution(struct judge *judge, const char *at, bool regex)
{
    char delimiter = *at;
    if (!delimiter || !(at = skip_delimited(skip_delimited(at + 1, delimiter, regex), delimiter, false)))
        return NULL;
    at += strspn(at, "gpiImM0123456789 \t");
    if (*at == 'w')
        return judge_file(judge, at + 1, true);
    return strchr(";}#\n", *at) ? at : NULL;
}

/* sed's command e, which runs a program, is treated like any unknown command. */
static const char *judge_one(struct judge *judge, const char *at)
{
    char letter = *at++;
    if (strchr("{}=dDFgGhHlnNpPqQxz", letter))
        return letter == 'q' || letter == 'Q' || letter == 'l' ? at + strspn(at, " 0123456789") : at;
    if (letter == 's' || letter == 'y')
        return judge_substitution(judge, at, letter == 's');
    if (strchr(":btT", letter)) {
        at += strspn(at, " \t");
        return at + strcspn(at, "; \t\n");
    }
    if (strchr("aic", letter))
        return skip_text(at);
    if (strchr("rRwW", letter))
        return judge_file(judge, at, letter == 'w' || letter == 'W');
    return letter == '#' ? strchrnul(at, '\n') : NULL;
}

static void judge_program(struct judge *judge, const struct shell_word *script)
{
    const char *at = word_is_literal(script) ? script->text : NULL;
    while (at && *(at += strspn(at, "; \t\n"))) {
        at = skip_addresses(at);
        at = at && *at ? judge_one(judge, at) : NULL;
    }
    if (!at)
        found_complex(judge, "the script of sed may run commands");
}

void judge_sed(struct judge *judge, const struct simple_command *command)
{
    bool has_script = false, in_place = false;
    struct scanner scanner = {command};
    struct argument argument;
    while (next_argument(&scanner, &argument)) {
        in_place |= option_in(&argument, "-i --in-place");
        has_script |= option_in(&argument, "-e --expression -f --file");
        if (!option_in(&argument, "-e --expression"))
            judge_option(judge, command, &argument);
        else if (argument.value.text)
            judge_program(judge, &argument.value);
        else
            found_complex(judge, "the script of sed is missing");
    }
    for (scanner = (struct scanner){command}; next_argument(&scanner, &argument);) {
        if (argument.option[0])
            continue;
        if (!has_script)
            judge_program(judge, &argument.value);
        else if (in_place)
            found_write(judge, &argument.value, "sed -i");
        else
            found_read(judge, &argument.value);
        has_script = true;
    }
    if (in_place)
        found(judge, CLASS_MUTATING, 0, "sed -i changes files");
}
