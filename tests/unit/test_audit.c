#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "audit/audit.h"
#include "audit/read.h"
#include "base/alloc.h"
#include "base/file.h"

#define FIRST_SEGMENT "audit/000000000001.jsonl"

static int enter_scratch(void **state)
{
    char *path = *state = xstrdup("/tmp/stile-audit.XXXXXX");
    return mkdtemp(path) ? chdir(path) : -1;
}

static int leave_scratch(void **state)
{
    AUTO_FREE char *path = *state;
    return tree_remove(AT_FDCWD, path);
}

static struct audit *open_trail(uint64_t budget)
{
    struct audit *audit = NULL;
    assert_int_equal(audit_open(".", budget, &audit, &(struct error){0}), 0);
    return audit;
}

static int append_to(struct audit *audit, int count)
{
    AUTO_JSON json_t *details = json_pack("{ss si}", "summary", "TOKEN=fake make", "seq", 0);
    int r = 0;
    while (r == 0 && count--)
        r = audit_append(audit, "intent", details, &(struct error){0});
    return r;
}

static void append(int count, uint64_t budget)
{
    struct audit *audit = open_trail(budget);
    assert_int_equal(append_to(audit, count), 0);
    audit_close(audit);
}

/* `faults` is like "edited 3,removed 5,". */
static struct audit_verdict expect_faults(const char *faults)
{
    struct audit_verdict verdict;
    AUTO_BUF struct buf got = {0};
    assert_int_equal(audit_read(".", NULL, &verdict, &(struct error){0}), 0);
    size_t index;
    json_t *fault;
    json_array_foreach (verdict.faults, index, fault)
        buf_format(&got, "%s %lld,", json_string_value(json_object_get(fault, "fault")),
                   json_integer_value(json_object_get(fault, "record")));
    json_decrefp(&verdict.faults);
    assert_string_equal(buf_text(&got), faults);
    return verdict;
}

static struct buf content_of(const char *path)
{
    struct buf content = {0};
    assert_int_equal(file_read(AT_FDCWD, path, MIB, &content), 0);
    return content;
}

static void put(const char *path, const struct buf *content, size_t length)
{
    assert_int_equal(file_replace(AT_FDCWD, path, content->data, length, 0600), 0);
}

TEST(a_record_is_json_with_the_time_and_no_secret)
{
    time_t before = time(NULL);
    append(1, 0);
    AUTO_BUF struct buf line = content_of(FIRST_SEGMENT);
    AUTO_JSON json_t *record = json_loads(line.data, JSON_REJECT_DUPLICATES, NULL);
    assert_string_equal(json_string_value(json_object_get(record, "summary")), "TOKEN=[redacted] make");
    assert_int_equal(json_integer_value(json_object_get(record, "seq")), 1);
    struct tm parts = {0};
    assert_non_null(strptime(json_string_value(json_object_get(record, "time")), "%FT%T", &parts));
    assert_in_range(timegm(&parts), before, time(NULL) + 1);
}

TEST(every_changed_byte_and_every_cut_is_found)
{
    append(3, 0);
    AUTO_BUF struct buf good = content_of(FIRST_SEGMENT);
    size_t each = good.length / 3;
    for (size_t at = 0; at < good.length; at++) {
        AUTO_FREE char *cut = xformat("cut_off %zu,", at / each + 1);
        AUTO_FREE char *edited = xformat("edited %zu,", at / each + 1);
        put(FIRST_SEGMENT, &good, at);
        expect_faults(cut);
        if (good.data[at] == '\n')
            continue;
        good.data[at] ^= 1;
        put(FIRST_SEGMENT, &good, good.length);
        good.data[at] ^= 1;
        expect_faults(edited);
    }
}

TEST(a_cut_stays_visible_after_more_records)
{
    append(3, 0);
    AUTO_BUF struct buf good = content_of(FIRST_SEGMENT);
    put(FIRST_SEGMENT, &good, good.length / 3);
    append(2, 0);
    assert_int_equal(expect_faults("removed 2,").records, 3);
}

