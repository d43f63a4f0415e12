/* Matching rules. An allow rule matches only its exact words. A deny or ask rule also matches the other
 * spellings of the same command, since there a miss costs more than a false match. */
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "policy/rules.h"

static bool is_known(const struct shell_word *word)
{
    return !word->expansions && !(word->flags & WORD_BRACES);
}

static bool matches_exactly(const struct strv *prefix, const struct invocation *command)
{
    if (command->count < prefix->count)
        return false;
    for (size_t i = 0; i < prefix->count; i++) {
        const char *text = command->words[i].text;
        if (!is_known(&command->words[i]) ||
            (strcmp(text, prefix->items[i]) != 0 &&
             (i || command->foreign || strcmp(path_name(text), prefix->items[i]) != 0)))
            return false;
    }
    return true;
}

static bool is_option(const char *text)
{
    return text[0] == '-' && text[1];
}

static bool has_letter(const struct invocation *command, char letter)
{
    for (size_t i = 1; i < command->count; i++) {
        const char *text = command->words[i].text;
        if (is_option(text) && text[1] != '-' && strchr(text + 1, letter))
            return true;
    }
    return false;
}

/* An option matches anywhere in the command, and -rf also matches -fr and -r -f. */
static bool has_option(const struct invocation *command, const char *option)
{
    for (size_t i = 1; i < command->count; i++) {
        const char *rest = text_after(command->words[i].text, option);
        if (rest && (!*rest || *rest == '='))
            return true;
    }
    if (option[1] == '-' || strlen(option) > 4)
        return false;
    for (const char *letter = option + 1; *letter; letter++)
        if (!has_letter(command, *letter))
            return false;
    return true;
}

/* Looks for an operand from `*index` on, past options and what may be their values. */
static bool take_operand(const struct invocation *command, const char *operand, size_t *index)
{
    for (bool may_be_value = false; *index < command->count;) {
        const struct shell_word *word = &command->words[(*index)++];
        if (strcmp(word->text, operand) == 0)
            return true;
        /* A word whose value is only known at run time could expand to this operand and to all that
         * follow. */
        if (!is_known(word) && !command->harmless && !may_be_value && (word->head || word->text[0] == '{')) {
            --*index;
            return true;
        }
        if (!is_option(word->text) && !may_be_value)
            return false;
        may_be_value = is_option(word->text) && !strchr(word->text, '=');
    }
    return false;
}

static bool matches_from(const struct strv *prefix, const struct invocation *command, size_t name,
                         size_t index)
{
    if (strcmp(path_name(command->words[name].text), path_name(prefix->items[0])) != 0)
        return false;
    for (size_t i = 1; i < prefix->count; i++) {
        const char *word = prefix->items[i];
        if (!(is_option(word) ? has_option(command, word) : take_operand(command, word, &index)))
            return false;
    }
    return true;
}

/* In text that did not parse, a command may start at any of the first words. */
#define GUESSED_STARTS_MAX 16

static bool matches_loosely(const struct strv *prefix, const struct invocation *command, bool guessed)
{
    if (matches_from(prefix, command, 0, command->subcommand) || matches_exactly(prefix, command))
        return true;
    for (size_t name = 1; guessed && name < command->count && name < GUESSED_STARTS_MAX; name++)
        if (matches_from(prefix, command, name, name + 1))
            return true;
    return false;
}

bool rule_matches(const struct rule *rule, const struct classification *script)
{
    for (const struct invocation *command = script->invocations; command; command = command->next)
        if (rule->effect == RULE_ALLOW ? matches_exactly(&rule->prefix, command)
                                       : matches_loosely(&rule->prefix, command, script->guessed))
            return true;
    return false;
}

const struct rule *rules_find(const struct rules *rules, enum rule_effect effect,
                              const struct classification *script)
{
    for (size_t i = 0; rules && i < rules->count; i++)
        if (rules->items[i].effect == effect && rule_matches(&rules->items[i], script))
            return &rules->items[i];
    return NULL;
}

static bool is_allowed(const struct rules *rules, const struct invocation *command)
{
    for (size_t i = 0; i < rules->count; i++)
        if (rules->items[i].effect == RULE_ALLOW && matches_exactly(&rules->items[i].prefix, command))
            return true;
    return false;
}

bool rules_allow(const struct rules *rules, const struct classification *script)
{
    if (!rules || script->shell_has_needs)
        return false;
    for (const struct invocation *command = script->invocations; command; command = command->next)
        if (!command->harmless && !is_allowed(rules, command))
            return false;
    return true;
}
