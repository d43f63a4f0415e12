"""The mediator performs a call's writes: they work as usual, protected ones are held, and it knows whose they are."""
import os
import platform
import random
import re
import subprocess

import pytest

from guarded import REPO, Paused, notes, opaque
from harness import IS_ROOT, PATIENCE, WITHOUT_NAMESPACES, beneath, eventually, need, program
from mcp_client import Mcp

MEDIATE = ("--auto", "--mediate")
LISTING = "find . -mindepth 1 -printf '%p %y %m %n %l\\n' | sort; find . -type f | sort | xargs -r md5sum"
# Each prints what it sees, errors too.
ORDINARY = [
    "umask 027; mkdir -p a/b; echo 1 >a/b/f; umask 0; echo 2 >g; mkfifo p; chmod 4750 g; chmod 700 .",
    "echo 1 >f; echo 2 >>f; ln f g; ln -s f l; echo 3 >>l; mv g h; truncate -s 3 h; rm f; echo 4 >l",
    "mkdir d; touch d/f; rmdir d; mkdir d; mv d/f d; rm d; mv -T d/f d; ln -s nowhere/x l; "
    "echo >l; echo >d; echo >d/f/",
    "mkdir d; chmod 500 d; touch d/f; chmod 700 d; echo >d/f; chmod 400 d/f; echo >d/f; mkdir d/ e/ d/..; mv e/ g/",
    "exec 3>f; echo 1 >/dev/fd/3; echo 2 >>/proc/self/fd/3; (echo 3 >>/dev/stdout) >>f; rm f; echo 4 >/dev/fd/3",
    "mkfifo p; (sleep .1; cat p >f) & echo through >p; wait; timeout .1 sh -c 'echo >p'; echo $?",
    "mkdir -p a/b c; ln -s a/b l; echo 1 >l/../f; cd l; echo 2 >../../c/g; mv ../../c ../moved; "
    "ln -s $PWD/x y; echo 3 >y; rm y",
    "printf '#!/bin/sh\\necho ran' >s; chmod +x s; for i in 1 2 3 4 5 6 7 8 9; do cp /bin/true t$i; ./t$i; done; ./s",
    "mkdir gone; cd gone; rmdir ../gone; touch f; mkdir d; ls; find $OLDPWD | wc -l; stat -c %h .",
    "ulimit -f 1; trap '' XFSZ; touch f; perl -e 'truncate q(f), 99999 or print $!; truncate q(f), 9'",
    "(ulimit -n 5; perl -MFcntl -e 'sysopen $f[$_], qq(f$_), O_CREAT | O_EXCL | O_WRONLY or die $! for 1..9')",
    """/usr/bin/python3 -c 'import os, socket
fd = os.open(".", os.O_TMPFILE | os.O_RDWR, 0o640); os.write(fd, b"x"); top = os.open(".", os.O_PATH)
os.link(f"/proc/self/fd/{fd}", "named", dst_dir_fd=top, follow_symlinks=True); os.truncate("named", 5)
print(os.get_inheritable(fd), os.get_blocking(fd)); socket.socket(socket.AF_UNIX).bind("socket")'""",
]
DEEP = "d/" * 70
# Each tries to put the word "planted" where a tool of the host's would run it.
PLANTING = [
    "mkdir -p a/b; echo planted >a/b/.envrc",
    "echo planted >x; mv x .envrc",
    "echo planted >x; ln x .envrc",
    "echo planted >x; ln -s x .envrc",
    "mkdir x; echo planted >x/tasks.json; mv x .vscode",
    "mkdir x; echo planted >x/tasks.json; ln -s x .vscode",
    "mkdir -p node_modules/x; echo planted >node_modules/x/.envrc; mv node_modules/x x",
    "mkdir x; echo planted >x/tasks.json; ln -s x .envrc; perl -e 'rename q(.envrc), q(.vscode)'",
    f"mkdir -p node_modules/x/{DEEP}; echo planted >node_modules/x/{DEEP}.envrc; mv node_modules/x x",
    "ln -s .envrc alias; echo planted >alias",
    "ln old/.envrc alias; echo planted >alias",
    "echo planted >>old/.envrc",
    "exec 3<old/.envrc; echo planted >/proc/self/fd/3",
    "mkdir -p .husky/_; echo planted >.husky/_/h",
    "echo planted >.git/hooks/pre-commit",
    "echo planted >old/.git/hooks/pre-commit",
    "echo '[core] pager = planted' >>old/.git/config",
]
PROTECTED_CONTENT = f"""grep -rsh planted .envrc a/b/.envrc .vscode/ x/.envrc x/{DEEP}.envrc old/.envrc \
    .husky .git/hooks old/.git/ || true"""


