#include "unit.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "history/catalog.h"
#include "history/codec.h"
#include "history/diff.h"
#include "history/ignore.h"
#include "history/index.h"
#include "history/record.h"

static unsigned draw(uint64_t *seed, unsigned below)
{
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)(*seed >> 33) % below;
}

TEST(a_table_agrees_with_an_array)
{
    enum {
        KEYS = 300
    };
    char keys[KEYS][12];
    bool present[KEYS] = {0};
    struct table table = {0};
    uint64_t seed = 1;
    for (unsigned i = 0; i < KEYS; i++)
        snprintf(keys[i], sizeof keys[i], "%u", i);
    for (int round = 0; round < 5000; round++) {
        unsigned key = draw(&seed, KEYS);
        size_t count = 0;
        present[key] = draw(&seed, 3);
        if (present[key])
            table_put(&table, keys[key], keys[key]);
        else
            table_remove(&table, keys[key]);
        for (unsigned i = 0; i < KEYS; i++) {
            assert_ptr_equal(table_get(&table, keys[i]), present[i] ? keys[i] : NULL);
            count += present[i];
        }
        assert_int_equal(table.count, count);
    }
    table_free(&table);
}

static bool is_path(const char *text)
{
    struct decoder decoder = {text, strlen(text) + 1};
    decode_path(&decoder);
    return !decoder.failed;
}

TEST(only_clean_absolute_paths_are_read)
{
    static const char *const good[] = {"/a", "/a/.b", "/a/...", "/..a/b."};
    static const char *const bad[] = {"", "/", "a", "/a/", "//a", "/a/..", "/../a", "/a/./b"};
    for (size_t i = 0; i < COUNT(good); i++)
        assert_true(is_path(good[i]));
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(is_path(bad[i]));
}

static struct version file_version(unsigned char content)
{
    return (struct version){.mode = S_IFREG | 0644, .flags = VERSION_KEPT, .modified = -1, .hash = {content}};
}

TEST(any_damage_to_a_record_is_noticed)
{
    AUTO_RECORD struct record record = {.number = 7, .summary = xstrdup("rm f")}, read = {0};
    AUTO_BUF struct buf bytes = {0};
    struct version version = file_version(1);
    changes_put(&record.changes, "/w/f", &version, &(struct version){0});
    record_encode(&record, &bytes);
    for (size_t i = 0; i < bytes.length; i++) {
        AUTO_RECORD struct record damaged = {0};
        assert_int_equal(record_decode(bytes.data, i, &damaged), -EBADMSG);
        bytes.data[i] ^= 1;
        assert_int_equal(record_decode(bytes.data, bytes.length, &damaged), -EBADMSG);
        bytes.data[i] ^= 1;
    }
    assert_int_equal(record_decode(bytes.data, bytes.length, &read), 0);
    assert_string_equal(read.summary, "rm f");
    assert_memory_equal(&changes_get(&read.changes, "/w/f")->before, &version, sizeof version);
}

static void begin(struct index *index, uint64_t token, unsigned flags, const char *root)
{
    struct open_call call = {.token = token, .flags = flags, .id = "", .summary = ""};
    strv_add(&call.roots, root);
    index_begin_call(index, &call);
    strv_free(&call.roots);
}

static void write_file(struct index *index, const char *path, unsigned char content, bool own)
{
    struct version version = file_version(content);
    index_set(index, path, &version, own);
}

static void assert_credited(const struct index *index, uint64_t token, const char *expected)
{
    AUTO_FREE struct change **changes = changes_sorted(&index_find_call(index, token)->credited);
    AUTO_BUF struct buf paths = {0};
    for (struct change **change = changes; *change; change++)
        buf_add_text(&paths, (*change)->path);
    assert_string_equal(buf_text(&paths), expected);
}

