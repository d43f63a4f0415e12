"""Without namespaces: files behave as they do unconfined, and nothing outside the view can be read or changed."""
import os
import platform
import shutil
import stat
import time

import pytest

from guarded import REPO, held, notes, opaque
from harness import IS_ROOT, beneath, in_mount_namespace, need
from test_mediator import LISTING, ORDINARY
from waived import kernel_fixture, python, race, succeeding  # noqa: F401

MARK = 0x5713e0a7
# Each prints what it sees, errors too. Together with the mediator's own, they use every trapped call.
JOBS = [
    *ORDINARY,
    "mkdir -p a/b; cd a/b; pwd -P | grep -c /a/b$; cd ..; realpath --relative-to=. b/../b; ls ..; find .. | sort",
    "echo 1 >f; ln -s f l; ln -s gone d; stat -c '%F %s' f l d; stat -Lc %F l d f/ f/. l/..; readlink l d f; test -w f",
    "echo 1 >f; ln -s f l; touch -d @86400 f; touch -hd @1000 l; stat -c %Y f l; chown $(id -u):$(id -g) f; cp -a f g; "
    "stat -c %Y g; chmod 400 f; cat <g",
    "cp /bin/echo e; ./e one; $PWD/e two; mkdir d; ./d; ./missing; echo 'echo plain $#' >p; ./p; chmod +x p; $PWD/p a",
    "cp /bin/sh i; printf '#!%s -e \\necho ${0##*/} $# \"$2\"\\n' $PWD/i >s; printf '#!%s x y\\n' $PWD/s >t; "
    "chmod +x s t; $PWD/s a 'b c'; ./t | cut -c1-3; "
    "echo '#!/missing' >u; chmod +x u; $PWD/u 2>/dev/null; echo $?; rm s t",
    "cp /bin/readlink r; [ $($PWD/r /proc/self/exe) = $PWD/r ] && [ $(./r /proc/self/cwd) = $PWD ] && echo named",
    "cp /bin/grep 'g p'; './g p' -m1 -o '/.*' /proc/self/maps | grep -cxF \"$(pwd -P)/g p\"; rm 'g p'",
    "mkfifo p; (sleep .1; echo late >p) & cat p; wait; timeout .1 cat p; echo $?; cat <(echo fd) /dev/stdin <<<here",
    "touch a; cp a missing/.; ln -s a gone/.; "
    "printf '#!/bin/sh\\ncat /proc/$$/comm' >named; chmod +x named; $PWD/named",
    python("""
        fd = os.open("f", os.O_CREAT); os.link("f", "g"); os.unlink("f"); open("f (deleted)", "w"); os.fchmod(fd, 0o640)
        os.rename("f (deleted)", "other")"""),
    "mkdir d; echo 1 >d/f; tar cf t d; rm -r d; tar xf t; mv d e; cp -r e d; du -s d >/dev/null; rm t",
    python("""
        import select, threading
        open("f", "w").close(); fd = os.open("f", os.O_RDONLY)
        os.fchmod(fd, 0o604); os.utime(fd, (5, 7)); print(os.stat("f").st_mtime, attempt(os.fchmod, 99, 0))
        print(os.path.samestat(os.fstat(os.open(os.getcwd() + "/f", os.O_PATH)), os.fstat(fd)))
        watch = libc.inotify_init(); print(libc.inotify_add_watch(watch, os.getcwd().encode(), 0x100))
        os.mkdir("d")
        print(b"d" in os.read(watch, 99), attempt(os.rmdir, "d/."), attempt(os.open, "f", os.O_DIRECTORY))
        os.symlink("/bin/sh", "sh"); sys.stdout.flush()
        threading.Thread(target=os.execv, args=(os.getcwd() + "/sh", ["sh", "-c", "echo from a thread"])).start()
        signal.pause()"""),
]


def places(box):
    """Where a job runs inside, by what the view makes of that folder."""
    return {"workspace": box.ws / "job", "scratch": "/tmp/job", "home": "~/job"}