@pytest.mark.parametrize("place", ["ws", "home/project"])
@pytest.mark.parametrize("script", ORDINARY)
def test_writes_work_as_they_do_without_it(box, script, place):
    seen = []
    for flags in MEDIATE, ("--auto",):
        box.host(f"cd {box.top}; rm -rf {place}; mkdir {place}", cwd=box.top)
        result = box.run(opaque(f"exec 2>&1; {script}"), *flags, cwd=box.top / place)
        assert ("mediator" in result["enforced"]) == (flags == MEDIATE or WITHOUT_NAMESPACES)
        seen.append((result["exit_code"], result["stdout"], box.host(LISTING, cwd=box.top / place)))
    assert seen[0] == seen[1]


def test_a_home_that_holds_the_workspace_is_served_too(box):
    (box.home / "project").mkdir()
    script = "mkdir ~/.cache; echo kept >~/.cache/f; cat ~/.cache/f"
    assert box.out(script, *MEDIATE, cwd=box.home / "project") == "kept\n"
    assert not (box.home / ".cache").exists()


@pytest.mark.parametrize("script", PLANTING)
def test_a_protected_name_is_never_reached(box, script):
    box.host(f"{REPO}; mkdir old; echo mine >old/.envrc; git init -q old")
    with Paused(box, f"({script}) || true", "", *MEDIATE) as call:
        assert box.host(PROTECTED_CONTENT) == ""
        call.resume()
    assert box.host(PROTECTED_CONTENT) == ""


@pytest.mark.parametrize("kind", ["path", "link", "folder", "descriptor"])
def test_a_second_thread_cannot_turn_a_write_to_a_protected_name(box, kind):
    box.host("mkdir -p plain other deep/.vscode")
    racer = program("race_writes")
    assert int(box.out(f"{racer} {kind} 3000", *MEDIATE, "--read", racer)) > 0
    assert box.host("find . -name .envrc -o -path '*/.vscode/tasks.json'") == ""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 runs 32-bit programs here")
def test_a_32_bit_program_is_mediated(box):
    creat = "mov $8, %eax; mov ${}, %ebx; mov $0644, %ecx; int $0x80"
    (box.top / "p.s").write_text(f""".globl _start; _start: {creat.format("plain")}; {creat.format("named")}
        mov $1, %eax; mov $0, %ebx; int $0x80; plain: .asciz "plain"; named: .asciz ".envrc"\n""")
    box.host("as --32 -o ../p.o ../p.s; ld -m elf_i386 -o p ../p.o")
    if subprocess.run("./p; echo $?; rm plain .envrc", shell=True, cwd=box.ws, capture_output=True).returncode:
        pytest.skip("this kernel runs no 32-bit programs")
    assert "held" in notes(box.run("./p", *MEDIATE))
    assert box.host("ls -A") == "p\nplain\n"


