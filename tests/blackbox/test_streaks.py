"""The mediator takes short cuts for a thread that makes call after call. They change none of its results."""
import fcntl
import os
import signal
import subprocess
import time

import pytest

from guarded import held
from harness import PATIENCE, WITHOUT_NAMESPACES, beneath, eventually, need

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
# The memory from before an exec lives on, in a parent or in a child. Both programs have the name at one address.
SHARER = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
char name[16] = "olds", stack[65536];
int linger(void *unused) { return usleep(100000); }
int main(int count, char **words)
{
    if (!strcmp(words[1], "new"))
        return write(open(strcpy(name, "news"), O_WRONLY | O_CREAT, 0644), "new", 3) != 3;
    int status = 1;
    if (!strcmp(words[1], "clone"))
        clone(linger, stack + sizeof stack, CLONE_VM, NULL);
    else if (vfork())
        return wait(&status) < 0 || status;
    for (int i = 0; i < 100; i++)
        close(open("/dev/null", O_WRONLY));
    _exit(execl(words[0], words[0], "new", NULL));
}
"""


def run(box, program):
    (box.ws / "program.py").write_text(PRELUDE + program)
    result = box.run("/usr/bin/python3 program.py", *MEDIATE)
    assert "mediator" in result["enforced"]
    assert (result["exit_code"], result["stderr"]) == (0, "")
    return result["stdout"].strip()


def assert_as_unconfined(box):
    script = "/usr/bin/python3 program.py"
    assert box.out(script, *MEDIATE, umask=0o022).splitlines() == box.host(script).splitlines()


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


@pytest.mark.parametrize("way", ["vfork", "clone"])
@pytest.mark.parametrize("linking", ["-static", "-no-pie"])
def test_a_new_program_does_not_write_what_the_old_ones_memory_names(box, way, linking):
    (box.ws / "sharer.c").write_text(SHARER)
    box.host(f"cc {linking} -o sharer sharer.c; echo kept >olds")
    box.out(f"for i in 1 2 3 4 5; do ./sharer {way} || exit; done", *MEDIATE)
    assert box.host("cat olds news") == "kept\nnew"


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
    assert_as_unconfined(box)


@pytest.mark.parametrize("mask", ["022", "077", "0"])
def test_new_files_fail_and_succeed_as_they_do_without_it(box, mask):
    (box.ws / "program.py").write_text(PRELUDE + f"os.umask(0o{mask})" + """
import resource, shutil
os.makedirs("d/folder"); os.symlink("target", "d/link"); os.symlink("gone/x", "d/lost"); os.mkfifo("d/pipe")
with open("d/full", "w") as full:
    full.write("content")
for name in "new", "full", "link", "lost", "pipe", "folder", "folder/", "other/", "other/.", "folder/deep", "n" * 300:
    for flags in os.O_EXCL, os.O_NOFOLLOW, 0, os.O_TRUNC:
        streak(f"d/{len(os.listdir('d'))}-", count=40)
        try:
            fd = os.open(f"d/{name}", os.O_CREAT | os.O_WRONLY | os.O_NONBLOCK | flags, 0o666)
            print(name, flags, oct(os.fstat(fd).st_mode), os.fstat(fd).st_size)
            os.close(fd)
        except OSError as error:
            print(name, flags, error.errno)
limit = resource.getrlimit(resource.RLIMIT_NOFILE)
streak("d/last")
resource.setrlimit(resource.RLIMIT_NOFILE, (3, limit[1]))
try:
    os.open("d/unwanted", os.O_CREAT | os.O_EXCL | os.O_WRONLY)
except OSError as error:
    print(error.errno)
resource.setrlimit(resource.RLIMIT_NOFILE, limit)
print(sorted(os.listdir("d")))
shutil.rmtree("d")
""")
    assert_as_unconfined(box)


def test_a_protected_name_among_new_files_is_held(box):
    run(box, "os.mkdir('d'); streak('d/f'); write('d/.envrc'); streak('d/g')")
    assert list(held(box)) == ["d/.envrc"] and len(os.listdir(box.ws / "d")) == 600


@pytest.mark.parametrize("target, lands", [("plain", "plain/tasks.json"), (".vscode", None)])
def test_a_folder_that_the_user_replaces_is_seen_by_the_next_write(box, target, lands):
    box.host(f"mkdir d {target}; ln -s {target} link")
    # The questions keep the streak going.
    (box.ws / "program.py").write_text(PRELUDE + """
