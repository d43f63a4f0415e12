/* These scripts are only classified. None is run. */
#include "unit.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/path.h"
#include "shell/classify.h"

#define ANY_NEEDS (~0U)

static bool is_in_tmp(const void *context __attribute__((unused)), const char *path)
{
    return path_beneath(path, "/tmp");
}

static const struct surroundings surroundings = {"/ws", "/home/dev", is_in_tmp, NULL};

static void expect_all(const char *const *scripts, size_t count, enum shell_class class, unsigned needs)
{
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) {
        AUTO_CLASSIFICATION struct classification result;
        classify_script(&surroundings, scripts[i], strlen(scripts[i]), &result);
        if (result.class == class && (needs == ANY_NEEDS || result.needs == needs))
            continue;
        print_error("%s\n    is %s with needs %u: %s\n", scripts[i], class_name(result.class), result.needs,
                    result.reason);
        wrong++;
    }
    assert_int_equal(wrong, 0);
}

TEST(readers_are_read_only)
{
    static const char *const scripts[] = {
        "ls -la | grep -v x | sort -k2 -t: | uniq -c | head -n 5",
        "set -eo pipefail; git log",
        "cat f 2>/dev/null >&2 2>&1 <g",
        "echo \"rm -rf /; sudo x > y\" '$(rm x)' \\> z # > f",
        "cat <<'E'\n`rm -rf x` $(rm y)\nE",
        "echo \"---\"",
        "/usr/bin/ls; \\ls; l''s",
        "echo $(date +%s) `pwd` $((1 > 2)) <(ls)",
        "[[ a > b && $x =~ ^(a|b)$ ]] && (( 1 > 2 ))",
        "if test -f a; then cat a; else echo no; fi",
        "for f in *.c; do sed -n 1p \"$f\"; done",
        "while IFS= read -r line; do echo \"$line\"; done <f",
        "case $1 in a|b) ls;; *) pwd;; esac",
        "LC_ALL=C GIT_PAGER=cat env -i TZ=UTC timeout -s KILL 5 nice -n 3 ls",
        "find . -name '*.c' -o -name -delete -exec grep -l x {} + | xargs -0 -n1 wc -l",
        "find \"$HOME\" \"$PWD\" -name \"$x\" -exec sed -n 1p {} \\;",
        "bash -ec 'ls | wc'",
        "command -v rm",
        "sed -n '/w x/p; s/e/w/g; s/[/]/w/; y/w/e/; $a w file' f",
        "sed -n 'w /dev/stdout' f",
        "awk -F: '$3 > 5 || /a|b/ { print ($1 > 2), \"a > b | system\" }' f",
        "awk '{ print > \"/dev/stderr\" }'",
        "sort -to f",
        "uniq -f 1 f",
        "tar tzf a.tgz; gzip -dc a.gz; unzip -l a.zip",
        "dd if=a of=/dev/null",
        "ls | tee /dev/stderr >(wc)",
        "date -Iseconds -d yesterday",
        "rg --pretty x",
        "git -C sub --no-pager -c color.ui=never diff --stat HEAD~1",
        "git config user.email; git config --global --get-regexp a b; git config -l",
        "git branch; git branch -avv; git branch --contains x",
        "git tag -l 'v*'; git remote -v; git stash list",
        "python3 --version",
    };
    expect_all(scripts, COUNT(scripts), CLASS_READ_ONLY, 0);
}

