"""The mediator takes short cuts for a thread that makes call after call. The command sees none of them."""
import os
import subprocess

import pytest

from harness import PATIENCE, eventually, need

MEDIATE = ("--auto", "--mediate")
PRELUDE = """
import ctypes, os, sys, threading
def write(name, **options):
    os.close(os.open(name, os.O_CREAT | os.O_WRONLY, 0o644, **options))
def streak(prefix="f", after=lambda: None, count=300):
    for number in range(count):
        write(f"{prefix}{number}")
        after()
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
    write("d", dir_fd=folder)
    os.close(folder)
""")
    assert [sorted(os.listdir(box.ws / f"e{number}")) for number in range(100)] == [list("abcd")] * 100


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
