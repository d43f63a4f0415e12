#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "tools/terminal/capture.h"
#include "unit.h"

static void write_text(struct capture *capture, const char *text)
{
    capture_write(capture, text, strlen(text));
}

TEST(cleans_however_the_input_is_split)
{
    static const char *const cases[][2] = {
        {"plain\n\ttext", "plain\n\ttext"},
        {"\033[01;31m\033[Kerror:\033[m\033[K bad\n", "error: bad\n"},
        {"a\r\nb\r\r\n", "a\nb\n"},
        {"kept\n10%\r50%\r100%\ndone", "kept\n100%\ndone"},
        {"last\r", "last"},
        {"one\033[2K\033[1Gtwo\n", "two\n"},
        {"|\b/\b-\bé\bok\n\b\b", "ok\n"},
        {"\033]8;;http://x\033\\link\033]8;;\a\033(B\n", "link\n"},
        {"\033]0;never ends\nnext\n", "\nnext\n"},
        {"top\na\nb\n\033[2A\033[Jc\nd\n", "top\nc\nd\n"},
        {"top\na\n\033[2K\033[1A\033[2K\033[Gb\n", "top\nb\n"},
        {"a\nb\n\033[2A\033[2Kc\033[2B\n", "a\nb\nc\n"},
        {"\033é\377", "é\xef\xbf\xbd"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_CAPTURE struct capture capture = {.limit = KIB, .clean = true};
        AUTO_BUF struct buf whole = {0};
        AUTO_BUF struct buf bytewise = {0};
        write_text(&capture, cases[i][0]);
        assert_int_equal(capture_take(&capture, &whole), 0);
        assert_string_equal(buf_text(&whole), cases[i][1]);
        for (const char *byte = cases[i][0]; *byte; byte++)
            capture_write(&capture, byte, 1);
        capture_take(&capture, &bytewise);
        assert_string_equal(buf_text(&bytewise), cases[i][1]);
    }
}

TEST(redraws_do_not_use_up_the_limit)
{
    AUTO_CAPTURE struct capture capture = {.limit = 32, .clean = true};
    AUTO_BUF struct buf text = {0};
    for (int i = 0; i < 50000; i++)
        write_text(&capture, "\033[2K\rworking");
    write_text(&capture, "\nEND\n");
    assert_int_equal(capture_take(&capture, &text), 0);
    assert_string_equal(text.data, "working\nEND\n");
}

TEST(keeps_start_and_end_without_splitting_a_character)
{
    for (size_t limit = 16; limit < 40; limit++) {
        AUTO_CAPTURE struct capture capture = {.limit = limit};
        AUTO_BUF struct buf text = {0};
        write_text(&capture, "S");
        for (int i = 0; i < 1000; i++)
            write_text(&capture, "€");
        write_text(&capture, "E");
        assert_true(capture.kept.length <= 3 * limit);
        uint64_t dropped = capture_take(&capture, &text);
        assert_null(strstr(text.data, "\xef\xbf\xbd"));
        assert_true(text_after(text.data, "S€") && text_ends_with(text.data, "€E"));
        size_t shown = strcspn(text.data, "\n") + strlen(strrchr(text.data, '\n') + 1);
        assert_int_equal(dropped + shown, 3002);
    }
}

TEST(a_take_splits_no_character_of_an_ongoing_stream)
{
    AUTO_CAPTURE struct capture capture = {.limit = KIB, .clean = true, .ongoing = true};
    AUTO_BUF struct buf text = {0};
    write_text(&capture, "5 \xe2\x82");
    capture_take(&capture, &text);
    assert_string_equal(text.data, "5 ");
    write_text(&capture, "\xac");
    capture_take(&capture, &text);
    assert_string_equal(text.data, "5 €");
}

static int open_overflow_file(struct overflow_file *overflow_file)
{
    int *fd = overflow_file->context;
    *fd = memfd_create("spill", MFD_CLOEXEC);
    strcpy(overflow_file->path, "/log"); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
    return dup(*fd);
}

TEST(spills_only_on_overflow_and_up_to_its_cap)
{
    AUTO_CLOSE int fd = -1;
    AUTO_CAPTURE struct capture capture = {.limit = 16,
                                           .overflow_file = {open_overflow_file, &fd, .limit = 25}};
    AUTO_BUF struct buf text = {0};
    AUTO_STRV struct strv notes = {0};
    write_text(&capture, "0123456789abcdef");
    assert_int_equal(fd, -1);
    write_text(&capture, "ghijklmnopqrstuvwxyz");
    assert_int_equal(capture_take_noted(&capture, "stdout", &text, &notes), 20);
    char saved[64] = "";
    assert_int_equal(pread(fd, saved, sizeof saved, 0), 25);
    assert_string_equal(saved, "0123456789abcdefghijklmno");
    assert_non_null(strstr(notes.items[0], "first 25"));
}

TEST(fills_a_result)
{
    AUTO_CAPTURE struct capture out = {.limit = KIB};
    AUTO_CAPTURE struct capture err = {.limit = KIB};
    struct result result = {.ran = true, .exit_code = -1, .signal = 9};
    write_text(&out, "\033[1mout");
    write_text(&err, "err\n");
    capture_fill_result(&out, &err, &result);
    assert_string_equal(result.text.data, "\033[1mout\n[stderr]\nerr\n[killed by signal 9 (SIGKILL)]");
    assert_string_equal(result.err.data, "err\n");
    result_free(&result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cleans_however_the_input_is_split),
        cmocka_unit_test(redraws_do_not_use_up_the_limit),
        cmocka_unit_test(keeps_start_and_end_without_splitting_a_character),
        cmocka_unit_test(spills_only_on_overflow_and_up_to_its_cap),
        cmocka_unit_test(a_take_splits_no_character_of_an_ongoing_stream),
        cmocka_unit_test(fills_a_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
