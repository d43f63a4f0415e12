"""--stage: changes land only once the operator has seen them."""
import os
import pty
import select
import shutil

import pytest

from harness import IS_ROOT, PATIENCE, beneath, eventually, need
from mcp_client import LEGACY, MODERN, NO, YES, Mcp
from trees import STAGE, noted, records, small_disk, snapshot, store, succeed


@pytest.mark.parametrize("key, status, content", [("y", 0, "new\n"), ("n", 125, "old\n")])
def test_the_terminal_shows_the_diff_and_asks(box, key, status, content):
    box.host("echo old > f")
    master, slave = pty.openpty()
    run = box.start("run", "--ask", "--stage", "-c", "echo new > f; cat f", wrapper=("setsid", "-c"), stdin=slave,
                    start_new_session=False)
    shown = b""
    while b"Allow?" not in shown:
        assert select.select([master], [], [], PATIENCE)[0], shown
        shown += os.read(master, 4096)
    assert b"-old\r\n+new\r\n" in shown and b"wants to: apply" in shown and (box.ws / "f").read_text() == "old\n"
    os.write(master, f"{key}\n".encode())
    assert (run.communicate(timeout=PATIENCE)[0], run.returncode) == ("new\n", status)
    assert (box.ws / "f").read_text() == content
    os.close(master)
    os.close(slave)


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_elicitation_applies_or_discards(box, version):
    box.host("echo old > f")
    with Mcp(box, "--ask", "--stage", version=version, answer=lambda text: YES if "+good" in text else NO) as mcp:
        result = mcp.call("terminal", command="echo bad > f")
        assert (result["status"], result["staged"], result["changed"]) == ("denied", "discarded", [])
        assert (box.ws / "f").read_text() == "old\n" and not records(box)
        result = mcp.call("terminal", command="echo good > f")
        assert (result["status"], result["staged"], result["changed"]) == ("ok", "applied", ["f"])
        assert len(mcp.questions) == 2
    succeed(box, "undo")
    assert (box.ws / "f").read_text() == "old\n" and not os.listdir(store(box) / "stage")


def test_a_command_that_changed_nothing_never_prompts(box):
    box.host("echo same > f; mkdir node_modules; echo same > node_modules/f")
    with Mcp(box, "--ask", "--stage", answer=NO) as mcp:
        result = mcp.call("terminal", command="touch f t; rm t; echo same > f; : >> node_modules/f")
        assert (result["status"], result["staged"], mcp.questions) == ("ok", "unchanged", [])


def test_file_tools_are_staged(box):
    box.host("echo old > f")
    with Mcp(box, "--auto", "--stage", answer=lambda text: NO if "deleted" in text else YES) as mcp:
        assert mcp.call("patch", path="f", old_string="old", new_string="new")["changed"] == ["f"]
        assert mcp.call("patch", path="f", old_string="new", new_string="newer")["changed"] == ["f"]
        assert mcp.call("delete_file", path="f")["status"] == "denied"
        assert mcp.call("write_file", path="f", content="newest\n")["status"] == "ok"
    assert (box.ws / "f").read_text() == "newest\n"


def test_with_nobody_to_ask_nothing_lands_and_nothing_is_lost(box):
    result = box.run("echo x > f", *STAGE)
    assert (result["status"], result["staged"]) == ("denied", "kept") and "stile redo 1" in result["reason"]
    box.run("echo y > g", *STAGE)
    assert not os.listdir(box.ws) and "+x" in succeed(box, "changes", "1").stdout
    bare = box.stile("redo")
    assert bare.returncode == 1 and "stile redo 2" in bare.stderr
    succeed(box, "changes", "--discard", "2")
    succeed(box, "redo", "1")
    assert os.listdir(box.ws) == ["f"] and len(records(box)) == 1


def test_an_edit_during_the_question_is_a_conflict(box):
    box.host("echo old > f")

    def answer(_):
        box.host("echo mine > f")
        return YES

    with Mcp(box, "--auto", "--stage", answer=answer) as mcp:
        result = mcp.call("terminal", command="echo new > f; touch g")
    assert (result["status"], result["staged"]) == ("failed", "kept") and "f changed since" in result["reason"]
    assert box.host("cat f; ls") == "mine\nf\n"


def test_an_edit_during_the_command_is_a_conflict(box):
    box.host("echo old > f")
    run = box.start("run", *STAGE, "-c", "echo new >> f; echo ready; read -r", stdin=-1)
    assert run.stdout.readline() == "ready\n"
    box.host("echo mine >> f")
    run.communicate("\n", timeout=PATIENCE)
    assert box.stile("redo", "1").returncode == 1 and box.host("cat f") == "old\nmine\n"


def test_protected_paths_are_never_applied(box):
    box.host("git init -q; mkdir a; echo keep > .envrc")
    before = snapshot(box.ws)
    with Mcp(box, "--auto", "--stage", "--protect", "*.pem", answer=YES) as mcp:
        result = mcp.call("terminal", command="mkdir a/.git; for f in .envrc .git/config .mcp.json a/.envrc k.pem "
                                              "a/.git/config ok; do echo x >> $f; done")
    assert result["changed"] == ["ok"] and noted(result, "protected", ".mcp.json, a/.envrc, a/.git, k.pem")
    (box.ws / "ok").unlink()
    assert snapshot(box.ws) == before


