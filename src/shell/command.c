/* One simple command, by the table. */
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "shell/judge.h"
#include "shell/names.h"

static const char system_folders[] = "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/sbin "
                                     "/run/current-system/sw/bin";
/* Not in the table, but known to do nothing when asked only for their version. */
static const char versioned[] =
    "node npm python python3 pip pip3 ruby perl php java javac gcc g++ cc c++ clang "
    "make cmake meson ninja cargo rustc curl wget";

void judge_option(struct judge *judge, const struct simple_command *command, const struct argument *argument)
{
    const struct program *program = command->program;
    bool reader = program->nature == NATURE_PRINTS || program->nature == NATURE_READS;
    if (argument->uncertain && reader && (program->outputs || program->writes || program->runs))
        found_complex(judge, "an argument of %.40s may expand to any option", command->name);
    if (option_in(argument, program->runs))
        found_complex(judge, "%.40s %s cannot be judged from its text", command->name, argument->option);
    else if (option_in(argument, program->outputs) && argument->value.text)
        found_write(judge, &argument->value, command->name);
    else if (option_in(argument, program->outputs) || option_in(argument, program->writes))
        found(judge, CLASS_MUTATING, NEED_WRITE | program->needs, "%.40s %s changes files", command->name,
              argument->option);
    else if (argument->option[0] && argument->value.text && argument->value.text[0] == '/' &&
             argument->value.text[1] && program->nature != NATURE_PRINTS)
        found_read(judge, &argument->value);
}

/* What the options as a whole say about the operands. */
struct overview {
    enum nature nature;
    size_t operands, leading;
};

static struct overview judge_options(struct judge *judge, const struct simple_command *command)
{
    const struct program *program = command->program;
    struct overview overview = {program->nature, 0, program->leading};
    const char *verb = "-";
    bool reads = false, writes = false, uncertain = false;
    struct scanner scanner = {command};
    for (struct argument argument; next_argument(&scanner, &argument);) {
        judge_option(judge, command, &argument);
        if (!argument.option[0] && !overview.operands++)
            verb = scanner.options_ended || strcmp(argument.value.text, "-") == 0 ? "" : argument.value.text;
        if (names_have(program->patterns, argument.option))
            overview.leading = 0;
        reads |= names_have(program->reads, argument.option);
        writes |= option_in(&argument, program->writes);
        uncertain |= argument.uncertain;
    }
    reads |= names_have(program->verbs, verb) || (program->filters && !overview.operands);
    if (writes)
        overview.nature = program->nature == NATURE_UNKNOWN ? NATURE_UNKNOWN : NATURE_CHANGES;
    else if (reads && uncertain && (program->outputs || program->writes || program->runs))
        overview.nature = NATURE_UNKNOWN;
    else if (reads)
        overview.nature = NATURE_READS;
    return overview;
}

static void judge_operands(struct judge *judge, const struct simple_command *command,
                           const struct overview *overview)
{
    size_t inputs = command->program->inputs, number = 0;
    struct scanner scanner = {command};
    for (struct argument argument; next_argument(&scanner, &argument);) {
        const struct shell_word *word = &argument.value;
        if (argument.option[0] || (++number <= overview->leading && !argument.uncertain))
            continue;
        if (inputs && (argument.uncertain || (word->flags & (WORD_GLOB | WORD_BRACES | WORD_SPLITS))))
            found_complex(judge, "%.40s writes to its second operand, and may get one", command->name);
        if (overview->nature == NATURE_WRITES ||
            (inputs && number > inputs && strcmp(word->text, "-") != 0) ||
            (overview->nature == NATURE_COPIES && number == overview->operands))
            found_write(judge, word, command->name);
        else
            found_read(judge, word);
    }
}

void judge_by_table(struct judge *judge, const struct simple_command *command)
{
    const struct program *program = command->program;
    if (program->nature == NATURE_PRINTS && !program->outputs && !program->writes && !program->runs)
        return;
    struct overview overview = judge_options(judge, command);
    if (overview.nature == NATURE_DANGEROUS && !judge->current->foreign)
        found_dangerous(judge, "%.40s changes privileges or the state of the machine", command->name);
    else if (overview.nature == NATURE_UNKNOWN)
        found(judge, CLASS_COMPLEX, NEED_WRITE | NEED_NETWORK | program->needs,
              "what %.60s does cannot be judged from its text", command->name);
    if (overview.nature != NATURE_PRINTS)
        judge_operands(judge, command, &overview);
    /* With too few operands, the target is the current folder (ln), or is not in the text. */
    size_t enough = overview.leading + (overview.nature == NATURE_COPIES ? 2 : 1);
    bool names_targets = overview.nature == NATURE_WRITES || overview.nature == NATURE_COPIES;
    if (overview.nature == NATURE_CHANGES || (names_targets && overview.operands < enough))
        found(judge, CLASS_MUTATING, NEED_WRITE | program->needs, "%.40s changes %s", command->name,
              program->needs & NEED_GIT ? "the repository" : "files");
    else if (overview.nature == NATURE_WRITES && !program->filters)
        /* Writing to /dev/null is harmless, but removing it counts as a change. */
        found(judge, CLASS_MUTATING, 0, "%.40s changes files", command->name);
}

static bool is_foreign(const char *path)
{
    if (!strchr(path, '/'))
        return false;
    AUTO_FREE char *folder = path_parent(path);
    return !names_have(system_folders, folder);
}

static void dispatch(struct judge *judge, const struct shell_word *words, size_t count)
{
    static const struct program unknown = {0};
    struct simple_command command = {words, count, path_name(words[0].text), NULL};
    if (!word_is_literal(&words[0])) {
        found_complex(judge, "the name of the command %.60s is not literal", words[0].text);
    } else if (judge->current->foreign) {
        found_complex(judge, "%.100s is not a system program", words[0].text);
        found_read(judge, &words[0]);
    }
    command.program = program_lookup(command.name);
    if (count == 2 && strcmp(words[1].text, "--version") == 0 &&
        (command.program
             ? command.program->nature != NATURE_UNKNOWN && command.program->nature != NATURE_DANGEROUS
             : names_have(versioned, command.name)))
        return;
    if (!command.program)
        command.program = &unknown;
    (command.program->judge ? command.program->judge : judge_by_table)(judge, &command);
}

void judge_command(struct judge *judge, const struct shell_word *words, size_t count)
{
    if (!count || !judge_spend(judge, count * sizeof *words) || !judge_enter(judge))
        return;
    struct invocation *outer = judge->current,
                      *invocation = arena_alloc(&judge->result->arena, sizeof *invocation);
    *invocation = (struct invocation){words, count, 1, true, is_foreign(words[0].text), NULL};
    judge->current = *judge->tail = invocation;
    judge->tail = &invocation->next;
    dispatch(judge, words, count);
    judge->current = outer;
    judge->depth--;
}

void judge_template(struct judge *judge, const struct shell_word *words, size_t count, const char *marker,
                    unsigned flags)
{
    struct shell_word *filled = arena_alloc(&judge->result->arena, count * sizeof *filled);
    for (size_t i = 0; i < count; i++) {
        filled[i] = words[i];
        const char *at = strstr(words[i].text, marker);
        if (!at)
            continue;
        filled[i].expansions++;
        filled[i].flags &= ~(unsigned)WORD_SCRATCH;
        if (at == words[i].text) {
            filled[i].head = strlen(marker);
            filled[i].flags |= flags;
        }
    }
    judge_command(judge, filled, count);
}
