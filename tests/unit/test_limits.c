#include <string.h>

#include "base/alloc.h"
#include "cgroup/defaults.h"
#include "cgroup/locate.h"
#include "model/limits.h"
#include "unit.h"

static const struct limits unsaid = {LIMIT_DEFAULT, LIMIT_DEFAULT, LIMIT_DEFAULT, LIMIT_DEFAULT,
                                     LIMIT_DEFAULT, LIMIT_DEFAULT, LIMIT_DEFAULT};

TEST(defaults_follow_the_host)
{
    static const struct {
        struct host_size host;
        uint64_t memory, tasks, cpu, nofile;
    } cases[] = {
        {{1 * GIB, 1, 4096}, 768 * MIB, 4096, 100, 4096},
        {{3 * GIB, 2, 524288}, 2 * GIB, 4096, 200, 65536},
        {{8 * GIB, 8, 524288}, 4 * GIB, 4096, 800, 65536},
        {{512 * GIB, 192, 524288}, 256 * GIB, 24576, 19200, 65536},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct limits limits = unsaid;
        limits_fit_defaults(&limits, &cases[i].host);
        assert_int_equal(limits.memory, cases[i].memory);
        assert_int_equal(limits.swap, 0);
        assert_int_equal(limits.tasks, cases[i].tasks);
        assert_int_equal(limits.cpu, cases[i].cpu);
        assert_int_equal(limits.nofile, cases[i].nofile);
        assert_int_equal(limits.cpu_seconds, LIMIT_NONE);
        assert_int_equal(limits.file_size, LIMIT_NONE);
        limits_fit_defaults(&limits, &cases[i].host);
        assert_true(limits.cpu_optional);
        assert_int_equal(limits_scratch_size(&limits), cases[i].memory / 2);
    }
}

TEST(what_the_operator_said_stands)
{
    struct limits limits = unsaid;
    limits.memory = LIMIT_NONE;
    limits.cpu = 50;
    limits_apply_defaults(&limits);
    assert_int_equal(limits.memory, LIMIT_NONE);
    assert_int_equal(limits.swap, LIMIT_NONE);
    assert_int_equal(limits.cpu, 50);
    assert_false(limits.cpu_optional);
    assert_in_range(limits_scratch_size(&limits), MIB, limits_measure_host().memory / 2);
}

TEST(controllers_are_whole_words)
{
    assert_int_equal(controllers_parse("cpuset,cpuacct name=memory pid\n"), 0);
    assert_int_equal(controllers_parse("cpuacct,cpu"), CONTROLLER_BIT(CONTROLLER_CPU));
    assert_string_equal(controllers_format(controllers_parse("cpuset cpu io memory pids\n"), "+").text,
                        "+memory +pids +cpu");
}

TEST(fields_are_found_by_their_whole_key)
{
    const char *text = "oom_kill_disable 7\nunder_oom 0\noom_kill 3\n";
    assert_int_equal(control_field(text, "oom_kill"), 3);
    assert_int_equal(control_field(text, "oom"), -1);
    assert_int_equal(control_field("max\n", NULL), -1);
    assert_int_equal(control_field("-1\n", NULL), -1);
    assert_int_equal(control_field("50000 100000\n", NULL), 50000);
}

TEST(membership_has_both_versions)
{
    AUTO_MEMBERSHIP struct membership membership = {0};
    membership_parse("9:name=systemd:/x\nnonsense\n4:cpu,cpuacct:/a:b\n3:pids:relative\n0::/user.slice\n",
                     &membership);
    assert_string_equal(membership.v1[CONTROLLER_CPU].names, "cpu,cpuacct");
    assert_string_equal(membership.v1[CONTROLLER_CPU].path, "/a:b");
    assert_null(membership.v1[CONTROLLER_PIDS].path);
    assert_null(membership.v1[CONTROLLER_MEMORY].path);
    assert_string_equal(membership.v2.path, "/user.slice");
}

TEST(the_mount_table_leads_to_the_folder)
{
    const char *mounts = "30 1 0:1 / /decoy rw - tmpfs cgroup rw,memory\n"
                         "31 1 0:2 /docker/abc /sys/fs/cgroup/memory ro master:3 - cgroup cgroup rw,memory\n"
                         "32 1 0:3 / /mnt/c\\040g rw - cgroup none rw,cpuacct,cpu\n"
                         "33 1 0:4 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw\n";
    static const struct {
        struct mounted_hierarchy hierarchy;
        const char *folder;
    } cases[] = {
        {{"memory", "/docker/abc"}, "/sys/fs/cgroup/memory"},
        {{"memory", "/docker/abc/job"}, "/sys/fs/cgroup/memory/job"},
        {{"memory", "/docker/abcd"}, NULL},
        {{"cpu,cpuacct", "/"}, "/mnt/c g"},
        {{"pids", "/"}, NULL},
        {{"", "/a/b"}, "/sys/fs/cgroup/unified/a/b"},
        {{"", "/../outside"}, NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *folder = hierarchy_find(&cases[i].hierarchy, mounts);
        assert_string_equal(folder ? folder : "", cases[i].folder ? cases[i].folder : "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_follow_the_host),     cmocka_unit_test(what_the_operator_said_stands),
        cmocka_unit_test(controllers_are_whole_words),  cmocka_unit_test(fields_are_found_by_their_whole_key),
        cmocka_unit_test(membership_has_both_versions), cmocka_unit_test(the_mount_table_leads_to_the_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