def test_what_checkpoints_leave_out_is_applied_and_undone_too(box):
    box.host("mkdir -p node_modules/p; echo 1 > node_modules/p/i; echo 2 > node_modules/j")
    before = snapshot(box.ws)
    box.run("rm -r node_modules/p; echo 3 >> node_modules/j; truncate -s 33M huge", *STAGE)
    succeed(box, "redo", "1")
    assert box.host("cat node_modules/*; wc -c < huge") == f"2\n3\n{33 << 20}\n"
    succeed(box, "undo")
    assert snapshot(box.ws) == before


def test_applied_files_are_new_and_keep_their_order_in_time(box):
    box.run("for i in $(seq 999 -1 500); do touch -d @$((2000 - i)) $i; done", *STAGE)
    succeed(box, "redo", "1")
    times = [(box.ws / str(number)).stat().st_mtime for number in range(999, 499, -1)]
    assert times == sorted(times) and times[0] > 2000


def test_what_could_not_be_applied_is_not_listed_as_changed(box):
    box.host("truncate -s 33M huge")
    with Mcp(box, "--auto", "--stage", *box.policy(checkpoint_budget="1M"), answer=YES) as mcp:
        result = mcp.call("terminal", command="rm huge; touch f")
    assert result["changed"] == ["f"] and noted(result, "left as they are", "huge")
    assert sorted(os.listdir(box.ws)) == ["f", "huge"]


def test_renaming_an_existing_folder_gives_exdev(box):
    box.host("mkdir d")
    result = box.run("perl -e 'rename(q(d), q(e)) or die $!'", *STAGE)
    assert "cross-device" in result["stderr"] and result["staged"] == "unchanged"


@pytest.mark.parametrize("arguments", [{"command": "touch marker", "background": True},
                                       {"command": "touch marker; git init"}])
def test_what_cannot_be_staged_is_refused(box, arguments):
    with Mcp(box, *STAGE, answer=YES) as mcp:
        result = mcp.call("terminal", arguments)
    assert result["status"] in ("denied", "failed") and "cannot be staged" in result["reason"]
    assert not os.listdir(box.ws)


def test_a_cancelled_question_applies_nothing(box):
    with Mcp(box, *STAGE, answer=lambda _: None) as mcp:
        call = mcp.start("terminal", command="touch f")
        while not mcp.questions:
            mcp.step()
        mcp.cancel(call)
    assert not os.listdir(box.ws) and records(box)[0]["state"] == "staged"


def test_a_killed_calls_overlay_is_removed_by_the_next(box):
    run = box.start("run", *STAGE, "-c", "touch f; sleep 60")
    eventually(lambda: beneath(box.state, "upper/f"))
    run.kill()
    run.communicate()
    box.run("touch g; rm g", *STAGE)
    assert not os.listdir(box.ws) and not os.listdir(store(box) / "stage")


def test_root_stages_as_the_workspaces_owner(box):
    if not IS_ROOT:
        pytest.skip("only root can work in another user's workspace")
    box.host("echo old > f; chown -R 61235:61236 .")
    box.run("echo new >> f; mkdir d", *STAGE)
    succeed(box, "redo", "1")
    assert box.host("stat -c %u:%g f d; cat f") == "61235:61236\n61235:61236\nold\nnew\n"


@pytest.mark.parametrize("kind", ["ramfs", "overlay"])
def test_a_state_folder_that_cannot_hold_an_overlay_is_an_error(box, kind):
    box.run("touch f", *STAGE)
    box.host("mkdir lower upper work", cwd=box.top)
    options = f"lowerdir={box.top}/lower,upperdir={box.top}/upper,workdir={box.top}/work,userxattr"
    with small_disk(box, store(box), kind, options if kind == "overlay" else "mode=700") as disk:
        result = box.run("echo ran; touch marker", *STAGE, **disk.options)
    assert (result["status"], result["stdout"]) == ("failed", "") and "XDG_STATE_HOME" in result["reason"]
    assert not os.listdir(box.ws)


def test_without_overlayfs_the_command_does_not_run(box):
    need(shutil.which("strace"), "strace")
    refusals = []
    # Each file system of the sandbox is refused in turn, up to the overlay.
    while not refusals or "overlay" not in refusals[-1]:
        fault = f"--inject=fsopen:error=ENODEV:when={len(refusals) + 1}+"
        result = box.run("echo ran; touch marker", *STAGE, env={"ASAN_OPTIONS": "detect_leaks=0"},
                         wrapper=("strace", "-f", "-qq", "-o", "/dev/null", "--trace=fsopen", fault))
        assert (result["status"], result["stdout"]) == ("failed", "") and not os.listdir(box.ws)
        refusals.append(result["reason"].replace(str(box.top), ""))