TEST(writers_are_mutating)
{
    static const char *const scripts[] = {
        "echo a > f",
        "echo a >> f",
        "echo a &> f",
        "echo a >& f",
        "cat <> f",
        "{ ls; } > f",
        "echo a > \"$f\"",
        "cat <<E\n$(rm x)\nE",
        "echo \"${x:-$(rm x)}\"",
        "echo \"$\\\n(rm x)\"",
        "echo `touch f`",
        "cat <(rm x)",
        "a=(1 $(rm x))",
        "[[ -n $(rm x) ]]",
        "case $(rm x) in a) ;; esac",
        "$'\\x72m' x",
        "ls | tee f",
        "sed -i s/a/b/ f",
        "sed -ni.bak p f",
        "sed --in-pl s/a/b/ f",
        "sed 's/a/b/w out' f",
        "sed -e p -e '1{w out' -e '}' f",
        "awk '{ print $1 > \"out\" }' f",
        "awk '{ printf(\"%s\", $1) >> $2 }' f",
        "awk '{ print $1,\n$2 > \"out\" }' f",
        "sort -o f f",
        "sort f -ruof",
        "sort --out=f f",
        "uniq a b",
        "xxd a b",
        "shuf -o f f",
        "tree -o f",
        "find . -delete",
        "find . -fprint f",
        "find . -exec rm {} \\;",
        "find . -exec ls {} + -delete",
        "ls | xargs rm",
        "xargs -I% mv % d",
        "env A=b timeout 5 nice rm x",
        "/usr/bin/time -o f ls",
        "sh -c 'bash -c \"rm x\"'",
        "trap 'rm x' EXIT",
        "tar xf a.tar",
        "tar -czf a.tgz d",
        "gzip f",
        "dd if=a of=b",
        "git diff --output=f",
        "git clean -fd",
        "rm -rf build node_modules ./* ~/project/x /usr/local/x",
        "find ~ -name '*.pyc' -delete",
        "cp /tmp/a b",
        "mv a /tmp/b",
        "ln -s /tmp/a",
        "touch /tmp/../ws/f",
        "if a=1; then cd /tmp; fi; touch f",
        "(cd /tmp); touch f",
        "cd /tmp & touch f",
        "f=$(mktemp); f=out; echo a >\"$f\"",
    };
    expect_all(scripts, COUNT(scripts), CLASS_MUTATING, NEED_WRITE);
}

TEST(git_writers_need_git)
{
    static const char *const scripts[] = {
        "git commit -m x",
        "git -C sub add .",
        "git branch t",
        "git branch -D t",
        "git branch --set-upstream-to=origin/main",
        "git tag v1",
        "git stash",
        "git stash -- list",
        "git config user.email x",
        "git config --unset user.email",
        "git symbolic-ref HEAD refs/heads/x",
        "git hash-object -w f",
        "env git init",
    };
    expect_all(scripts, COUNT(scripts), CLASS_MUTATING, NEED_WRITE | NEED_GIT);
}

TEST(temporary_files_need_nothing)
{
    static const char *const scripts[] = {
        "echo a > /tmp/f",
        "sort -o /tmp/f f",
        "mkdir -p /tmp/d && cp f /tmp/d/",
        "cd /tmp && touch f",
        "f=$(mktemp); echo 42 >\"$f\"; cat \"$f\"; rm \"$f\"",
    };
    expect_all(scripts, COUNT(scripts), CLASS_MUTATING, 0);
}

TEST(what_cannot_be_judged_is_complex)
{
    static const char *const scripts[] = {
        "make",
        "./ls",
        "/tmp/bin/ls",
        "./reboot",
        "PATH=. ls",
        "export PATH=.:$PATH; ls",
        "read PATH; ls",
        "printf -v PATH .; ls",
        "for PATH in .; do ls; done",
        "env LD_PRELOAD=./x.so ls",
        "GIT_EXTERNAL_DIFF=x git diff",
        "$command",
        "l{s,}",
        "eval ls",
        "source f",
        "echo ls | sh",
        "bash f",
        "bash -c \"ls $x\"",
        "bash --rcfile f -ic ls",
        "sh -c '[[ a > b ]]'",
        "ls() { :; }; ls",
        "env -S 'ls -l'",
        "env --un ls rm x",
        "timeout $t ls",
        "sed $flags p f",
        "sed \"s/a/$b/\" f",
        "sed e f",
        "sed s/a/b/e f",
        "sed -f script f",
        "awk 'BEGIN { system(\"x\") }'",
        "awk '{ print | \"sh\" }'",
        "awk '{ \"date\" | getline d }'",
        "awk -f program",
        "gawk -i inplace 1 f",
        "sort \"$f\"",
        "sort {-o,f}",
        "sort --compress-program=x f",
        "for f in -i; do sed \"$f\" p g; done",
        "ls | xargs sort",
        "uniq *.txt",
        "find $where",
        "find . -name $x",
        "find . -unheard-of",
        "find . -exec {} \\;",
        "find . -exec sh -c 'echo {}' \\;",
        "rg --pre x y",
        "fd -x rm",
        "date -s now",
        "date 01010101",
        "tar tf a -I x",
        "tar tf host:a",
        "git -c core.pager=x log",
        "git grep -O x",
        "cat </dev/tcp/localhost/1",
        "x='a[$(rm f)]'; echo $((x))",
        "echo ${x@P}",
        "echo \"${x:-'$(rm f)'}\"",
        "mkfs.ext4 disk.img",
        "curl localhost",
        "ls 'unclosed",
    };
    expect_all(scripts, COUNT(scripts), CLASS_COMPLEX, NEED_WRITE | NEED_NETWORK);
}

