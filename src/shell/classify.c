/* The walk over a script's tree. See judge.h for the whole. */
#include "shell/classify.h"

#include <string.h>

#include "shell/judge.h"

static void walk(struct judge *judge, const struct shell_node *node);

/* A cd in a subshell does not affect the commands after it. */
static void walk_apart(struct judge *judge, const struct shell_node *nodes)
{
    struct shell_context before = judge->place;
    for (; nodes; nodes = nodes->next) {
        walk(judge, nodes);
        judge->place = before;
    }
}

static void walk_in_order(struct judge *judge, const struct shell_node *nodes)
{
    for (; nodes; nodes = nodes->next)
        walk(judge, nodes);
}

static void walk_substitutions(struct judge *judge, const struct shell_word *words)
{
    for (; words; words = words->next) {
        if (words->flags & WORD_OPAQUE)
            found_complex(judge, "an expansion may run commands that cannot be read");
        walk_apart(judge, words->inner);
    }
}

/* Returns the text on standard input, if there is one. */
static const struct shell_word *walk_redirects(struct judge *judge, const struct shell_redirect *redirect)
{
    const struct shell_word *input = NULL;
    for (; redirect; redirect = redirect->next) {
        walk_substitutions(judge, redirect->target);
        struct shell_word target = word_resolve(judge, redirect->target);
        if (redirect->kind == REDIRECT_WRITE)
            found_write(judge, &target, "a redirection");
        else if (redirect->kind == REDIRECT_READ)
            found_read(judge, &target);
        else if (redirect->kind == REDIRECT_TEXT)
            input = redirect->target;
    }
    return input;
}

static void walk_simple(struct judge *judge, const struct shell_node *node, const struct shell_word *input)
{
    size_t count = 0;
    for (const struct shell_word *word = node->assignments; word; word = word->next)
        found_assignment(judge, word);
    for (const struct shell_word *word = node->words; word; word = word->next)
        count++;
    struct shell_word *words = arena_alloc(&judge->result->arena, count * sizeof *words), *next = words;
    for (const struct shell_word *word = node->words; word; word = word->next)
        *next++ = word_resolve(judge, word);
    judge->input = input;
    judge_command(judge, words, count);
}

static void walk_loop_values(struct judge *judge, const struct shell_word *name)
{
    if (!name->next)
        found_variable(judge, name->text, NULL);
    for (const struct shell_word *word = name->next; word; word = word->next) {
        struct shell_word value = word_resolve(judge, word);
        found_variable(judge, name->text, &value);
        found_read(judge, &value);
    }
}

static void walk_condition(struct judge *judge, const struct shell_word *words)
{
    for (; words; words = words->next)
        check_subscript(judge, words);
}

static void walk(struct judge *judge, const struct shell_node *node)
{
    /* The parser bounded the tree's depth. Lists count here so that scripts within scripts share the limit.
     */
    if (node->kind == NODE_LIST && !judge_enter(judge))
        return;
    walk_substitutions(judge, node->assignments);
    walk_substitutions(judge, node->words);
    const struct shell_word *input = walk_redirects(judge, node->redirects);
    const char *directory = judge->place.directory;
    switch (node->kind) {
    case NODE_SIMPLE:
        walk_simple(judge, node, input);
        return;
    case NODE_LIST:
        walk_in_order(judge, node->children);
        judge->depth--;
        return;
    case NODE_PIPELINE:
    case NODE_SUBSHELL:
        walk_apart(judge, node->children);
        return;
    case NODE_FOR:
        walk_loop_values(judge, node->words);
        break;
    case NODE_CONDITION:
        walk_condition(judge, node->words);
        break;
    case NODE_FUNCTION:
        found_complex(judge, "it defines the function %.60s", node->words->text);
        judge->place.certain = false;
        break;
    default:
        break;
    }
    /* Any of these children may be skipped, and a cd with it. */
    for (const struct shell_node *child = node->children; child; child = child->next) {
        walk(judge, child);
        if (judge->place.directory != directory && (node->kind != NODE_AND_OR || !child->next))
            judge->place.certain = false;
    }
}

static enum parse_status walk_text(struct judge *judge, const char *text, size_t length)
{
    struct shell_script script = shell_parse(&judge->result->arena, text, length, judge->depth);
    if (script.status > PARSE_INVALID) {
        found_limit(judge, script.status);
        return script.status;
    }
    struct invocation *outer = judge->current;
    judge->current = NULL;
    if (script.status == PARSE_INVALID) {
        found_complex(judge, "it does not parse (line %zu: %s)", script.line, script.problem);
        judge->result->guessed = true;
    }
    walk(judge, script.tree);
    judge->current = outer;
    return script.status;
}

void judge_script(struct judge *judge, const struct shell_word *script)
{
    if (!word_is_literal(script))
        found_complex(judge, "it runs a script that is put together as it runs");
    size_t length = strlen(script->text);
    /* A tree takes some tens of bytes for each byte of text. */
    if (judge_spend(judge, length * 32))
        walk_text(judge, script->text, length);
}

static struct judge judge_for(const struct surroundings *surroundings, struct classification *result)
{
    *result = (struct classification){.reason = "it only reads"};
    return (struct judge){.surroundings = surroundings,
                          .result = result,
                          .tail = &result->invocations,
                          .place = {surroundings->directory, true}};
}

void classify_script(const struct surroundings *surroundings, const char *script, size_t length,
                     struct classification *result)
{
    struct judge judge = judge_for(surroundings, result);
    enum parse_status status = walk_text(&judge, script, length);
    if (result->status == PARSE_OK)
        result->status = status;
}

void classify_argv(const struct surroundings *surroundings, char *const *argv, struct classification *result)
{
    struct judge judge = judge_for(surroundings, result);
    size_t count = 0;
    while (argv[count])
        count++;
    struct shell_word *words = arena_alloc(&result->arena, count * sizeof *words);
    for (size_t i = 0; i < count; i++)
        words[i].text = argv[i];
    judge_command(&judge, words, count);
}

void classification_free(struct classification *result)
{
    strv_free(&result->paths);
    strv_free(&result->written);
    strv_free(&result->removed_trees);
    strv_free(&result->removed_folders);
    arena_free(&result->arena);
    *result = (struct classification){0};
}

const char *class_name(enum shell_class class)
{
    static const char *const names[] = {"read_only", "mutating", "complex", "dangerous"};
    return names[class];
}