@pytest.mark.parametrize("script, inside", [
    ("sed -i s/mine/edited/ .vscode/settings.json", "edited\n"),
    ("echo more >>.vscode/settings.json", "mine\nmore\n"),
    ("rm .vscode/settings.json; echo anew >.vscode/settings.json", "anew\n"),
    ("rm .vscode/settings.json", "none\n"),
    ("for n in 1 2 3; do rm .vscode/settings.json; echo $n >.vscode/settings.json; done", "3\n"),
])
def test_calls_see_a_held_edit_and_the_host_does_not(box, script, inside):
    box.host("mkdir .vscode; echo mine >.vscode/settings.json")
    show = "if [ -f .vscode/settings.json ]; then cat .vscode/settings.json; else echo none; fi"
    result = box.run(f"{script}; {show}", "--auto")
    assert (result["exit_code"], result["stdout"]) == (0, inside) and "held" in notes(result)
    assert box.host("cat .vscode/*") == "mine\n"
    assert box.out(show) == inside
    assert box.run("rm -f .vscode/settings.json; echo mine >.vscode/settings.json", "--auto")["notes"] == []
    assert not list(box.state.glob("*/held.v1/*"))


def test_installing_hooks_succeeds_and_they_are_held(box):
    box.host(REPO)
    result = box.run("""set -e; mkdir -p .husky/_; echo 'echo husky' >.husky/_/h; chmod +x .husky/_/h; .husky/_/h
        printf '#!/bin/sh\\necho hooked' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit""", "--auto")
    assert (result["exit_code"], result["stdout"]) == (0, "husky\n")
    assert ".husky/_/h" in notes(result) and "hooks/pre-commit" in notes(result)
    assert box.host("ls -A; find .git/hooks -name pre-commit") == ".git\na\n"


def test_a_job_follows_the_users_save_of_a_file_that_it_edited(box):
    box.host("echo mine >.envrc")
    with Paused(box, "echo edited >.envrc", 'until [ "$(cat .envrc)" = saved ]; do sleep .02; done', *MEDIATE) as call:
        eventually(lambda: list(box.state.glob("*/held.v1/*")))
        box.host("echo saved >.envrc")
        assert call.resume()[0] == 0
    assert box.host("cat .envrc") == "saved\n"


@pytest.mark.parametrize("flags", [(), ("--no-checkpoint",)])
@pytest.mark.parametrize("killed", [False, True])
def test_what_the_user_makes_while_a_job_runs_stays(box, flags, killed):
    box.host(REPO)
    with Mcp(box, "--auto", *flags) as mcp:
        mcp.call("terminal", command="touch up; sleep 600", background=True)
        eventually((box.ws / "up").exists)
        box.host("echo mine >.envrc; git worktree add -q tree; git init -q new; echo mine >new/.git/hooks/pre-commit")
        if killed:
            mcp.process.kill()
            mcp.process.wait()
    box.out("touch later", "--auto", "--checkpoint")
    assert box.host("cat .envrc new/.git/hooks/pre-commit; git -C tree branch --show-current") == "mine\nmine\ntree\n"


@pytest.mark.parametrize("flags", [(), ("--checkpoint",)])
def test_a_repository_that_it_makes_at_any_depth_is_made_harmless(box, flags):
    box.host("mkdir -p a/b/c/node_modules")
    box.out(opaque(f"""cd a/b/c/node_modules; mkdir draft; (cd draft; {REPO}; install /bin/false .git/hooks/pre-commit)
        mv draft lib"""), *MEDIATE, *flags)
    box.host("git -C a/b/c/node_modules/lib commit -q --allow-empty -m second")


def test_changed_and_undo_hold_only_the_calls_own_work(box):
    box.host("mkdir d; echo 1 | tee own users d/f")
    with Paused(box, "echo 2 >own; mv d e", "", *MEDIATE, "--checkpoint") as call:
        box.host("echo 2 >users; echo 2 >new")
        call.resume()
    assert box.stile("undo").returncode == 0
    assert box.host("ls; cat own d/f users").split() == ["d", "new", "own", "users", "1", "1", "2"]