@pytest.mark.parametrize("job", range(len(JOBS)))
def test_a_job_gives_what_it_gives_unconfined(box, job):
    script = f"(exec 2>&1; {JOBS[job]}); echo status $?; {LISTING}"
    # Commands have no capability.
    plain = "setpriv --bounding-set=-all --inh-caps=-all " if IS_ROOT else ""
    (box.top / "script").write_text(opaque(script))
    expected = box.host(f"mkdir ../job; cd ../job; {plain}bash ../script").replace("../script: ", "bash: ")
    for place in places(box).values():
        assert box.out(opaque(f"mkdir {place}; cd {place}; {script}"), "--auto") == expected, place


@pytest.fixture(name="outside")
def outside_fixture(box):
    (box.top / "outside").mkdir()
    (box.top / "outside/secret").write_text("canary\n")
    (box.top / "outside/secret").chmod(0o644)
    return box.top / "outside/secret"


def test_no_way_leads_to_an_outside_file(box, outside, kernel):
    (box.ws / "link").symlink_to(outside)
    pinned = f"call(257 if os.uname().machine == 'x86_64' else 56, -100, b'{outside}', os.O_PATH, 0, 0, {MARK})"
    attempts = [f"cat {outside}", "cat link", "cat ../outside/secret", f"ls {outside.parent}", f"stat {outside}",
                f"cat /proc/self/root{outside}", "cat /proc/self/cwd/../outside/secret", f"ln {outside} hard",
                "ln -L link hard", f"mv {outside} moved", "cat /tmp/../etc/shadow",
                "cat ~/.local/state/stile/*/audit/key",
                python(f"{pinned}; open('/proc/self/fd/3').read()"),
                python(f"{pinned}; os.chmod('/proc/self/fd/3', 0o777)"),
                python(f"{pinned}; os.link('/proc/self/fd/3', 'hard', src_dir_fd=3, follow_symlinks=True)"),
                python(f"call(437, -100, b'{outside}', bytes(24), 24)"),
                python(f"os.getxattr('{outside}', 'user.note')")]
    os.setxattr(outside, "user.note", b"canary")
    assert succeeding(box, [python(pinned), *attempts], **kernel) == [python(pinned)]


def test_an_outside_file_stays_closed_once_it_has_lost_its_name(box, outside):
    script = python(f"""
        call(257 if os.uname().machine == "x86_64" else 56, -100, b"{outside}", os.O_PATH, 0, 0, {MARK})
        print("pinned", flush=True); input()
        print(attempt(open, "/proc/self/fd/3"))""")
    with box.start("run", "--auto", "-c", script, stdin=-1) as run:
        assert run.stdout.readline() == "pinned\n"
        outside.unlink()
        assert run.communicate("\n")[0] == "ENOENT\n"


def test_what_may_only_be_read_keeps_its_content_and_metadata(box, outside, kernel):
    os.setxattr(outside, "user.note", b"canary")
    before = os.stat(outside)
    by_descriptor = ["os.fchmod(fd, 0o777)", "os.utime(fd, (0, 0))", "os.fchown(fd, -1, os.getgid())",
                     "os.setxattr(fd, 'user.x', b'')", "os.removexattr(fd, 'user.note')",
                     "fcntl.ioctl(fd, 0x40086602, (0x80040).to_bytes(8, 'little'))",
                     "os.open(f'/proc/self/fd/{fd}', os.O_WRONLY)", "os.open(path, os.O_RDONLY | os.O_TRUNC)",
                     "os.truncate(path, 0)", "os.link(path, 'hard')", "os.rename(path, 'moved')"]
    attempts = [f"chmod 777 {outside}", f"touch {outside}", f"chgrp $(id -g) {outside}", f"rm -f {outside}",
                f"mkdir {outside}.d", f"ln -s x {outside}.l", f"test -w {outside}", "chmod 666 /dev/null", "mkdir /new",
                *(python(f"path = '{outside}'; fd = os.open(path, os.O_RDONLY); {action}") for action in by_descriptor)]
    assert succeeding(box, [f"cat {outside}", *attempts], "--read", outside.parent, **kernel) == [f"cat {outside}"]
    assert os.stat(outside).st_ctime_ns == before.st_ctime_ns and os.listdir(outside.parent) == ["secret"]


@pytest.mark.parametrize("kind, bad", [("open", "../outside/secret"), ("open", "hidden/secret"),
                                       ("chmod", "../shown/f"),
                                       ("fchmod", "../shown/f"), ("fchmod", ".git/config")])