TEST(every_reader_of_the_log_credits_the_same_calls)
{
    struct index writer = {.fd = -1}, reader = {.fd = -1};
    write_file(&writer, "/w/same", 1, false);
    begin(&writer, 1, CALL_BACKGROUND, "/w");
    begin(&writer, 2, CALL_STAGED, "/w");
    write_file(&writer, "/w/job", 1, false);
    begin(&writer, 3, 0, "/w");
    write_file(&writer, "/w/call", 1, false);
    write_file(&writer, "/w/undone", 1, true);
    write_file(&writer, "/other/f", 1, false);
    write_file(&writer, "/w/same", 2, false);
    write_file(&writer, "/w/same", 1, false);
    encode_frame_end(&writer.unwritten);
    assert_int_equal(index_replay(&reader, writer.unwritten.data, writer.unwritten.length - 1), 0);
    assert_int_equal(index_replay(&reader, writer.unwritten.data, writer.unwritten.length),
                     writer.unwritten.length);
    struct index *both[] = {&writer, &reader};
    for (size_t i = 0; i < COUNT(both); i++) {
        assert_credited(both[i], 1, "/w/job");
        assert_credited(both[i], 2, "");
        assert_credited(both[i], 3, "/w/call");
        assert_int_equal(changes_count(&index_find_call(both[i], 2)->seen), 3);
        index_clear(both[i]);
    }
}

static uint64_t draw_field(uint64_t *seed)
{
    static const uint64_t edges[] = {0, 0, 1, 127, 128, INT64_MAX, (uint64_t)INT64_MAX + 1, UINT64_MAX};
    return draw(seed, 3) ? edges[draw(seed, COUNT(edges))] : *seed;
}

TEST(entries_are_read_as_they_were_written)
{
    static const char *const paths[] = {"/a", "/a/b", "/a/bc", "/ab", "/z/\xff"};
    struct entry_context writer = {0}, reader = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        AUTO_BUF struct buf bytes = {0};
        const char *path = paths[draw(&seed, COUNT(paths))];
        struct version version = {draw(&seed, 2), draw(&seed, 2), draw(&seed, 2), draw(&seed, 4)};
        version.size = draw_field(&seed);
        version.inode = draw_field(&seed);
        version.modified = (int64_t)draw_field(&seed);
        version.touched = (int64_t)draw_field(&seed);
        version.hash[HASH_SIZE - 1] = version.flags & VERSION_KEPT;
        encode_entry(&bytes, &writer, path, &version);
        struct decoder decoder = {bytes.data, bytes.length};
        struct version read = decode_entry(&decoder, &reader);
        assert_true(!decoder.failed && !decoder.left);
        assert_string_equal(reader.path, path);
        assert_memory_equal(&read, &version, sizeof version);
    }
}

TEST(a_catalog_finds_each_entry_of_a_key_file)
{
    enum {
        ENTRIES = 500,
        KEYS = 200
    };
    struct packed entries[ENTRIES];
    AUTO(catalog_free) struct catalog catalog = {0};
    AUTO_BUF struct buf keys = {0};
    uint64_t end = 0, read_end;
    for (uint64_t i = 0; i < ENTRIES; i++) {
        uint64_t size = i % KEYS * 1000 + 1;
        entries[i] = (struct packed){i % KEYS << 40, catalog_offset(end, size), size};
        end = entries[i].offset + size;
        catalog_encode(&keys, &entries[i]);
    }
    assert_true(catalog_decode(&catalog, 1, keys.data, keys.length, &read_end));
    assert_int_equal(read_end, end);
    for (size_t i = ENTRIES - KEYS; i < ENTRIES; i++) {
        const struct packed *found = NULL;
        for (size_t same = i; same < ENTRIES; same -= KEYS) {
            found = catalog_find(&catalog, entries[i].key, entries[i].size, found);
            assert_int_equal(found ? found->offset : UINT64_MAX, entries[same].offset);
        }
        assert_null(catalog_find(&catalog, entries[i].key, entries[i].size, found));
    }
    assert_false(catalog_decode(&catalog, 2, keys.data, keys.length - 1, &read_end));
    assert_int_equal(catalog.count, 2 * ENTRIES - 1);
}