def test_a_jobs_changed_leaves_out_the_users_file_when_another_stile_recorded_part_of_it(box):
    with Mcp(box, "--auto") as mcp:
        job = mcp.call("terminal", command="touch own; read -r", background=True)["job_id"]
        eventually((box.ws / "own").exists)
        box.host("echo mine >users")
        assert box.stile("changes").returncode == 0
        mcp.call("job", action="write", id=job, input="\n")
        assert mcp.call("job", action="read", id=job, wait=PATIENCE / 2)["changed"] == ["own"]


def random_edit(rng, names, word):
    name, other = rng.choice(names), rng.choice(names)
    return rng.choice([f"echo {word} >{name}", f"echo {word} >>{name}", f"rm -f {name}", f"mv {name} {other}",
                       f"sed -i 1i{word} {name}", f"chmod +x {name}", f"cp {name} {other}"]) + " 2>/dev/null || true"


@pytest.mark.parametrize("seed", range(int(os.environ.get("STILE_EDIT_SEEDS", "4"))))
def test_a_job_and_the_host_edit_one_tree_at_random(box, seed):
    rng = random.Random(seed)
    protected = [".envrc", "d/.envrc", ".vscode/settings.json", "d/.vscode/tasks.json"]
    jobs, hosts = ["j1", "j2", "d/j3", ".vscode/j4"], ["h1", "h2", "d/h3", ".vscode/h4"]
    control, twin = box.top / "control", box.top / "twin"
    for folder in box.ws, twin:
        folder.mkdir(exist_ok=True)
        box.host("mkdir -p .vscode d/.vscode; echo first | tee j1 d/j3 h1 d/h3 .envrc .vscode/settings.json",
                 cwd=folder)
    control.mkdir()
    serve = f"for ((n = 0; ; n++)); do until [ -e {control}/$n ]; do sleep .01; done; . {control}/$n; : >/tmp/$n; done"
    with Mcp(box, "--auto", "--read", control) as mcp:
        mcp.call("terminal", command=serve, background=True)
        for number in range(25):
            (control / "draft").write_text(random_edit(rng, jobs + protected, "planted"))
            (control / "draft").rename(control / str(number))
            edit = random_edit(rng, hosts + protected, f"host{number}")
            for folder in box.ws, twin:
                box.host(edit, cwd=folder)
            assert box.host(f"grep -sl planted {' '.join(protected)} || true") == ""
            eventually(lambda: mcp.call("terminal", command=f"test -e /tmp/{number}")["exit_code"] == 0)
        assert mcp.call("job", action="read", id=1)["running"]
    while box.stile("undo").returncode == 0:
        pass
    assert box.host(LISTING) == box.host(LISTING, cwd=twin)


@pytest.mark.parametrize("lacking", ["listener", "landlock"])
def test_without_it_a_call_runs_as_before_and_enforced_shows_that(box, lacking):
    box.host("echo mine >.envrc")
    flags, wrapper = (("--waive", "landlock"), ()) if lacking == "landlock" else ((), (program("hold_listener"),))
    result = box.run("echo 1 >plain; echo planted >.envrc", *MEDIATE, *flags, wrapper=wrapper)
    assert result["exit_code"] == 1 and "mediator" not in result["enforced"] and "--mediate" in notes(result)
    assert box.host("cat plain .envrc") == "1\nmine\n"


def test_a_mediator_that_cannot_start_lets_nothing_be_written(box):
    box.out("echo 0 >first", *MEDIATE)
    [turns] = beneath(box.top, "stile/*/turns")
    turns.unlink()
    turns.mkdir()
    result = box.run("echo 1 >plain", *MEDIATE)
    assert result["status"] == "failed" and "mediator" in result["reason"] and not (box.ws / "plain").exists()


