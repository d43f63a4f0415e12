#include "unit.h"

#include <string.h>

#include "base/buf.h"
#include "shell/syntax.h"

static enum parse_status status_of(const char *text)
{
    AUTO_ARENA struct arena arena = {0};
    return shell_parse(&arena, text, strlen(text), 0).status;
}

static const struct shell_node *first_command(struct arena *arena, const char *text)
{
    struct shell_script script = shell_parse(arena, text, strlen(text), 0);
    assert_int_equal(script.status, PARSE_OK);
    return script.tree->children;
}

TEST(words_lose_their_quotes_and_keep_their_nature)
{
    static const struct {
        const char *script, *text;
        unsigned flags, expansions;
    } cases[] = {
        {"a'b c'\"d\"\\ e", "ab cd e", WORD_QUOTED, 0},
        {"'$(x) `y` *'", "$(x) `y` *", WORD_QUOTED, 0},
        {"\"\\$x \\a\"", "$x \\a", WORD_QUOTED, 0},
        {"$'\\x72\\155\\t\\u00e9\\0gone'x", "rm\t\xc3\xa9x", WORD_QUOTED, 0},
        {"r\\\nm", "rm", 0, 0},
        {"$a/${b:-\"}\"}", "$a/${b:-\"}\"}", WORD_SPLITS, 2},
        {"\"$a\"", "$a", WORD_QUOTED, 1},
        {"\"$@\"", "$@", WORD_QUOTED | WORD_SPLITS, 1},
        {"$((1+(2)))", "$((1+(2)))", 0, 1},
        {"*.c", "*.c", WORD_GLOB, 0},
        {"{a,b}", "{a,b}", WORD_BRACES, 0},
        {"{}", "{}", 0, 0},
        {"[", "[", 0, 0},
        {"~/a#b", "~/a#b", WORD_TILDE, 0},
        {"`(`", "`(`", WORD_SPLITS | WORD_OPAQUE, 1},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_ARENA struct arena arena = {0};
        const struct shell_word *word = first_command(&arena, cases[i].script)->words;
        assert_string_equal(word->text, cases[i].text);
        assert_int_equal(word->flags, cases[i].flags);
        assert_int_equal(word->expansions, cases[i].expansions);
        assert_null(word->next);
    }
}

TEST(operators_bind_as_in_bash)
{
    AUTO_ARENA struct arena arena = {0};
    const struct shell_node *node = first_command(&arena, "X=1 a 2>&1 >f | b && c & d");
    assert_int_equal(node->kind, NODE_SUBSHELL);
    assert_string_equal(node->next->words->text, "d");
    assert_int_equal(node->children->kind, NODE_AND_OR);
    assert_int_equal(node->children->children->kind, NODE_PIPELINE);
    node = node->children->children->children;
    assert_string_equal(node->assignments->text, "X=1");
    assert_string_equal(node->words->text, "a");
    assert_int_equal(node->redirects->kind, REDIRECT_DUPLICATE);
    assert_int_equal(node->redirects->next->kind, REDIRECT_WRITE);
}

TEST(heredocs_follow_their_line_in_order)
{
    AUTO_ARENA struct arena arena = {0};
    const struct shell_node *node = first_command(&arena, "a <<'A' <<-B; b\n$(x)\nA\n\t$(y)\n\tB\nc");
    assert_string_equal(node->redirects->target->text, "$(x)\n");
    assert_null(node->redirects->target->inner);
    assert_string_equal(node->redirects->next->target->inner->children->words->text, "y");
    assert_string_equal(node->next->next->words->text, "c");
}

TEST(an_error_has_a_line_and_leaves_a_guess)
{
    AUTO_ARENA struct arena arena = {0};
    static const char text[] = "a 'b'\nfi\n";
    struct shell_script script = shell_parse(&arena, text, strlen(text), 0);
    assert_int_equal(script.status, PARSE_INVALID);
    assert_int_equal(script.line, 2);
    assert_string_equal(script.tree->children->words->next->text, "b");
    assert_int_equal(shell_parse(&arena, "a\0b", 3, 0).status, PARSE_HAS_NUL);
}

static enum parse_status status_of_nest(const char *open, const char *close, size_t levels)
{
    AUTO_BUF struct buf text = {0};
    for (size_t i = 0; i < levels; i++)
        buf_add_text(&text, open);
    buf_add_text(&text, "a");
    for (size_t i = 0; i < levels; i++)
        buf_add_text(&text, close);
    return status_of(text.data);
}

TEST(every_kind_of_nesting_is_bounded)
{
    static const char *const nests[][2] = {
        {"( ", " )"},          {"{ ", ";}"},    {"$(", ")"},     {"\"$(", ")\""},
        {"${a:-", "}"},        {"$((", "))"},   {"<(", ")"},     {"$[", "]"},
        {"if a;then ", ";fi"}, {"f(){ ", ";}"}, {"a=($(", "))"}, {"case a in a)", ";;esac"},
    };
    for (size_t i = 0; i < COUNT(nests); i++) {
        assert_int_equal(status_of_nest(nests[i][0], nests[i][1], SHELL_DEPTH_MAX / 2 - 1), PARSE_OK);
        assert_int_equal(status_of_nest(nests[i][0], nests[i][1], 5000), PARSE_TOO_DEEP);
    }
    assert_int_equal(status_of_nest("( ", " )", SHELL_DEPTH_MAX - 1), PARSE_OK);
    assert_int_equal(status_of_nest("( ", " )", SHELL_DEPTH_MAX), PARSE_TOO_DEEP);
}

TEST(length_is_not_depth)
{
    static const char *const links[] = {"a|", "a&&", "a;", "! ", "a "};
    for (size_t i = 0; i < COUNT(links); i++)
        assert_int_equal(status_of_nest(links[i], "", 40000), PARSE_OK);
    assert_int_equal(status_of_nest("a", "", SHELL_SIZE_MAX - 1), PARSE_OK);
    assert_int_equal(status_of_nest("a", "", SHELL_SIZE_MAX), PARSE_TOO_LARGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_lose_their_quotes_and_keep_their_nature),
        cmocka_unit_test(operators_bind_as_in_bash),
        cmocka_unit_test(heredocs_follow_their_line_in_order),
        cmocka_unit_test(an_error_has_a_line_and_leaves_a_guess),
        cmocka_unit_test(every_kind_of_nesting_is_bounded),
        cmocka_unit_test(length_is_not_depth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
