#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tools/files/edit.h"
#include "tools/files/near_miss.h"
#include "unit.h"

#define BYTES(literal) literal, sizeof(literal) - 1

TEST(tells_encodings_apart)
{
    static const struct {
        const char *bytes;
        size_t length;
        enum encoding encoding;
    } cases[] = {
        {BYTES(""), ENCODING_UTF8},
        {BYTES("café \033[1m\f\n"), ENCODING_UTF8},
        {BYTES("é and é, one stray \xff"), ENCODING_UTF8},
        {BYTES("1\n2\n\0\0\0\0\0\0"), ENCODING_UTF8},
        {BYTES("name,city\nAnn\0,Oslo\n"), ENCODING_UTF8},
        {BYTES("caf\xe9\n"), ENCODING_UTF8},
        {BYTES("\xff\xfeh\0i\0"), ENCODING_UTF16LE},
        {BYTES("\xfe\xff\0h\0i"), ENCODING_UTF16BE},
        {BYTES("\0h\0i\0\n"), ENCODING_BINARY},
        {BYTES("\xff\xfe\0\0h\0\0\0"), ENCODING_UTF32LE},
        {BYTES("h\0\0\0i\0\0\0"), ENCODING_BINARY},
        {BYTES("abc\0def"), ENCODING_BINARY},
        {BYTES("\0\0\0\0\0\0\0\0"), ENCODING_BINARY},
        {BYTES("\x89PNG\r\n\x1a\n\0\0\0\rIHDR"), ENCODING_BINARY},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(text_format_of(cases[i].bytes, cases[i].length).encoding, cases[i].encoding);
}

TEST(changes_only_the_match)
{
    static const char *const cases[][4] = {
        {"a\r\nb\r\n", "b", "x\ny", "a\r\nx\r\ny\r\n"},
        {"a\r\nb", "b", "x\ny", "a\r\nx\r\ny"},
        {"a\r\nb\nc\r\n", "b", "x\ny", "a\r\nx\ny\nc\r\n"},
        {"a\r\nb\nc\r\n", "a\nb\nc", "A\nb\nC", "A\r\nb\nC\r\n"},
        {"a\r\nb\r\n", "a\nb\n", "a\nnew\nb\n", "a\r\nnew\r\nb\r\n"},
        {"a\r\nb\nc\r\nd", "a\nb\nc\nd", "x\na\nb\nc\nd\ne", "x\r\na\r\nb\nc\r\nd\r\ne"},
        {"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "b\nc\nD", "b\nc\r\nD\n"},
        {"a\r\nb\nc\r\n\nd\n", "a\nb\nc\n\nd", "\na\nb\nc\n\nD", "\r\na\r\nb\nc\r\n\nD\n"},
        {"a\r\nb\r\n", "a\n", "", "b\r\n"},
        {"a\r\nb\r\n", "a\n", "x\r\n", "x\r\nb\r\n"},
        {"a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"},
        {"a\rb\r", "a\nb", "a\nx\nb", "a\rx\rb\r"},
        {"a\nb", "a", "z", "z\nb"},
        {"\xef\xbb\xbfz\n", "z", "é", "\xef\xbb\xbfé\n"},
        {"é\xff é è", "è", "e", "é\xff é e"},
        {"caf\xe9 \x81", "caf⟨E9⟩", "th⟨E9⟩⟨80⟩", "th\xe9\x80 \x81"},
        {"⟨E9⟩ a", "a", "⟨E9⟩", "⟨E9⟩ ⟨E9⟩"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_EDIT struct edit edit = {cases[i][1], cases[i][2], .limit = KIB};
        assert_int_equal(edit_apply(&edit, cases[i][0], strlen(cases[i][0])), EDIT_DONE);
        assert_string_equal(edit.output.data, cases[i][3]);
    }
}

TEST(refuses_what_is_not_exact)
{
    static const struct {
        const char *file, *old_text, *new_text;
        enum edit_outcome outcome;
    } cases[] = {
        {"aaa", "aa", "b", EDIT_AMBIGUOUS},
        {"a\r\nb a\nb", "a\nb", "c", EDIT_AMBIGUOUS},
        {"\tx", "    x", "y", EDIT_NO_MATCH},
        {"", "x", "y", EDIT_NO_MATCH},
        {"éé\xff", "\xef\xbf\xbd", "y", EDIT_NO_MATCH},
        {"caf\xe9", "caf", "日", EDIT_MIXES},
        {"\x95\\ x", "\\", "/", EDIT_MAY_SPLIT},
        {"\x95\\ x", "⟨95⟩", "", EDIT_MAY_SPLIT},
        {"caf\xe9", "E9", "E8", EDIT_MAY_SPLIT},
        {"x", "x", "a text that is longer than the limit", EDIT_TOO_LARGE},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_EDIT struct edit edit = {cases[i].old_text, cases[i].new_text, .limit = 16};
        assert_int_equal(edit_apply(&edit, cases[i].file, strlen(cases[i].file)), cases[i].outcome);
    }
}

static void add_random(struct buf *text, unsigned *seed, unsigned count)
{
    static const char *const pieces[] = {"a", "b", " ", "\n", "\n", "é", "è", "€", "😀"};
    while (count--)
        buf_add_text(text, pieces[(unsigned)rand_r(seed) % COUNT(pieces)]);
}

static void add_encoded(struct buf *into, enum encoding encoding, bool crlf, const char *text)
{
    encoding_add(encoding, into, 0xfeff);
    for (uint32_t code; *text;) {
        text += utf8_decode(text, strlen(text), &code);
        if (code == '\n' && crlf)
            encoding_add(encoding, into, '\r');
        encoding_add(encoding, into, code);
    }
}

TEST(editing_commutes_with_encoding)
{
    for (unsigned round = 0, seed = 1; round < 5000; round++) {
        enum {
            OLD,
            NEW,
            TAIL,
            BEFORE,
            AFTER,
            FILE_BEFORE,
            FILE_AFTER,
            PARTS
        };
        struct buf part[PARTS] = {0};
        add_random(&part[OLD], &seed, round % 4);
        buf_add_char(&part[OLD], '#');
        add_random(&part[OLD], &seed, round % 3);
        add_random(&part[NEW], &seed, round % 7);
        add_random(&part[TAIL], &seed, round % 6);
        buf_format(&part[BEFORE], "x\n%s%s", part[OLD].data, buf_text(&part[TAIL]));
        buf_format(&part[AFTER], "x\n%s%s", buf_text(&part[NEW]), buf_text(&part[TAIL]));
        enum encoding encoding = (enum encoding)(rand_r(&seed) % ENCODING_BINARY);
        bool crlf = rand_r(&seed) % 2;
        add_encoded(&part[FILE_BEFORE], encoding, crlf, part[BEFORE].data);
        add_encoded(&part[FILE_AFTER], encoding, crlf, part[AFTER].data);

        AUTO_EDIT struct edit edit = {part[OLD].data, buf_text(&part[NEW]), .limit = KIB};
        assert_int_equal(edit_apply(&edit, part[FILE_BEFORE].data, part[FILE_BEFORE].length), EDIT_DONE);
        assert_int_equal(edit.output.length, part[FILE_AFTER].length);
        assert_memory_equal(edit.output.data, part[FILE_AFTER].data, edit.output.length);
        for (size_t i = 0; i < PARTS; i++)
            buf_free(&part[i]);
    }
}

TEST(shows_where_a_near_miss_differs)
{
    static const char text[] = "int first(void)\n{\n\treturn 1;\n}\nint second(void)\n{\n\treturn 2;\n}\n";
    AUTO_BUF struct buf shown = {0};
    near_misses_add(&shown, BYTES(text), "nothing of the kind");
    assert_int_equal(shown.length, 0);
    near_misses_add(&shown, BYTES(text), "second(void)\n{\n    return 2;\n}");
    assert_non_null(text_after(shown.data, "A near miss starts at line 5, and differs at line 7:\n"
                                           "  old_string has \"    return 2;\"\n"
                                           "  the file has   \"\\treturn 2;\"\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tells_encodings_apart),           cmocka_unit_test(changes_only_the_match),
        cmocka_unit_test(refuses_what_is_not_exact),       cmocka_unit_test(editing_commutes_with_encoding),
        cmocka_unit_test(shows_where_a_near_miss_differs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
