#include <string.h>

#include "base/buf.h"
#include "sandbox/echo.h"
#include "unit.h"

/* What is shown of `output`, if that comes in pieces of `step` bytes. */
static void check(const char *typed, const char *output, size_t step, const char *expected)
{
    struct echo echo = {0};
    static char piece[2 * ECHO_MAX];
    AUTO_BUF struct buf shown = {0};
    echo_expect(&echo, typed, strlen(typed), true);
    for (size_t at = 0; output[at];) {
        size_t length = strnlen(output + at, step);
        memcpy(piece, output + at, length);
        buf_add(&shown, piece, echo_drop(&echo, piece, length));
        at += length;
    }
    buf_free(&echo.expected);
    assert_string_equal(buf_text(&shown), expected);
}

TEST(the_pieces_make_no_difference)
{
    static const char *const cases[][3] = {
        {"typed\n", "typed\nlength 5\n", "length 5\n"},
        {"same\n", "same\nsame\nsame\n", "same\nsame\n"},
        {"one\ntwo\n", "one\ntwo\nthree\n", "three\n"},
        {"no end of line", "no end of line> ", "> "},
        {"\x1b[A\t\x7f\xc3\xa9\n", "^[[A\t^?\xc3\xa9\nok", "ok"},
        /* The command wrote first, or in between. */
        {"y\n", "already\ny\n", "already\ny\n"},
        {"typed\n", "type: typed\n", "type: typed\n"},
        {"one\ntwo\n", "one\ntwice\ntwo\n", "twice\ntwo\n"},
        {"", "output\n", "output\n"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        for (size_t step = 1; step <= strlen(cases[i][1]); step++)
            check(cases[i][0], cases[i][1], step, cases[i][2]);
}

TEST(a_line_that_might_not_fit_is_shown_twice)
{
    static char line[ECHO_MAX / 2 + 2];
    memset(line, 'x', sizeof line - 1);
    check(line + 1, line + 1, ECHO_MAX, "");
    check(line, line, ECHO_MAX, line);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_pieces_make_no_difference),
        cmocka_unit_test(a_line_that_might_not_fit_is_shown_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