TEST(a_crash_at_any_byte_leaves_it_verifiable)
{
    append(1, 0);
    AUTO_BUF struct buf head = content_of("audit/head");
    append(1, 0);
    AUTO_BUF struct buf both = content_of(FIRST_SEGMENT);
    for (size_t length = both.length / 2 + 1; length <= both.length; length++) {
        put("audit/head", &head, head.length);
        put(FIRST_SEGMENT, &both, length);
        assert_int_equal(expect_faults("").unfinished, length < both.length);
        append(1, 0);
        assert_int_equal(expect_faults("").records, 3);
    }
}

TEST(a_lost_head_or_key_stops_the_writer)
{
    static const char *const files[] = {"audit/key", "audit/head"};
    append(2, 0);
    for (size_t i = 0; i < COUNT(files); i++) {
        struct audit *audit;
        assert_int_equal(rename(files[i], "aside"), 0);
        assert_int_equal(audit_open(".", 0, &audit, &(struct error){0}), -EBADMSG);
        expect_faults("head 0,");
        assert_int_equal(rename("aside", files[i]), 0);
        expect_faults("");
    }
}

TEST(a_deleted_trail_is_not_written_into_the_void)
{
    struct audit *audit = open_trail(0);
    assert_int_equal(append_to(audit, 2), 0);
    assert_int_equal(tree_remove(AT_FDCWD, "audit"), 0);
    assert_int_equal(append_to(audit, 1), 0);
    audit_close(audit);
    assert_int_equal(expect_faults("").records, 1);
}

TEST(rotation_keeps_to_the_budget)
{
    for (int round = 0; round < 40; round++) {
        append(37, AUDIT_BUDGET_MIN);
        uint64_t total = 0;
        AUTO_DIR DIR *folder = folder_open(AT_FDCWD, "audit");
        struct stat status;
        for (struct dirent *entry; (entry = folder_next(folder));)
            if (strstr(entry->d_name, ".jsonl") && fstatat(dirfd(folder), entry->d_name, &status, 0) == 0)
                total += (uint64_t)status.st_size;
        assert_in_range(total, round > 10 ? AUDIT_BUDGET_MIN / 2 : 1, AUDIT_BUDGET_MIN);
    }
    struct audit_verdict verdict = expect_faults("");
    assert_int_equal(verdict.last, 40 * 37);
    AUTO_FREE char *oldest = xformat("audit/%s", segment_name(verdict.first).text);
    AUTO_FREE char *fault = xformat("removed %llu,", (unsigned long long)verdict.first);
    assert_int_equal(unlink(oldest), 0);
    expect_faults(fault);
}

static void *append_many(void *audit)
{
    return append_to(audit, 300) == 0 ? audit : NULL;
}

TEST(processes_and_threads_share_one_chain)
{
    enum {
        PROCESSES = 4
    };
    for (int i = 0; i < PROCESSES; i++)
        if (fork() == 0) {
            struct audit *audit = open_trail(AUDIT_BUDGET_MIN);
            pthread_t thread;
            void *other = NULL;
            _exit(pthread_create(&thread, NULL, append_many, audit) || !append_many(audit) ||
                  pthread_join(thread, &other) || !other);
        }
    for (int ended = 0, status; ended < PROCESSES; expect_faults(""))
        if (waitpid(-1, &status, WNOHANG) > 0) {
            assert_int_equal(status, 0);
            ended++;
        }
    assert_int_equal(expect_faults("").last, PROCESSES * 2 * 300);
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(a_record_is_json_with_the_time_and_no_secret),
        IN_SCRATCH(every_changed_byte_and_every_cut_is_found),
        IN_SCRATCH(a_cut_stays_visible_after_more_records),
        IN_SCRATCH(a_crash_at_any_byte_leaves_it_verifiable),
        IN_SCRATCH(a_lost_head_or_key_stops_the_writer),
        IN_SCRATCH(a_deleted_trail_is_not_written_into_the_void),
        IN_SCRATCH(rotation_keeps_to_the_budget),
        IN_SCRATCH(processes_and_threads_share_one_chain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