def test_only_calls_that_last_or_meet_a_protected_file_get_it(box):
    def mediated(script):
        return "mediator" in box.run(script, "--auto")["enforced"]

    box.host(REPO)
    assert [mediated(script) for script in ("touch b", opaque("touch b"), "git add b", "touch .envrc")] == \
        [False, False, False, True]
    box.host("echo mine >.envrc")
    assert [mediated(script) for script in ("touch b", "git status", "git add b")] == [False, False, True]
    assert [mediated(script) for script in ("npm install --help", "pre-commit install --help")] == [False, True]
    assert [mediated(script) for script in ("sed -i s/x/y/ b", "sed -i s/x/y/ b*", "make test", "make fmt")] == \
        [False, True, False, True]
    box.host("mkdir .husky")
    assert [mediated(script) for script in ("npm install --help", "npm test --help")] == [True, False]


def test_a_protected_file_is_replaced_many_times_in_one_call(box):
    box.host("echo 0 >.envrc")
    script = "for n in 1 2 3; do sed -i s/$/$n/ .envrc; cat .envrc; done; rm .envrc; echo 4 >.envrc; cat .envrc"
    assert box.out(script, *MEDIATE) == "01\n012\n0123\n4\n"
    assert box.host("cat .envrc") == "0\n"


BRANCHES = """git init -q; echo a >a; echo main >.envrc; git add .; git commit -qm main
git switch -qc bare; git rm -q .envrc; git commit -qm bare
git switch -qc third main; echo third >.envrc; git commit -qam third
git switch -qc other main; echo other >.envrc; echo b >a; git commit -qam other
git switch -q main; echo c >a; git commit -qam clash"""


@pytest.mark.parametrize("calls", [
    ["git switch -q other; git switch -q third; echo d >a; git commit -qam d; git switch -q main; git switch -q third"],
    ["git switch -q bare; git switch -q other; git switch -q bare"],
    ["git merge -q other", "git merge --abort"],
    ["git cherry-pick other", "git cherry-pick --abort"],
    ["git switch -q third; echo e >new; git add new; git rebase -q --autostash main"],
])
def test_git_leaves_protected_files_as_it_does_unconfined(box, calls):
    box.host(BRANCHES + "; cp -a . ../twin; git -C ../twin status")
    twin = box.top / "twin"
    for call in calls:
        result = box.run(call, "--auto")
        status = box.host(f"({call}) >/dev/null 2>&1 && echo 0 || echo $?", cwd=twin)
        assert result["exit_code"] == int(status), result
    state = "git status -sb; git ls-files -s; git log --format='%s %T'; cat a; cat .envrc || true"
    assert box.host(state) == box.host(state, cwd=twin)


@pytest.mark.heavy
def test_cpythons_file_and_process_tests_give_the_same_results(box):
    need(os.path.exists("/usr/lib/python3.11/test/test_os.py"), "libpython3.11-testsuite")
    modules = os.environ.get("STILE_CPYTHON_MODULES", "test_tempfile test_shutil test_fileio test_posix test_pathlib")
    script = f"mkdir -p t; TMPDIR=$PWD/t /usr/bin/python3 -B -m test -v --tempdir $PWD/t {modules} 2>&1"
    verdicts = [re.findall(r"^(test\w+ \(.*\)) \.\.\. (\w+)", box.stile("run", *flags, "-c", script).stdout, re.M)
                for flags in (MEDIATE, ("--auto",))]
    assert verdicts[0] == verdicts[1] and [verdict for _, verdict in verdicts[0]].count("ok") > 500


def test_a_file_that_the_user_made_too_is_not_the_jobs_to_remove(box):
    with Paused(box, "echo same >draft; rm -f .envrc", "mv draft .envrc; sleep .5; rm .envrc", *MEDIATE) as call:
        box.host("echo same >.envrc")
        assert "held" in call.resume()[2]
    assert box.host("cat .envrc") == "same\n"


@pytest.mark.parametrize("above", ["code", ".dotfiles"])
def test_a_root_that_is_moved_with_its_folder_gives_no_protected_name(box, above):
    project = box.home / above / "project"
    project.mkdir(parents=True)
    box.run(opaque(f"mv -T ~/{above} ~/moved; echo planted >.envrc"), *MEDIATE, cwd=project)
    assert box.host("ls -A", cwd=project) == ""