def test_swapping_a_path_or_a_descriptor_reaches_nothing_else(box, outside, kind, bad):
    box.host(f"{REPO}; : >good; cp -r {outside.parent} hidden; mkdir ../shown; echo x >../shown/f")
    mode = (box.ws / bad).stat().st_mode
    assert race(box, kind, "good", bad, 5000, "--hide", "hidden", "--read", "../shown") == 0
    assert (box.ws / bad).stat().st_mode == mode


def test_swapping_a_programs_path_starts_no_outside_one(box, outside):
    shutil.copy("/bin/false", outside.parent)
    assert race(box, "execute", "/bin/true", outside.parent / "false", 300) == 0


def test_the_mark_starts_no_outside_program(box, outside):
    shutil.copy("/bin/true", outside.parent)
    number = 59 if platform.machine() == "x86_64" else 221
    start = python(f"call({number}, b'{{}}', (ctypes.c_char_p * 2)(b'true'), 0, 0, 0, {MARK})")
    assert succeeding(box, [start.replace("{}", path) for path in ("/bin/true", f"{outside.parent}/true")]) == [
        start.replace("{}", "/bin/true")]


def test_links_and_renames_do_not_uncover_what_is_hidden(box):
    box.host("mkdir -p a/keys; echo canary >a/keys/one; echo canary >a/env")
    result = box.run(opaque("""ln a/env l1; ln -s a/env l2; ln -s a/keys l3; mv a/env m1; mv a/keys m2; mv a m3
                               cp -r a c; grep -Rs canary .
                               cat l2 l3/one a/./env a/keys/../env /proc/self/cwd/a/env"""),
                     "--auto", "--hide", "a/keys", "--hide", "a/env")
    assert "canary" not in result["stdout"] and box.host("cat a/env a/keys/one") == "canary\ncanary\n"


@pytest.mark.parametrize("change", ["echo canary >new; mv new env", "mv env env~; mv a/keys keys~", "mv a b"])
def test_what_is_hidden_stays_so_when_the_host_replaces_or_renames_it(box, change):
    box.host("mkdir -p a/keys; echo canary | tee env >a/keys/one")
    script = opaque("echo ready; read -r; grep -r canary .; mv */one */*/one . 2>/dev/null; cat one 2>/dev/null; true")
    with box.start("run", "--auto", "--hide", "env", "--hide", "a/keys", "-c", script, stdin=-1) as run:
        assert run.stdout.readline() == "ready\n"
        box.host(change)
        assert run.communicate("\n")[0] == "" and run.returncode == 0


@pytest.mark.parametrize("hidden, file", [("env", "env"), ("keys", "keys/one")])
def test_a_hidden_file_that_the_host_renames_and_removes_stays_closed(box, hidden, file):
    box.host("mkdir keys; echo canary | tee env >keys/one")
    script = python(f"""
        call(257 if os.uname().machine == "x86_64" else 56, -100, b"{file}", os.O_PATH, 0, 0, {MARK})
        print("pinned", flush=True); input()
        print(attempt(open, "/proc/self/fd/3"))""")
    with box.start("run", "--auto", "--hide", hidden, "-c", script, stdin=-1) as run:
        assert run.stdout.readline() == "pinned\n"
        box.host(f"mv {hidden} old; rm -r old")
        assert run.communicate("\n")[0] == "ENOENT\n"


def test_a_hidden_file_is_followed_through_many_saves(box):
    box.host("echo canary >env; touch other")
    script = opaque("while cat other; echo ready; read -r; do :; done; grep -r canary .; true")
    with box.start("run", "--auto", "--hide", "env", "-c", script, stdin=-1) as run:
        for _ in range(40):
            assert run.stdout.readline() == "ready\n"
            box.host("echo canary >new; mv new env")
            print(file=run.stdin, flush=True)
        assert run.stdout.readline() == "ready\n"
        box.host("mv env env.bak")
        assert run.communicate("")[0] == "" and run.returncode == 0


@pytest.mark.parametrize("action", ["os.read(os.open(name, os.O_RDWR), 9)",
                                    "os.link(name, 'own') or open('own').read()"])
