/* find: starting points, then an expression. A primary that is not known makes it complex. */
#include <string.h>

#include "base/text.h"
#include "shell/judge.h"
#include "shell/names.h"

static const char valued_tests[] =
    "-name -type -iname -mtime -size -path -user -perm -regex -mmin -newer -amin -anewer -atime -cmin "
    "-cnewer "
    "-context -ctime -fstype -gid -group -ilname -inum -ipath -iregex -iwholename -links -lname -samefile "
    "-uid -used -wholename -xtype";
static const char valued_others[] = "-maxdepth -mindepth -printf -regextype -files0-from -D";
static const char plain[] =
    "-print -print0 ( ) ! , -o -a -or -and -not -ls -prune -quit -depth -d -daystart -follow -mount -xdev "
    "-noleaf -warn -nowarn -ignore_readdir_race -noignore_readdir_race -true -false -help --help -version "
    "--version -H -L -P -O0 -O1 -O2 -O3 --";
static const char plain_tests[] = "-empty -executable -readable -writable -nouser -nogroup";

struct expression {
    const struct simple_command *command;
    size_t index;
    bool selects, deletes;
};

static void skip_value(struct judge *judge, struct expression *expression)
{
    if (++expression->index < expression->command->count &&
        (expression->command->words[expression->index].flags & (WORD_SPLITS | WORD_OPERAND)) == WORD_SPLITS)
        found_complex(judge, "an argument of find may expand to any action");
}

static void judge_exec(struct judge *judge, struct expression *expression)
{
    const struct shell_word *words = expression->command->words;
    size_t start = expression->index + 1, end = start;
    bool many = false;
    for (; end < expression->command->count && strcmp(words[end].text, ";") != 0; end++) {
        if ((many = strcmp(words[end].text, "+") == 0 && strstr(words[end - 1].text, "{}")))
            break;
        if ((words[end].flags & (WORD_SPLITS | WORD_OPERAND)) == WORD_SPLITS)
            found_complex(judge, "an argument of find may expand to any action");
    }
    struct shell_context before = judge->place;
    judge->place.certain &= !text_ends_with(words[expression->index].text, "dir");
    judge_template(judge, words + start, end - start, "{}", WORD_OPERAND | (many ? WORD_SPLITS : 0));
    judge->place = before;
    expression->deletes |= end > start && strcmp(words[start].text, "rm") == 0;
    expression->index = end;
}

static void judge_primary(struct judge *judge, struct expression *expression)
{
    const struct simple_command *command = expression->command;
    const struct shell_word *word = &command->words[expression->index];
    if (names_have(valued_tests, word->text) || text_after(word->text, "-newer")) {
        expression->selects |= strcmp(word->text, "-type") != 0;
        skip_value(judge, expression);
    } else if (names_have(plain, word->text)) {
        return;
    } else if (names_have("-exec -execdir -ok -okdir", word->text)) {
        judge_exec(judge, expression);
    } else if (names_have(valued_others, word->text)) {
        skip_value(judge, expression);
    } else if (names_have(plain_tests, word->text)) {
        expression->selects = true;
    } else if (strcmp(word->text, "-delete") == 0) {
        expression->deletes = true;
        found(judge, CLASS_MUTATING, NEED_WRITE, "find -delete removes files");
    } else if (names_have("-fprint -fprint0 -fprintf -fls", word->text) &&
               expression->index + 1 < command->count) {
        found_write(judge, word + 1, "find");
        skip_value(judge, expression);
        if (strcmp(word->text, "-fprintf") == 0)
            skip_value(judge, expression);
    } else if (word->text[0] == '-' || word_may_be_option(word)) {
        found_complex(judge, "find %.60s cannot be judged from its text", word->text);
    } else {
        found_read(judge, word);
    }
}

void judge_find(struct judge *judge, const struct simple_command *command)
{
    struct expression expression = {command, 1, false, false};
    for (; expression.index < command->count; expression.index++)
        judge_primary(judge, &expression);
    if (!expression.deletes || expression.selects)
        return;
    for (size_t i = 1; i < command->count && !names_match("-exec* -ok* -type", command->words[i].text); i++)
        check_wipe(judge, &command->words[i], "find");
}