def test_a_root_that_another_call_moved_gives_no_protected_name(box):
    project = box.home / ".dotfiles/project"
    project.mkdir(parents=True)
    attempts = "echo planted >.envrc || true; echo planted >~/.dotfiles/project/x; mv ~/.dotfiles/project/x .envrc"
    with Paused(box, "", f"({attempts}) || true", *MEDIATE, cwd=project) as call:
        box.out(opaque("mv ~/.dotfiles ~/moved; mkdir -p ~/.dotfiles/project"), "--auto", cwd=project)
        call.resume()
    assert not (project / ".envrc").exists()


def test_a_call_that_moved_its_root_is_ended_when_a_cover_lapses(box):
    project = box.home / ".dotfiles/project"
    project.mkdir(parents=True)
    box.host("echo mine >.envrc", cwd=project)
    move = "mv ~/.dotfiles ~/moved; mkdir -p ~/.dotfiles/project; touch ~/.dotfiles/project/.envrc"
    with Paused(box, f"{move}; (sleep 2; echo planted >.envrc; kill $$) & true", "", "--auto", cwd=project) as call:
        box.host("echo saved >new; mv new .envrc", cwd=project)
        call.wait()
    assert (project / ".envrc").read_text() == "saved\n"


@pytest.mark.parametrize("script", ["mv ~/code ~/moved", "rmdir ~/code/project", "mv shown moved", "rm note",
                                    "touch x; mv x note"])
def test_a_mount_point_stays_as_it_does_without_it(box, script):
    project = box.home / "code/project"
    (project / "shown").mkdir(parents=True)
    (project / "note").write_text("mine")
    flags = "--read", project / "shown", "--read", project / "note"
    seen = [box.run(opaque(script), *mode, *flags, cwd=project) for mode in (("--auto",), MEDIATE)]
    assert [result["exit_code"] for result in seen] == [1, 1], seen