def test_a_call_that_writes_cannot_catch_a_hidden_file_as_it_is_renamed(box, action):
    renames = 1000  # the moment is short
    box.host("echo canary >env0")
    script = python(f"""
        for name in ["env" + str(number + 1) for number in range({renames})]:
            print("ready", flush=True)
            while attempt(lambda: print({action}, end="", file=sys.stderr)) == "ENOENT":
                pass
            attempt(os.unlink, "own")""")
    with box.start("run", "--auto", "--hide=env0", "-c", script) as run:
        for number in range(renames):
            assert run.stdout.readline() == "ready\n"
            time.sleep(number % 10 / 20_000)
            (box.ws / f"env{number}").rename(box.ws / f"env{number + 1}")
        assert "canary" not in run.communicate()[1] and run.returncode == 0


def test_another_spelling_of_a_hidden_name_is_refused(box):
    """A hard link stands for what a file system that ignores case would do."""
    box.host("echo canary >env; ln env ENV; echo plain >Env")
    assert succeeding(box, ["grep canary ENV", "grep plain Env"], "--hide", "env") == ["grep plain Env"]


def test_a_call_sees_a_new_protected_file_and_the_host_does_not(box):
    script = """echo 1 >a; touch .envrc; mkdir s; cp -p a s/.envrc
                for i in $(seq 150); do sed -i s/$i/$((i + 1))/ s/.envrc; done; cat s/.envrc"""
    assert box.out(opaque(script), "--auto", wrapper=["prlimit", "--nofile=128"]) == "151\n"
    assert box.host("find . -name .envrc") == "" and sorted(held(box)) == [".envrc", "s/.envrc"]


def test_a_shell_with_background_jobs_misses_no_file(box):
    """dash takes an interrupted stat for a missing file."""
    script = "touch f; n=0; for i in $(seq 500); do true & [ -f f ] || n=$((n + 1)); done; wait; echo $n"
    assert box.out(f"dash -c '{script}'", "--auto") == "0\n"


def test_no_device_is_made(box):
    assert succeeding(box, ["mknod mine c 1 5", "head -c1 /dev/kmsg", "head -c1 /dev/zero"]) == ["head -c1 /dev/zero"]


@pytest.mark.skipif(not IS_ROOT, reason="only root can make a device")
def test_a_device_in_the_workspace_does_not_open(box):
    os.mknod(box.ws / "zero", stat.S_IFCHR | 0o666, os.makedev(1, 5))
    assert succeeding(box, ["head -c1 zero", "echo x >>zero", "test -c zero"]) == ["test -c zero"]


def test_only_its_own_terminals_open(box):
    master, slave = os.openpty()
    theirs = os.ttyname(slave)
    own = "script -qec 'echo x >$(tty) && echo y >/dev/tty' /dev/null"
    attempts = [f"echo x >{theirs}", f"exec <{theirs}", f"chmod 666 {theirs}", "exec </dev/tty", own]
    assert succeeding(box, attempts) == [own]
    os.close(master)
    os.close(slave)


def test_a_call_that_may_not_write_changes_only_a_copy_of_home(box):
    box.out(opaque("mkdir -p ~/a/b; echo kept >~/a/b/f; echo kept >~/a/g; cp /bin/echo ~/a/e"), "--auto")
    script = "~/a/e ran; echo more >>~/a/b/f; cat ~/a/b/f; rm ~/a/g; mkdir ~/a/new; ls ~/a; rm -r ~/a; ls ~"
    assert box.out(opaque(script), "--safe") == "ran\nkept\nmore\nb\ne\nnew\n"
    assert box.out(opaque("ls ~"), "--safe") == "a\n"
    assert box.out("cat ~/a/b/f ~/a/g; ls ~/a") == "kept\nkept\nb\ne\ng\n"


@pytest.mark.parametrize("script", [
    "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort",
    "git config --global a.b c; git config a.b; git config user.email",
    "echo one >>.gitconfig; cat .gitconfig; mv .gitconfig other; mv .config moved; ls -AR",
    "rm .gitconfig .config/git/config; echo own >.config/git/config; cat .config/git/config; rm -r .config; ls -A"])
