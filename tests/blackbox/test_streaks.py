"""The mediator takes short cuts for a thread that makes call after call. They change none of its results."""
import os
import subprocess

import pytest

from harness import PATIENCE, WITHOUT_NAMESPACES, eventually, need

MEDIATE = ("--auto", "--mediate")
PRELUDE = """
import ctypes, os, sys, threading, time
def write(name, **options):
    os.close(os.open(name, os.O_CREAT | os.O_WRONLY, 0o644, **options))
def streak(prefix="f", after=lambda: None, count=300):
    for number in range(count):
        write(f"{prefix}{number}")
        after()
"""
# Until its exec, the child has its parent's memory. Both programs have the name at one address.
SPAWN = r"""
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
char name[16] = "parents";
int main(int count, char **words)
{
    if (count > 1)
        return write(creat(strcpy(name, "childs"), 0644), "child", 5) != 5;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 100; i++)
        posix_spawn_file_actions_addopen(&actions, 9, "/dev/null", O_WRONLY, 0);
    pid_t child;
    int status = 1;
    if (posix_spawn(&child, words[0], &actions, NULL, (char *[]){words[0], "child", NULL}, NULL) == 0)
        waitpid(child, &status, 0);
    return status != 0;
}
"""


def run(box, program):
    (box.ws / "program.py").write_text(PRELUDE + program)
    result = box.run("/usr/bin/python3 program.py", *MEDIATE)
    assert "mediator" in result["enforced"]
    assert (result["exit_code"], result["stderr"]) == (0, "")
    return result["stdout"].strip()


@pytest.fixture
def processors():
    need(len(os.sched_getaffinity(0)) > 1, "two processors")
    return sorted(os.sched_getaffinity(0))


def test_a_thread_keeps_its_processors(box, processors):
    assert run(box, """
for chosen in os.sched_getaffinity(0), *({one} for one in os.sched_getaffinity(0)):
    os.sched_setaffinity(0, chosen)
    seen = set()
    streak(after=lambda: seen.add(frozenset(os.sched_getaffinity(0))))
    print(*map(sorted, seen))
""").splitlines() == [str(processors), *(str([one]) for one in processors)]


def test_another_thread_never_sees_them_change(box, processors):
    assert run(box, """
seen, done = set(), threading.Event()
def watch():
    while not done.is_set():
        seen.add(frozenset(os.sched_getaffinity(os.getpid())))
sys.setswitchinterval(1e-5)
watcher = threading.Thread(target=watch)
watcher.start()
streak(count=2000)
done.set()
watcher.join()
print(*map(sorted, seen))
""") == str(processors)


def test_the_next_program_of_that_thread_writes_its_own_files(box):
    run(box, "streak(); os.execv('/bin/sh', ['sh', '-c', ': >after; : >later'])")
    assert (box.ws / "after").exists() and (box.ws / "later").exists()


def test_what_a_parent_chooses_for_a_busy_child_holds(box, processors):
    assert run(box, """
everything, lost = sorted(os.sched_getaffinity(0)), 0
child = os.fork()
while not child:
    write("f")
for trial in range(200):
    os.sched_setaffinity(child, everything)
    time.sleep(.002)
    os.sched_setaffinity(child, {everything[trial % 2]})
    time.sleep(.001)
    lost += os.sched_getaffinity(child) != {everything[trial % 2]}
os.kill(child, 9)
os.waitpid(child, 0)
print(lost)
""") == "0"


def test_a_spawned_program_does_not_write_what_its_parents_memory_names(box):
    (box.ws / "spawn.c").write_text(SPAWN)
    box.host("cc -no-pie -o spawn spawn.c; echo kept >parents")
    box.out("./spawn", *MEDIATE)
    assert box.host("cat parents childs") == "kept\nchild"


def test_many_short_writers_use_up_no_descriptors(box):
    script = 'for i in $(seq 200); do /bin/sh -c ": >f$i" || exit; done'
    box.out(script, *MEDIATE, wrapper=["prlimit", f"--nofile={200 if WITHOUT_NAMESPACES else 70}"])
    assert len(list(box.ws.glob("f*"))) == 200


def test_an_undumpable_process_goes_on_writing(box):
    run(box, "here = os.getcwd(); streak(); ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); streak(f'{here}/g', count=3000)")
    assert len(list(box.ws.glob("g*"))) == 3000


def test_each_path_starts_where_it_does_at_that_moment(box):
    run(box, """
top = os.getcwd()
for number in range(100):
    os.mkdir(f"{top}/d{number}")
    folder = os.open(f"{top}/d{number}", os.O_RDONLY)
    write("a", dir_fd=folder)
    os.rename(f"{top}/d{number}", f"{top}/e{number}")
    write("b", dir_fd=folder)
    os.fchdir(folder)
    write("c")
    os.chdir(top)
    write(f"t{number}")
    write("d", dir_fd=folder)
    os.close(folder)
""")
    assert [sorted(os.listdir(box.ws / f"e{number}")) for number in range(100)] == [list("abcd")] * 100
    assert len(list(box.ws.glob("t*"))) == 100


def test_removals_fail_and_succeed_as_they_do_without_it(box):
    program = PRELUDE + """
streak()
os.makedirs("d/e"); os.symlink("d", "link"); os.mkfifo("pipe"); os.link("f0", "twin")
for number in range(300):
    os.unlink(f"f{number}")
for remove, name in [(os.unlink, "f0"), (os.unlink, "d"), (os.rmdir, "d"), (os.unlink, "link/"), (os.rmdir, "link"),
                     (os.unlink, "link"), (os.unlink, "pipe"), (os.rmdir, "d/e/"), (os.rmdir, "d")]:
    try:
        remove(name)
    except OSError as error:
        print(name, error.errno)
print(os.stat("twin").st_nlink, sorted(os.listdir()))
os.unlink("twin")
"""
    (box.ws / "program.py").write_text(program)
    assert box.out("/usr/bin/python3 program.py", *MEDIATE) == box.host("/usr/bin/python3 program.py")


def test_a_mount_point_is_not_removed(box):
    box.host("echo kept >shown")
    (box.ws / "program.py").write_text(PRELUDE + "streak(); os.unlink('shown')")
    result = box.run("/usr/bin/python3 program.py", *MEDIATE, "--read", box.ws / "shown")
    assert result["exit_code"] == 1 and box.host("cat shown") == "kept\n"


def test_removed_files_are_freed_while_the_command_goes_on(box):
    script = "mkdir d; for i in $(seq 500); do echo >d/$i; done; rm -r d; echo removed; read -r _"
    with box.start("run", *MEDIATE, "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stile:
        assert stile.stdout.readline().strip() == "removed"

        def is_freed():
            listed = subprocess.run(["ls", "-l", f"/proc/{stile.pid}/fd"], capture_output=True, text=True, check=False)
            return "seccomp" in listed.stdout and f"{box.ws}/d" not in listed.stdout

        eventually(is_freed, "the supervisor to let go of them")
        stile.communicate("\n", timeout=PATIENCE)
    assert stile.returncode == 0