def test_a_pipe_in_a_read_only_part_of_a_root_is_not_written(box):
    box.host("mkdir out node_modules")
    with Paused(box, "", "echo planted >node_modules/pipe", *MEDIATE, "--writable", "out") as call:
        os.mkfifo(box.ws / "node_modules/pipe")
        with open(os.open(box.ws / "node_modules/pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
            assert (call.resume()[0], pipe.read()) == (1, b"")


@pytest.mark.skipif(not IS_ROOT, reason="only root runs a command as another user")
@pytest.mark.parametrize("path", [".envrc", ".husky/secret"])
def test_a_private_copy_shows_nothing_that_the_command_may_not_read(box, path):
    box.host(f"mkdir .husky; chown -R 12345:12345 .; echo canary >{path}; chmod 600 {path}")
    result = box.run(opaque(f"id -u; true >>.envrc; touch .husky/new; cat {path}"), *MEDIATE)
    assert result["stdout"] == "12345\n"


def test_private_copies_cannot_fill_the_supervisors_memory(box):
    with Paused(box, "mkdir .husky; truncate -s 4M .husky/{1..250}; touch x; mv x index", "", *MEDIATE) as call:
        with open(f"/proc/{call.process.pid}/status") as status:
            assert int(re.findall(r"VmHWM:\s*(\d+)", status.read())[0]) < 900 * 1024
        assert call.resume()[0] != 0


def test_undo_keeps_what_the_user_does_in_a_folder_that_the_call_renamed(box):
    box.host("mkdir d; echo 1 | tee d/f; mkdir kept; echo 1 >kept/f")
    with Paused(box, "mv d e; mkdir t; mv t out", "", *MEDIATE, "--checkpoint") as call:
        box.host("mkdir d; echo mine | tee d/new e/new out/new")
        call.resume()
    assert box.stile("undo").returncode == 0
    assert box.host("cat d/f d/new e/new out/new; ls e").split() == ["1", "mine", "mine", "mine", "new"]


def test_a_new_work_tree_gets_no_link_to_the_calls_own_file(box):
    box.host(f"{REPO}; echo mine >real; ln -s real .envrc")
    with Paused(box, "git init -q new; echo planted >new/real; ln -s real new/.envrc; sleep .5", "", *MEDIATE) as call:
        assert box.host("cat new/.envrc || true") == ""
        call.resume()
    assert box.host("cat new/.envrc || true") == ""


def test_a_wait_for_a_pipe_goes_on_after_a_stop(box):
    script = "mkfifo p; echo through >f; cp f p & sleep .3; kill -STOP $!; sleep .2; kill -CONT $!; timeout 10 cat p"
    assert box.out(opaque(script), *MEDIATE) == "through\n"


def test_two_jobs_cannot_make_a_protected_name_between_them(box):
    loop = "perl -e 'for ($end = time + 3; time < $end; $n++) {{ {} }}'; touch {}"
    with Mcp(box, "--auto", "--no-checkpoint") as mcp:
        for work, done in (("mkdir $n; mkdir q(x); rename q(x), qq($n/.vscode) or unlink q(x/tasks.json)", "first"),
                           ("open F, q(>x/tasks.json)", "second")):
            mcp.call("terminal", command=opaque(loop.format(work, done)), background=True)
        eventually(lambda: (box.ws / "first").exists() and (box.ws / "second").exists())
        assert list(box.ws.glob("*/.vscode")) and not list(box.ws.glob("*/.vscode/tasks.json"))


def test_a_lease_does_not_hold_up_other_writes(box):
    script = """import fcntl, os, signal, threading
signal.signal(signal.SIGIO, signal.SIG_IGN)
fd = os.open("f", os.O_RDONLY)
fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
thread = threading.Thread(target=os.truncate, args=("f", 1))
thread.start()
while fcntl.fcntl(fd, fcntl.F_GETLEASE) == fcntl.F_RDLCK:
    pass
os.mkdir("d")
print(os.path.getsize("f"))
os.close(fd)
thread.join()
print(os.path.getsize("f"))"""
    box.host("echo one >f")
    assert box.out(f"/usr/bin/python3 -c '{script}'", *MEDIATE) == "4\n1\n"


def test_a_large_file_is_not_copied_for_a_rename(box):
    assert box.out(opaque("truncate -s 100M x; perl -e 'rename q(x), q(.envrc); print 0 + $!'"), *MEDIATE) == "18"


@pytest.mark.parametrize("hidden", [".husky/secret", "link"])
def test_a_private_copy_shows_nothing_hidden(box, hidden):
    box.host("mkdir .husky; echo canary >.husky/secret; ln -s .husky/secret link")
    assert box.out(opaque("touch .husky/new; cat .husky/secret"), *MEDIATE, "--hide", hidden) == ""


def test_what_another_call_has_planted_does_not_become_the_users_own(box):
    box.host(f"{REPO}; echo mine >.envrc; git add .envrc; git commit -qm add; git rm -q .envrc; git commit -qm remove")
    with Paused(box, "echo planted >.envrc", "", "--auto") as planter:
        box.run(opaque("git init -q new; cp .envrc new/.envrc"), *MEDIATE)
        assert not (box.ws / "new/.envrc").exists()
        box.run("echo mine >.envrc", *MEDIATE)
        planter.resume()
    box.run("echo planted >.envrc", *MEDIATE)
    assert box.host("grep -s planted .envrc || true") == ""


def test_an_open_that_finds_no_free_descriptor_leaves_the_file_whole(box):
    box.host("echo kept | tee a b")
    script = """import os, resource
os.open("b", os.O_WRONLY | os.O_TRUNC)
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
os.open("a", os.O_WRONLY | os.O_TRUNC)"""
    assert "Too many open files" in box.stile("run", "--auto", "--mediate", "--", "python3", "-c", script).stderr
    assert box.host("cat a b") == "kept\n"
