#include "unit.h"

#include <string.h>

#include "base/text.h"
#include "tools/web/slice.h"

static unsigned draw(uint64_t *seed, unsigned below)
{
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)(*seed >> 33) % below;
}

/* Lines and pages are sometimes far shorter than a slice, and sometimes far longer. */
static size_t make_document(uint64_t seed, struct buf *text)
{
    static const char *const letters[] = {"a", " ", "é", "€", "😀"};
    size_t pages = seed % 2;
    unsigned line = 1 + draw(&seed, 3) * 20000, page = 100 + draw(&seed, 3) * 15000;
    for (unsigned left = 1 + draw(&seed, 60000); left--;) {
        buf_add_text(text, draw(&seed, line + 40) ? letters[draw(&seed, COUNT(letters))] : "\n");
        if (pages && !draw(&seed, page))
            buf_format(text, "\f[Page %zu]\n", ++pages);
    }
    return pages;
}

TEST(slices_join_to_the_whole)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        AUTO_BUF struct buf text = {0}, joined = {0};
        size_t pages = make_document(seed, &text);
        for (struct slice slice = {.more = true}; slice.more;) {
            assert_int_equal(slice_cut(&text, pages, slice.next, &slice, &(struct error){0}), 0);
            assert_in_range(slice.length, 1, SLICE_BYTES);
            assert_true(utf8_valid(slice.text, slice.length));
            buf_add(&joined, slice.text, slice.length);
        }
        assert_true(text_equal(joined.data, text.data));
    }
}

TEST(page_ranges)
{
    static const char *const bad[] = {"", "0", "-3", "3-2", "1,2", "a", "1-2-3", "99999999999999999999999"};
    struct position position = {0};
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_true(slice_parse_pages(bad[i], &position, &(struct error){0}) < 0);
    AUTO_BUF struct buf text = {0};
    struct slice slice;
    buf_add_text(&text, "one\ftwo\fthree");
    assert_int_equal(slice_parse_pages(" 2 - ", &position, &(struct error){0}), 0);
    position.offset = 2;
    assert_int_equal(slice_cut(&text, 3, position, &slice, &(struct error){0}), 0);
    assert_string_equal(slice.text, "wo\fthree");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(slices_join_to_the_whole),
                                       cmocka_unit_test(page_ranges)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