TEST(the_short_list_is_dangerous)
{
    static const char *const scripts[] = {
        "sudo ls",
        "ls && env /usr/bin/sudo ls",
        "echo $(su -c ls)",
        "bash <<E\nreboot\nE",
        "systemctl poweroff",
        "rm -rf /",
        "rm -fr /*",
        "rm --recursive ~",
        "rm -r \"$HOME\"/",
        "cd; rm -rf *",
        "rm -rf /usr/../etc",
        "chmod -R 777 /",
        "find / -delete",
        "dd if=/dev/zero of=/dev/sda",
        "dd if=/dev/sda of=f",
        "cat f > /dev/nvme0n1",
        "mkfs.ext4 /dev/sdb1",
        "sudo ls\nfi",
    };
    expect_all(scripts, COUNT(scripts), CLASS_DANGEROUS, ANY_NEEDS);
}

TEST(git_is_seen_inside_complex_scripts)
{
    static const char *const scripts[] = {
        "make && git commit -m x", "f() { git add .; }; f", "eval \"git add $x\"",
        "/opt/git/bin/git commit", "git my-alias",          "shopt -s extglob\ngit add !(a)",
    };
    expect_all(scripts, COUNT(scripts), CLASS_COMPLEX, NEED_WRITE | NEED_GIT | NEED_NETWORK);
}

TEST(paths_are_named_but_patterns_and_text_are_not)
{
    static const char script[] = "echo /a; grep /b ~/c; sed -n /d/p ../e; cd /f; ls g/*.h $x >i";
    AUTO_CLASSIFICATION struct classification result;
    classify_script(&surroundings, script, strlen(script), &result);
    AUTO_FREE char *paths = strv_join(&result.paths, " "), *written = strv_join(&result.written, " ");
    assert_string_equal(paths, "/home/dev/c /e /f /f/i /f/g");
    assert_string_equal(written, "/f/i");
}

TEST(an_argument_list_meets_no_shell)
{
    AUTO_CLASSIFICATION struct classification plain = {0}, wrapped = {0};
    classify_argv(&surroundings, (char *[]){"echo", "$(rm x)", ">", "f", NULL}, &plain);
    assert_int_equal(plain.class, CLASS_READ_ONLY);
    classify_argv(&surroundings, (char *[]){"bash", "-c", "echo > f", NULL}, &wrapped);
    assert_int_equal(wrapped.class, CLASS_MUTATING);
}

TEST(wrappers_count_towards_the_depth)
{
    static const char *const wrappers[] = {"env ", "xargs ", "eval ", "find -exec "};
    for (size_t i = 0; i < COUNT(wrappers); i++) {
        AUTO_BUF struct buf script = {0};
        while (script.length < SHELL_SIZE_MAX - 20)
            buf_add_text(&script, wrappers[i]);
        AUTO_CLASSIFICATION struct classification result;
        classify_script(&surroundings, script.data, script.length, &result);
        assert_int_equal(result.status, PARSE_TOO_DEEP);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(readers_are_read_only),
        cmocka_unit_test(writers_are_mutating),
        cmocka_unit_test(git_writers_need_git),
        cmocka_unit_test(temporary_files_need_nothing),
        cmocka_unit_test(what_cannot_be_judged_is_complex),
        cmocka_unit_test(the_short_list_is_dangerous),
        cmocka_unit_test(git_is_seen_inside_complex_scripts),
        cmocka_unit_test(paths_are_named_but_patterns_and_text_are_not),
        cmocka_unit_test(an_argument_list_meets_no_shell),
        cmocka_unit_test(wrappers_count_towards_the_depth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