TEST(ignore_rules_mean_what_they_do_to_git)
{
    static const struct {
        const char *rules, *path;
        bool folder, ignored;
    } cases[] = {
        {"d", "/w/a/d", true, true},
        {"d/", "/w/a/d", false, false},
        {"/d", "/w/a/d", true, false},
        {"/d/", "/w/d", true, true},
        {"a/d", "/w/x/a/d", true, false},
        {"**/d", "/w/d", true, true},
        {"**/a/d", "/w/a/a/d", true, true},
        {"a/**/d", "/w/a/d", true, true},
        {"a/**/d", "/w/a/x/y/d", true, true},
        {"a/**", "/w/a", true, false},
        {"a/**", "/w/a/x/y", false, true},
        {"a/*", "/w/a/x/y", true, false},
        {"a**d", "/w/a/d", true, false},
        {"d\n!d", "/w/d", true, false},
        {"!d\nd", "/w/d", true, true},
        {"#d", "/w/#d", true, false},
        {"\\#d", "/w/#d", true, true},
        {"\\!d", "/w/!d", true, true},
        {"d  \r\n", "/w/d", true, true},
        {"d\\ ", "/w/d ", true, true},
        {" d", "/w/d", true, false},
        {"[a-c]?", "/w/bx", true, true},
        {"*", "/w/.d", true, true},
        {"/\n!\n!/", "/w/d", true, false},
        {"\xef\xbb\xbf*", "/w/d", true, true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(ignore_free) struct ignore_rules rules = {0};
        ignore_parse(&rules, "/w", cases[i].rules, strlen(cases[i].rules));
        if (ignore_matches(&rules, cases[i].path, cases[i].folder) != cases[i].ignored)
            fail_msg("%s against %s", cases[i].path, cases[i].rules);
    }
}

/* Applies a diff of texts whose lines are one letter each, and returns the number of edits. */
static size_t apply_diff(const char *diff, const char *before, struct buf *into)
{
    size_t edits = 0, at = 0;
    for (const char *line = diff; *line; line = strchr(line, '\n') + 1) {
        if (line[0] == '@') {
            char *rest;
            size_t start = strtoul(line + strlen("@@ -"), &rest, 10);
            start = 2 * (start - (strtoul(rest + 1, NULL, 10) > 0));
            assert_true(start >= at);
            buf_add(into, before + at, start - at);
            at = start;
            continue;
        }
        if (line[0] != '+') {
            assert_int_equal(before[at], line[1]);
            at += 2;
        }
        if (line[0] != '-')
            buf_add(into, line + 1, 2);
        edits += line[0] != ' ';
    }
    buf_add_text(into, before + at);
    return edits;
}

#define SHORT 40

static size_t fewest_edits(const struct buf *before, const struct buf *after)
{
    size_t edits[SHORT + 1][SHORT + 1];
    for (size_t x = 0; x <= before->length / 2; x++) {
        for (size_t y = 0; y <= after->length / 2; y++) {
            if (!x || !y)
                edits[x][y] = x + y;
            else if (before->data[2 * x - 2] == after->data[2 * y - 2])
                edits[x][y] = edits[x - 1][y - 1];
            else
                edits[x][y] = 1 + (edits[x - 1][y] < edits[x][y - 1] ? edits[x - 1][y] : edits[x][y - 1]);
        }
    }
    return edits[before->length / 2][after->length / 2];
}

static void check_random_diff(uint64_t *seed, unsigned lines, unsigned rarity)
{
    AUTO_BUF struct buf before = {0}, after = {0}, diff = {0}, applied = {0};
    for (unsigned i = 0; i < lines; i++) {
        char line[] = {(char)('a' + draw(seed, 4)), '\n'};
        if (draw(seed, rarity))
            buf_add(&before, line, 2);
        if (draw(seed, rarity))
            buf_add(&after, line, 2);
    }
    diff_add(&diff, (struct diff_text){buf_text(&before), before.length},
             (struct diff_text){buf_text(&after), after.length});
    size_t edits = apply_diff(buf_text(&diff), buf_text(&before), &applied);
    assert_string_equal(buf_text(&applied), buf_text(&after));
    if (lines <= SHORT)
        assert_int_equal(edits, fewest_edits(&before, &after));
    else
        assert_true(edits > DIFF_EDITS_MAX);
}

TEST(diffs_apply_and_are_shortest)
{
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++)
        check_random_diff(&seed, draw(&seed, SHORT + 1), 2 + draw(&seed, 20));
    check_random_diff(&seed, 20000, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_agrees_with_an_array),
        cmocka_unit_test(only_clean_absolute_paths_are_read),
        cmocka_unit_test(any_damage_to_a_record_is_noticed),
        cmocka_unit_test(every_reader_of_the_log_credits_the_same_calls),
        cmocka_unit_test(entries_are_read_as_they_were_written),
        cmocka_unit_test(a_catalog_finds_each_entry_of_a_key_file),
        cmocka_unit_test(ignore_rules_mean_what_they_do_to_git),
        cmocka_unit_test(diffs_apply_and_are_shortest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
