/* Each test runs twice: the second time as on a file system without O_TMPFILE. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "tools/files/replace.h"
#include "unit.h"

static bool lacks_tmpfile;
static unsigned refusals;
static int folder = -1;

/* A seccomp filter cannot see the flags of openat2, so the fault goes in here. Like the real one, it reads
 * six words however many were passed. */
__attribute__((no_sanitize("address"))) long syscall(long number, ...)
{
    long word[6];
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < COUNT(word); i++)
        word[i] = va_arg(arguments, long);
    va_end(arguments);
    if (lacks_tmpfile && number == SYS_openat2 &&
        (((struct open_how *)word[2])->flags & O_TMPFILE) == O_TMPFILE) {
        refusals++;
        errno = EOPNOTSUPP;
        return -1;
    }
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return real(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}

static int put(int old, const struct stat *status, const char *text)
{
    return replace_file(&(struct replacement){folder, "f", old, status, text, strlen(text)});
}

static int open_old(struct stat *status)
{
    unlinkat(folder, "f", 0);
    assert_int_equal(put(-1, NULL, "old"), 0);
    assert_int_equal(fchmodat(folder, "f", 0741, 0), 0);
    int fd = openat(folder, "f", O_RDONLY | O_CLOEXEC);
    assert_int_equal(fstat(fd, status), 0);
    return fd;
}

static void assert_only_file_holds(const char *text)
{
    AUTO_BUF struct buf content = {0};
    AUTO_DIR DIR *listing = folder_open(folder, ".");
    assert_int_equal(file_read(folder, "f", KIB, &content), 0);
    assert_string_equal(content.data, text);
    assert_non_null(folder_next(listing));
    assert_null(folder_next(listing));
}

TEST(replaces_and_keeps_the_mode)
{
    struct stat status;
    AUTO_CLOSE int old = open_old(&status);
    assert_int_equal(put(old, &status, "new"), 0);
    assert_only_file_holds("new");
    assert_int_equal(fstatat(folder, "f", &status, 0), 0);
    assert_int_equal(status.st_mode & 07777, 0741);
    assert_int_equal(refusals > 0, lacks_tmpfile);
}

TEST(yields_to_a_change_made_meanwhile)
{
    struct stat status;
    AUTO_CLOSE int old = open_old(&status);
    assert_int_equal(put(-1, NULL, "as if there were none"), -ESTALE);
    assert_int_equal(file_poke(folder, "f", "the user's"), 0);
    assert_int_equal(put(old, &status, "new"), -ESTALE);
    assert_only_file_holds("the user's");
}

TEST(a_write_that_fails_halfway_leaves_nothing)
{
    struct stat status;
    struct rlimit limit;
    AUTO_CLOSE int old = open_old(&status);
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, limit.rlim_max});
    int failure = put(old, &status, "longer than the limit");
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_int_equal(failure, -EFBIG);
    assert_only_file_holds("old");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replaces_and_keeps_the_mode),
        cmocka_unit_test(yields_to_a_change_made_meanwhile),
        cmocka_unit_test(a_write_that_fails_halfway_leaves_nothing),
    };
    char path[] = "/tmp/stile-replace.XXXXXX";
    signal(SIGXFSZ, SIG_IGN);
    if (!mkdtemp(path))
        return 1;
    folder = open(path, O_PATH | O_CLOEXEC);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    lacks_tmpfile = true;
    failed += cmocka_run_group_tests(tests, NULL, NULL);
    return tree_remove(AT_FDCWD, path) < 0 || failed;
}