streak("d/f")
print("ready", flush=True)
while not os.path.islink("d"):
    os.access("program.py", os.W_OK)
for _ in range(100):
    os.access("program.py", os.W_OK)
write("d/tasks.json")
""")
    with box.start("run", *MEDIATE, "-c", "/usr/bin/python3 program.py") as stile:
        assert stile.stdout.readline() == "ready\n"
        box.host("mv d old; mv link d")
        assert stile.wait(PATIENCE) == 0
    assert beneath(box.ws, "tasks.json") == ([box.ws / lands] if lands else [])
    assert list(held(box)) == ([] if lands else [".vscode/tasks.json"])


@pytest.fixture
def turns(box):
    """The lock, as another mediator of the workspace has it open."""
    box.out(": >first", *MEDIATE)
    with open(*beneath(box.state, "turns")) as lock:
        yield lock


def test_a_rename_in_a_streak_waits_for_its_turn(box, turns):
    (box.ws / "program.py").write_text(PRELUDE + "streak(); write('old'); os.rename('old', 'new')")
    fcntl.flock(turns, fcntl.LOCK_SH)
    with box.start("run", *MEDIATE, "-c", "/usr/bin/python3 program.py") as stile:
        eventually(lambda: (box.ws / "old").exists() or (box.ws / "new").exists())
        time.sleep(0.2)
        was_early = (box.ws / "new").exists()
        fcntl.flock(turns, fcntl.LOCK_UN)
        assert stile.wait(PATIENCE) == 0
    assert not was_early and (box.ws / "new").exists()


def is_free(lock):
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def test_a_command_that_pauses_after_a_streak_leaves_the_turn_to_others(box, turns):
    (box.ws / "program.py").write_text(PRELUDE + "streak(); print('paused', flush=True); input(); write('late')")
    with box.start("run", *MEDIATE, "-c", "/usr/bin/python3 program.py", stdin=subprocess.PIPE) as stile:
        assert stile.stdout.readline() == "paused\n"
        eventually(lambda: is_free(turns), "the turn")
        print(file=stile.stdin, flush=True)
        time.sleep(0.2)
        was_early = (box.ws / "late").exists()
        fcntl.flock(turns, fcntl.LOCK_UN)
        assert stile.wait(PATIENCE) == 0
    assert not was_early and (box.ws / "late").exists()


def test_a_suspended_stile_has_no_turn(box, turns):
    (box.ws / "busy.py").write_text(PRELUDE + "while not os.path.exists('done'): streak()")
    # The kernel does not stop a process group that no shell could continue.
    with box.start("run", *MEDIATE, "-c", "/usr/bin/python3 busy.py", start_new_session=False, process_group=0) as busy:
        free = []
        for _ in range(20):
            (box.ws / "f299").unlink(missing_ok=True)
            eventually((box.ws / "f299").exists)
            busy.send_signal(signal.SIGTSTP)
            os.waitid(os.P_PID, busy.pid, os.WSTOPPED | os.WEXITED)
            free.append(is_free(turns))
            fcntl.flock(turns, fcntl.LOCK_UN)
            busy.send_signal(signal.SIGCONT)
        (box.ws / "done").touch()
        assert busy.wait(PATIENCE) == 0 and all(free)


def test_another_call_renames_beside_an_endless_streak(box):
    (box.ws / "busy.py").write_text(PRELUDE + "while not os.path.exists('done'): streak()")
    with box.start("run", *MEDIATE, "-c", "/usr/bin/python3 busy.py") as busy:
        try:
            eventually((box.ws / "f299").exists)
            run(box, "write('n0')\nfor number in range(300): os.rename(f'n{number}', f'n{number + 1}')")
        finally:
            (box.ws / "done").touch()
        assert busy.wait(PATIENCE) == 0 and (box.ws / "n300").exists()


def test_a_mount_point_is_not_removed(box):
    box.host("echo kept >shown")
    (box.ws / "program.py").write_text(PRELUDE + "streak(); os.unlink('shown')")
    result = box.run("/usr/bin/python3 program.py", *MEDIATE, "--read", box.ws / "shown")
    assert "busy" in result["stderr"] and box.host("cat shown") == "kept\n"


def test_a_root_is_not_removed(box):
    (box.ws / "program.py").write_text(PRELUDE + "streak(); os.rmdir(os.getcwd())")
    assert "busy" in box.run("/usr/bin/python3 program.py", *MEDIATE)["stderr"]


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