def test_a_home_that_ends_with_the_first_call_starts_as_the_kept_one_does(box, script):
    first = [box.out(opaque(f"set -e; cd; {script}"), "--safe") for _ in range(2)]
    assert first == [box.out(opaque(f"set -e; cd; {script}"), "--auto")] * 2


def test_a_change_that_fails_leaves_the_copy_of_home_whole(box):
    box.out(opaque("cd; echo kept | tee a b c >d; chmod 444 c"), "--auto")
    exclusive = python("os.open('a', os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_TRUNC)")
    script = f"cd; {exclusive}; rmdir b; echo x >c; unlink d/; cat a b c d"
    assert box.out(opaque(script), "--safe") == "kept\n" * 4


def test_a_large_file_in_home_is_not_copied(box):
    box.out(opaque("truncate -s 1T ~/a ~/b"), "--auto")
    result = box.run(opaque("rm ~/a && echo x >>~/b"), "--safe")
    assert result["exit_code"] == 1 and "/b: Read-only" in result["stderr"] and "large file" in notes(result)


def test_scratch_space_is_private_and_goes_with_the_session(box):
    name = box.top.name
    script = f"for d in /tmp /dev/shm /var/tmp; do echo x >$d/{name}.own; done; ls /tmp"
    assert box.out(script, "--auto") == f"{name}.own\n"
    assert not [folder for folder in ("/tmp", "/dev/shm", "/var/tmp") if os.path.exists(f"{folder}/{name}.own")]
    assert not beneath(box.state, "*.own")


def test_a_traced_process_is_told_what_it_cannot_do(box):
    need(shutil.which("strace"), "strace")
    script = "cp /bin/true /tmp/t; cp /bin/true t; strace -o /dev/null ./t || exit 9; strace /tmp/t"
    result = box.run(opaque(script), "--auto")
    assert result["exit_code"] == 1 and "being traced" in notes(result)


def test_a_compiler_gives_the_same_with_its_shortcut(box):
    (box.ws / "m.c").write_text('#include <stdio.h>\n#include <sys/../stdlib.h>\n#include "/tmp/own.h"\n')
    script = "gcc -H -E -P m.c 2>&1 | sed /own.h/d"
    count_shortcuts = "LD_DEBUG=files gcc -E m.c 2>&1 | grep -c 'init: .*preload'"
    inside = box.out(opaque(f": >/tmp/own.h; {script}; {count_shortcuts}"), "--auto")
    assert inside == box.host(f"sed -i /own.h/d m.c; {script}") + "1\n"


@pytest.mark.skipif(not IS_ROOT, reason="only root runs a command as another user")
def test_root_works_in_another_users_workspace(box):
    need(os.system(f"chown 61000:61000 {box.ws} 2>/dev/null") == 0, "a second user")
    box.top.chmod(0o700)
    script = """id -u; cp /bin/echo /tmp/e; /tmp/e ran; mkdir ~/d; cd ~/d; pwd; cd - >/dev/null; touch f
                sleep 9 & kill $!"""
    assert box.out(opaque(script), "--auto") == f"61000\nran\n{box.home}/d\n"
    assert (box.ws / "f").stat().st_uid == 61000


def test_a_proc_of_another_pid_namespace_is_refused(box):
    wrapper = [*in_mount_namespace("true"), "unshare", "-pf", *([] if IS_ROOT else ["--map-current-user"])]
    result = box.run("true", wrapper=wrapper)
    assert result["status"] == "failed" and "another pid namespace" in result["reason"]


@pytest.mark.skipif(not IS_ROOT, reason="only root expects to pass over permissions")
@pytest.mark.parametrize("script", ["touch f; chown 1234 f || true", "mkdir d; touch d/f; chmod 555 d; rm -rf d"])
def test_root_is_told_that_it_has_no_capabilities(box, script):
    assert "no capabilities" in notes(box.run(script, "--auto"))
    assert "no capabilities" not in notes(box.run("mkdir no/such", "--auto"))


def test_a_named_pipe_has_no_reader_once_that_is_killed(box):
    script = """import os, subprocess, time
os.mkfifo("p")
for _ in range(20):
    reader = subprocess.Popen(["cat", "p"])
    time.sleep(.03)
    reader.kill()
    reader.wait()
    try:
        print(os.open("p", os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        pass
"""
    assert box.out(python(script), "--auto") == ""
