"""SIGKILL at every step, full disks, and files that go while they are read."""
import itertools
import os
import shutil
import signal

import pytest

from guarded import opaque
from harness import eventually, need
from trees import KEEP, STAGE, noted, reboot, records, small_disk, snapshot, store, succeed

# Between two of these, nothing on disk changes. strace passes over a name with "?" that a platform lacks.
WRITES = ["write", "pwrite64", "sendfile", "renameat", "renameat2", "unlinkat", "mkdirat", "symlinkat", "linkat",
          "chmod", "fchmodat", "mknodat", "ftruncate"]
SETUP = """mkdir -p d/e closed; echo 1 > d/e/f; echo 2 > edit; echo 3 > file; seq 9000 > big; ln -s edit link
           echo 4 > closed/f; chmod 555 closed"""
SCRIPT = """rm -r d file; echo x > d; mkdir file; echo y > file/f; echo z >> edit; chmod 600 big; seq 9999 > new
            ln -sf big link; echo w > closed/f"""


def killed_at_each_step(box, *args):
    """Runs stile again and again, each time killed on entering a later system call, and yields after each run."""
    need(shutil.which("strace"), "strace")
    for call in WRITES:
        for number in itertools.count(1):
            wrapper = ("strace", "-qq", "-o", "/dev/null", f"--trace=?{call}",
                       f"--inject=?{call}:signal=KILL:when={number}")
            done = box.stile(*args, wrapper=wrapper, env={"ASAN_OPTIONS": "detect_leaks=0"})
            assert done.returncode in (0, -signal.SIGKILL) or "nobody to ask" in done.stderr, done.stderr
            yield f"{call} {number}"
            if done.returncode != -signal.SIGKILL:
                break


@pytest.mark.parametrize("command, flags", [("undo", KEEP), ("redo", STAGE)])
def test_a_killed_undo_or_apply_is_completed_or_never_began(box, command, flags):
    box.host(SETUP)
    trees = {"before": snapshot(box.ws)}
    box.run(SCRIPT, *flags)
    if command == "redo":
        succeed(box, "redo", "1")
    trees["after"] = snapshot(box.ws)
    if command == "redo":
        succeed(box, "undo")
    torn = 0
    for step in killed_at_each_step(box, command, "1"):
        torn += snapshot(box.ws) not in trees.values()
        succeed(box, "run", "true")
        tree = snapshot(box.ws)
        (record,) = records(box)
        assert tree == trees["after" if record["state"] == "done" else "before"], step
        if (record["state"] == "done") == (command == "redo"):
            succeed(box, "undo" if command == "redo" else "redo", "1")
    assert torn > 10


@pytest.mark.heavy
@pytest.mark.parametrize("flags, outcomes", [(KEEP, {("done", False), ("done", True)}), (STAGE, {("staged", False)})])
def test_a_first_checkpoint_killed_at_any_step_loses_nothing(box, flags, outcomes):
    box.host("echo 1 > f; seq 9000 > big")
    before = snapshot(box.ws)
    seen = set()
    for step in killed_at_each_step(box, "run", *flags, "rm", "big"):
        for record in records(box):
            seen.add((record["state"], record["interrupted"]))
            if record["state"] == "done":
                succeed(box, "undo", record["id"])
        assert snapshot(box.ws) == before, step
        box.out("rm f big", *KEEP)
        succeed(box, "undo")
        assert snapshot(box.ws) == before, step
        box.host("chmod -R u+rwX .; rm -r ./*", cwd=store(box))
    assert seen == outcomes


def test_a_command_whose_stile_was_killed_is_undone(box):
    box.host("mkdir src sub; echo work > src/f")
    before = snapshot(box.ws)
    run = box.start("run", *KEEP, "-c", "rm -r src; echo x > sub/.envrc; touch done; sleep 60")
    eventually((box.ws / "done").exists)
    run.kill()
    run.communicate()
    assert "interrupted" in succeed(box, "undo").stderr
    assert snapshot(box.ws) == before


def test_an_edit_after_a_killed_undo_is_not_overwritten(box):
    need(shutil.which("strace"), "strace")
    box.host("echo a > a; echo b > b; echo c > c")
    box.run("echo 1 | tee a b c", *KEEP)
    box.stile("undo", wrapper=("strace", "-qq", "-o", "/dev/null", "--inject=sendfile:signal=KILL:when=2"))
    assert box.host("cat a b c") == "a\n1\n1\n"
    box.host("echo mine > c")
    assert "left alone: c" in succeed(box, "changes").stderr
    assert box.host("cat a b c; ls -A") == "a\nb\nmine\na\nb\nc\n"


def test_repeating_a_killed_undo_does_not_undo_the_call_before(box):
    need(shutil.which("strace"), "strace")
    box.host("echo a > a; echo b > b")
    box.run("touch earlier", *KEEP)
    box.run("echo 1 | tee a b", *KEEP)
    box.stile("undo", wrapper=("strace", "-qq", "-o", "/dev/null", "--inject=sendfile:signal=KILL:when=2"))
    done = box.stile("undo")
    assert done.returncode == 1 and "finish the undo of checkpoint 2" in done.stderr
    assert box.host("cat a b; ls -A") == "a\nb\na\nb\nearlier\n"
    succeed(box, "undo")
    assert not (box.ws / "earlier").exists()


