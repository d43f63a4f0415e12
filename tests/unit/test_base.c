#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"

TEST(sizes_read_as_people_type_them)
{
    static const struct {
        const char *text;
        uint64_t size;
    } good[] = {{"2G", 2 * GIB},       {"2GiB", 2 * GIB}, {"512mb", 512 * MIB},
                {"1.5 G", 1536 * MIB}, {"0", 0},          {"7b", 7}};
    static const char *const bad[] = {"", "G", "-1G", "2X", "1.5", "2GG", "1,5G", "2 ", "99999999999T"};
    uint64_t size;
    for (size_t i = 0; i < COUNT(good); i++) {
        assert_int_equal(size_parse(good[i].text, &size), 0);
        assert_int_equal(size, good[i].size);
    }
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_true(size_parse(bad[i], &size) < 0);
}

TEST(paths_are_compared_by_component)
{
    AUTO_FREE char *clean = path_clean("/a/b", "../../../c//./d/");
    assert_string_equal(clean, "/c/d");
    assert_string_equal(path_beneath("/a/b", "/a"), "b");
    assert_string_equal(path_beneath("/a", "/a"), "");
    assert_string_equal(path_beneath("/a", "/"), "a");
    assert_null(path_beneath("/ab", "/a"));
    assert_true(path_is_child("/a/b", "/a"));
    assert_true(path_is_child("/a", "/"));
    assert_false(path_is_child("/a/b/b", "/a"));
    assert_false(path_is_child("/a", "/a"));
    assert_false(path_is_child("/ab", "/a"));
}

TEST(untrusted_bytes_become_text)
{
    AUTO_BUF struct buf repaired = {0};
    utf8_add_repaired(&repaired, "a\0\xc3\xa9\xed\xa0\x80\xc3", 8);
    assert_string_equal(repaired.data, "a\ufffd\u00e9\ufffd\ufffd\ufffd\ufffd");
    AUTO_FREE char *visible = text_visible("a\033[2K\r\xff\xe2\x80\x8b\u00e9");
    assert_string_equal(visible, "a\\x1b[2K\\r\\xff\\u{200b}\u00e9");
}

TEST(a_deep_locked_tree_is_removed_without_following_links)
{
    char top[] = "/tmp/stile-unit-XXXXXX";
    assert_non_null(mkdtemp(top));
    AUTO_CLOSE int dir = open(top, O_RDONLY | O_CLOEXEC);
    assert_int_equal(folder_make(dir, "kept/inside", 0700), 0);
    AUTO_BUF struct buf deep = {0};
    for (int i = 0; i < 200; i++)
        buf_add_text(&deep, i ? "/d" : "d");
    assert_int_equal(folder_make(dir, deep.data, 0700), 0);
    assert_int_equal(symlinkat("../kept", dir, "d/link"), 0);
    assert_int_equal(fchmodat(dir, "d/d", 0, 0), 0);
    assert_int_equal(tree_remove(dir, "d"), 0);
    assert_int_equal(faccessat(dir, "d", F_OK, 0), -1);
    assert_int_equal(faccessat(dir, "kept/inside", F_OK, 0), 0);
    assert_int_equal(tree_remove(AT_FDCWD, top), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_read_as_people_type_them),
        cmocka_unit_test(paths_are_compared_by_component),
        cmocka_unit_test(untrusted_bytes_become_text),
        cmocka_unit_test(a_deep_locked_tree_is_removed_without_following_links),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