def test_no_room_for_a_checkpoint_means_no_call(box):
    box.run("touch f", *KEEP)
    box.host("seq 9000 > work; echo small > f")
    before = snapshot(box.ws)
    statuses = []
    with small_disk(box, store(box)) as disk:
        for spare in range(0, 80 << 10, 4096):
            disk.fill(spare)
            result = box.run("rm work; echo other > f", *KEEP, **disk.options)
            statuses.append(result["status"])
            disk.free()
            if result["status"] == "ok":
                succeed(box, "undo", **disk.options)
            else:
                assert "No space left" in result["reason"]
            assert snapshot(box.ws) == before, spare
            box.host("rm -rf ./*", cwd=disk.path)
    assert (statuses[0], statuses[-1]) == ("failed", "ok")


def test_no_room_for_the_journal_changes_nothing(box):
    box.run("touch f", *KEEP)
    with small_disk(box, store(box)) as disk:
        box.run("rm f", *KEEP, **disk.options)
        disk.fill()
        done = box.stile("undo", **disk.options)
        assert done.returncode == 125 and "No space left" in done.stderr and not os.listdir(box.ws)
        disk.free()
        succeed(box, "undo", **disk.options)
    assert os.listdir(box.ws) == ["f"]


def test_a_protected_name_is_disarmed_even_on_a_full_disk(box):
    box.run("mkdir d", *KEEP)
    with small_disk(box, store(box)) as disk:
        script = opaque("echo x > d/.envrc; until [ -e go ]; do sleep 0.01; done")
        run = box.start("run", *KEEP, "-c", script, **disk.options)
        eventually((box.ws / "d/.envrc").exists)
        disk.fill()
        (box.ws / "go").touch()
        assert ".blocked" in run.communicate()[1] and run.returncode == 125
    assert not (box.ws / "d/.envrc").exists()


@pytest.mark.parametrize("flags, command", [(KEEP, "undo"), (STAGE, "redo")])
def test_a_full_workspace_rolls_a_restore_back(box, flags, command):
    small, large = "echo 1 > a; echo 2 > gone; rm -f z", "echo 3 > a; rm -f gone; seq 50000 > z"
    with small_disk(box, box.ws) as disk:
        box.host(large if command == "undo" else small, cwd=disk.path)
        result = box.run(small if command == "undo" else large, *flags, **disk.options)
        assert not noted(result, "No space")
        disk.fill(spare=16 << 10)
        before = snapshot(disk.path)
        done = box.stile(command, "1", **disk.options)
        assert done.returncode == 125 and "No space left" in done.stderr and "as they were" in done.stderr
        assert snapshot(disk.path) == before
        disk.free()
        succeed(box, command, "1", **disk.options)
        assert sorted(os.listdir(disk.path)) == ["a", "z"] and (disk.path / "a").read_text() == "3\n"


@pytest.mark.parametrize("made", ["echo 1 > brief", "ln -s x brief", "mkdir brief"])
@pytest.mark.parametrize("meanwhile", ["rm -r brief", "rm -r brief; ln -s y brief", "rm -r brief; echo 2 > brief"])
def test_what_goes_between_a_look_and_its_copy_is_looked_at_again(box, made, meanwhile):
    need(shutil.which("strace"), "strace")
    box.host(made)
    trace = box.top / "trace"
    wrapper = ("strace", "-D", "-o", trace, "-P", "brief", "--inject=newfstatat:signal=STOP:when=1")
    run = box.start("run", *KEEP, "-c", "rm -f brief; touch other", wrapper=wrapper,
                    env={"ASAN_OPTIONS": "detect_leaks=0"})
    eventually(lambda: trace.exists() and "stopped by SIGSTOP" in trace.read_text(), "the first look")
    box.host(meanwhile)
    before = snapshot(box.ws)
    run.send_signal(signal.SIGCONT)
    run.communicate()
    assert os.listdir(box.ws) == ["other"]
    assert succeed(box, "undo").stderr == ""
    assert snapshot(box.ws) == before


def test_a_record_that_cannot_be_opened_for_a_moment_keeps_its_copies(box):
    need(shutil.which("strace"), "strace")
    box.host("seq 9000 > f")
    box.run("rm f", *KEEP)
    reboot(box)
    succeed(box, "changes", wrapper=("strace", "-qq", "-o", "/dev/null", "-P", "records/1", "--trace=openat,openat2",
                                     "--inject=openat,openat2:error=ENFILE"), env={"ASAN_OPTIONS": "detect_leaks=0"})
    succeed(box, "undo")
    assert box.host("wc -l < f") == "9000\n"


def test_a_file_that_is_replaced_while_another_stile_reads_it_again_keeps_its_copy(box):
    need(shutil.which("strace"), "strace")
    trace = box.top / "trace"
    slow = ("strace", "-fqq", "-o", trace, "-P", "f", "--trace=openat,openat2",
            "--inject=openat,openat2:delay_enter=500ms:when=1")
    # Every scan reads a file that is open for writing.
    with (box.ws / "f").open("w") as file:
        print("precious", file=file, flush=True)
        with box.start("run", *KEEP, "-c", "ln -s x new; echo ready; read; mv new f", stdin=-1) as first:
            assert first.stdout.readline() == "ready\n"
            with box.start("run", *KEEP, "-c", opaque("true"), wrapper=slow,
                           env={"ASAN_OPTIONS": "detect_leaks=0"}) as second:
                eventually(lambda: trace.exists() and '"f"' in trace.read_text(), "the second scan")
                first.communicate("\n")
                second.communicate()
    [number] = [record["id"] for record in records(box, "--all") if "mv new" in record["summary"]]
    succeed(box, "undo", str(number))
    assert (box.ws / "f").read_text() == "precious\n"
