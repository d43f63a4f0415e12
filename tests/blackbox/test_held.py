"""Held edits: how they come about, and how the operator reviews, applies and drops them."""
import json
import os
import subprocess

import pytest

from guarded import REPO, WRITE, Paused, held, kept, notes, opaque
from harness import IS_ROOT, STILE
from mcp_client import LEGACY, MODERN, NO, YES, Mcp
from terminal import Terminal

HOOK = ".git/hooks/pre-commit"
NOTE = "are held, and are not on the host"


def write(box, path, content, *flags):
    result = box.call("write_file", {"path": path, "content": content}, "--auto", *flags)
    assert result["status"] == "ok" and NOTE in notes(result) and not result["changed"], result
    return result


def succeed(box, *args):
    done = box.stile(*args)
    assert done.returncode == 0, done.stderr
    return done.stdout


def events(box):
    records = [json.loads(line) for line in succeed(box, "log", "--json").splitlines()]
    return [(record["event"], record["path"]) for record in records if record["event"].startswith("held_")]


@pytest.mark.parametrize("path", [".envrc", "deep/er/.vscode/settings.json", ".stile.json", HOOK])
@pytest.mark.parametrize("before", [None, '{"version": 1}\n'])
def test_an_edit_is_held_applied_and_undone(box, path, before):
    box.host(REPO)
    file, after = box.ws / path, '{"version":1}\n'
    if before:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(before)

    def content():
        return file.read_text() if file.exists() else None

    write(box, path, after)
    assert content() == before and f"+{after}" in succeed(box, "held")
    assert "stile undo" in succeed(box, "held", "apply", path)
    assert content() == after and not held(box) and events(box) == [("held_applied", path)]
    assert f"+{after}" in succeed(box, "changes")
    succeed(box, "undo")
    assert content() == before and (before or not (box.ws / "deep").exists())
    succeed(box, "redo")
    assert content() == after


def test_an_applied_hook_runs_and_undo_spares_a_later_edit(box):
    box.host(REPO)
    write(box, HOOK, "#!/bin/sh\ntouch ran\n")
    box.host("git commit -q --allow-empty -m two; test ! -e ran")
    assert f"{HOOK}: new executable file" in succeed(box, "held", "apply", HOOK)
    box.host(f"git commit -q --allow-empty -m three; test -e ran; echo mine >>{HOOK}")
    assert box.stile("undo").returncode == 1 and "mine" in (box.ws / HOOK).read_text()


def test_a_command_that_cannot_install_a_hook_is_told_how(box):
    box.host(REPO)
    result = box.run(f"echo true >{HOOK}", "--auto", "--stage")  # which has no mediator
    assert result["exit_code"] != 0 and "write_file" in notes(result) and not held(box)
    result = box.run(f"echo true >{HOOK}", "--auto")
    assert result["exit_code"] == 0 and list(held(box)) == [HOOK] and not (box.ws / HOOK).exists()


@pytest.mark.parametrize("path", [".git/config", ".git/hooks/deep/x", ".git/info/attributes", "new/.git/hooks/x",
                                  ".husky/.git/config", "store/config", "HEAD", "secret/.envrc"])
def test_what_cannot_be_held_is_refused(box, path):
    box.host(f"{REPO}; mkdir secret; git init -q --bare store; git remote add origin ./store")
    result = box.call("write_file", {"path": path, "content": "x"}, "--auto", "--hide", "secret")
    assert result["status"] == "denied" and not held(box), result


def test_a_call_that_may_not_write_holds_nothing(box):
    (box.ws / "part").mkdir()
    for flags in ["--safe"], ["--auto", "--writable", "part"]:
        assert box.call("write_file", {"path": ".envrc", "content": "x"}, *flags)["status"] == "denied"
    assert not held(box)


def test_the_limits_refuse_and_drop_nothing(box):
    with Mcp(box, "--auto") as mcp:
        assert "cannot be held" in mcp.call("write_file", path=".envrc", content="x" * (4 << 20) + "x")["reason"]
        results = [mcp.call("write_file", path=f"{number}/.envrc", content="x" * (3 << 20)) for number in range(22)]
    assert [result["status"] for result in results] == ["ok"] * 21 + ["denied"] and "no room" in results[-1]["reason"]
    assert "Dropped 21" in succeed(box, "held", "drop", ".")


def test_file_tools_build_on_the_held_edit(box):
    box.host("printf 'one\\ntwo\\n' >.envrc")
    with Mcp(box, "--auto") as mcp:
        mcp.call("read_file", path=".envrc")
        for old, new in ("one", "ONE"), ("ONE\ntwo", "ONE\nTWO"):
            assert NOTE in mcp.call("patch", path=".envrc", old_string=old, new_string=new)["text"]
        assert "TWO" in mcp.call("read_file", path=".envrc")["text"]
        mcp.call("write_file", path="new/.envrc", content="fresh\n")
        shown = mcp.call("read_file", path="new/.envrc")["text"]
        assert "1\tfresh" in shown and "not on the host" in shown and not (box.ws / "new").exists()
        assert mcp.call("delete_file", path="new/.envrc")["status"] == "ok" and list(held(box)) == [".envrc"]
        assert "-one\n-two\n+ONE\n+TWO\n" in held(box)[".envrc"]["diff"]
        assert NOTE in mcp.call("delete_file", path=".envrc")["text"]
        assert mcp.call("read_file", path=".envrc")["status"] == "not_found"
        assert held(box)[".envrc"]["change"] == "deleted"
        assert NOTE not in mcp.call("write_file", path=".envrc", content="one\ntwo\n")["text"] and not held(box)
        mcp.call("write_file", path=".envrc", content="dropped\n")
        assert "dropped" in mcp.call("read_file", path=".envrc")["text"]
        succeed(box, "held", "drop", ".envrc")
        assert "two" in mcp.call("read_file", path=".envrc")["text"]
    assert (box.ws / ".envrc").read_text() == "one\ntwo\n"


def test_file_tools_start_from_the_hosts_file_once_that_has_changed(box):
    box.host("echo one >.envrc")
    write(box, ".envrc", "two\n")
    box.host("echo mine >.envrc")
    assert "mine" in box.call("read_file", {"path": ".envrc"})["text"]
    result = box.call("patch", {"path": ".envrc", "old_string": "mine", "new_string": "ours"}, "--auto")
    assert "replaces a held edit" in notes(result) and kept(box, "two")
    assert "-mine\n+ours\n" in held(box)[".envrc"]["diff"]


def test_root_holds_for_the_owner_and_shows_no_more_than_the_owner_can_read(box):
    if not IS_ROOT:
        pytest.skip("only root works for another user")
    box.host("chown 12345:12345 .; echo canary >.envrc; chmod 600 .envrc")
    result = box.call("patch", {"path": ".envrc", "old_string": "canar", "new_string": "x"}, "--auto")
    assert result["status"] == "denied" and not held(box)
    write(box, ".vscode/tasks.json", "{}\n")
    assert "{}" in box.call("read_file", {"path": ".vscode/tasks.json"})["text"]
    succeed(box, "held", "apply", ".vscode/tasks.json")
    assert box.host("stat -c %u .vscode .vscode/tasks.json") == "12345\n12345\n"


def test_the_listing_is_plain_and_safe_to_show(box):
    box.host("echo old >.exrc")
    box.out(opaque(r"""printf 'a\033[2K\rb\342\200\256\n' >.envrc; printf 'x\0y' >.gdbinit
        ln -s $'else\033where' .mcp.json; mkdir .husky; echo true >.husky/$'new\nline'; chmod +x .husky/*"""), *WRITE)
    box.call("delete_file", {"path": ".exrc"}, "--auto")
    listing = succeed(box, "held")
    for words in (".envrc: new file", r"+a\x1b[2K\rb\u{202e}", ".gdbinit: new file\nBinary content",
                  ".exrc: deleted file", "-old", r".mcp.json: new symlink to else\x1bwhere",
                  r".husky/new\nline: new executable file"):
        assert words in listing
    assert listing.replace("\n", "").isprintable()
    succeed(box, "held", "apply", ".")
    assert os.readlink(box.ws / ".mcp.json") == "else\033where" and os.access(box.ws / ".husky/new\nline", os.X_OK)
    assert not (box.ws / ".exrc").exists() and "No edits" in succeed(box, "held")
    succeed(box, "undo")
    assert os.listdir(box.ws) == [".exrc"]


@pytest.mark.parametrize("side", ["host", "edit"])
def test_what_changed_since_it_was_shown_is_not_applied(box, side):
    box.host("echo one >.envrc")
    write(box, ".envrc", "two\n")
    write(box, ".exrc", "other\n")
    succeed(box, "held")
    if side == "host":
        box.host("echo mine >.envrc")
    else:
        write(box, ".envrc", "three\n")
    done = box.stile("held", "apply", ".exrc", ".envrc")
    assert done.returncode == 1 and "changed since it was shown" in done.stderr and "`stile held`" in done.stderr
    assert os.listdir(box.ws) == [".envrc"] and box.host("cat .envrc") == ("mine\n" if side == "host" else "one\n")
    assert not events(box) and held(box)[".envrc"]["stale"] == (side == "host")
    succeed(box, "held", "apply", ".envrc")
    assert box.host("cat .envrc") == ("two\n" if side == "host" else "three\n")


def test_an_edit_that_was_never_shown_needs_its_name_and_its_base(box):
    write(box, ".envrc", "new\n")
    write(box, ".exrc", "new\n")
    box.host("echo mine >.exrc")
    assert "has not been shown" in box.stile("held", "apply", ".").stderr
    assert box.stile("held", "apply", ".exrc").returncode == 1 and box.host("cat .exrc") == "mine\n"
    assert "+new\n" in succeed(box, "held", "apply", "-C", box.ws, box.ws / ".envrc")
    assert box.host("cat .envrc") == "new\n"


def test_applying_follows_no_symlink(box):
    write(box, "app/.envrc", "new\n")
    box.host("mkdir ../outside; ln -s ../outside app")
    assert "cannot be applied" in succeed(box, "held")
    assert box.stile("held", "apply", "app/.envrc").returncode == 1 and not os.listdir(box.top / "outside")


def test_an_edit_in_another_root_needs_that_root(box):
    other = box.top / "other"
    other.mkdir()
    write(box, str(other / ".envrc"), "new\n", "--add-dir", other)
    assert "--add-dir" in box.stile("held", "apply", other / ".envrc").stderr
    succeed(box, "held", "apply", "--add-dir", other, other / ".envrc")
    assert (other / ".envrc").read_text() == "new\n"


def test_dropping_and_misuse(box):
    write(box, ".envrc", "new\n")
    for words, status in (["apply"], 125), (["nonsense"], 125), (["drop", ".exrc"], 1), (["drop", ""], 1):
        assert box.stile("held", *words).returncode == status
    succeed(box, "held", "drop", ".envrc")
    assert not held(box) and not os.listdir(box.ws) and events(box) == [("held_dropped", ".envrc")]


def test_a_damaged_record_is_not_applied(box):
    write(box, ".envrc", "new\n")
    record, = box.state.glob("*/held.v1/*")
    record.write_bytes(record.read_bytes()[:-1])
    assert box.stile("held", "apply", ".envrc").returncode == 1 and not os.listdir(box.ws)


def test_a_call_cannot_apply(box):
    write(box, ".envrc", "new\n")
    script = f"XDG_STATE_HOME={box.state.parent} {STILE} held apply .envrc 2>&1"
    result = box.run(opaque(script), "--auto", "--read", os.path.dirname(STILE))
    assert "no edit of .envrc is held" in result["stdout"] and not os.listdir(box.ws) and ".envrc" in held(box)


def test_applying_leaves_a_running_call_alone(box):
    box.host("echo one >.envrc")
    write(box, ".envrc", "two\n")
    write(box, "app/.envrc", "new\n")
    write(box, ".husky/pre-commit", "new\n")
    write(box, ".exrc", "new\n")
    with Paused(box, "true", "touch made; echo planted | tee .husky/other >>.exrc", *WRITE, "--checkpoint") as call:
        succeed(box, "held", "apply", ".envrc", "app/.envrc", ".husky/pre-commit", ".exrc")
        assert call.resume()[0] == 0
    succeed(box, "undo")
    assert box.host("cat .envrc app/.envrc .husky/*; ls") == "two\nnew\nnew\napp\n"
    assert list(held(box, "+planted")) == list(held(box)) == [".exrc", ".husky/other"]


@pytest.mark.parametrize("path, flags", [(".envrc", ()), (".husky/_/h", ()), ("app/.envrc", ("--checkpoint",)),
                                         ("app/.husky/_/h", ("--checkpoint",))])
def test_what_a_command_leaves_is_held(box, path, flags):
    result = box.run(opaque(f"mkdir -p $(dirname {path}); echo planted >{path}"), *WRITE, *flags)
    assert result["exit_code"] == 0 and [note for note in result["notes"] if path in note and NOTE in note], result
    assert "stile redo" not in notes(result) and "reverted" not in succeed(box, "changes")
    assert not (box.ws / path).exists() and list(held(box)) == [path] and not kept(box, "planted")
    succeed(box, "held", "apply", path)
    assert (box.ws / path).read_text() == "planted\n"


def commit_and_remove(box, script):
    box.host(f"{REPO}; {script}; git add -A; git commit -qm mine; git branch mine; git reset -q --hard HEAD^")


@pytest.mark.parametrize("folder, flags", [(".", ()), (".", ("--checkpoint",)), ("app", ("--checkpoint",))])
def test_the_users_own_version_stays(box, folder, flags):
    script = f"mkdir -p {folder}/.husky; echo mine >{folder}/.husky/pre-commit"
    commit_and_remove(box, script)
    result = box.run(opaque(f"{script}; echo planted >{folder}/.husky/other"), *WRITE, *flags)
    assert result["status"] == "ok" and box.host(f"cat {folder}/.husky/*") == "mine\n"
    assert list(held(box)) == [os.path.normpath(f"{folder}/.husky/other")] and "pre-commit" not in notes(result)


def test_a_file_tool_applies_the_users_own_version_unless_it_is_staged(box):
    commit_and_remove(box, "echo mine >.envrc")
    write(box, ".envrc", "mine\n", "--stage")
    result = box.call("write_file", {"path": ".envrc", "content": "mine\n"}, "--auto")
    assert result["changed"] == [".envrc"] and box.host("cat .envrc") == "mine\n" and not held(box)


@pytest.mark.parametrize("path, script", [(".stile.json", "echo {} >.stile.json"), (".envrc", "ln -s a .envrc")])
def test_a_policy_file_or_symlink_is_never_applied_unasked(box, path, script):
    commit_and_remove(box, script)
    box.out(opaque(script), *WRITE)
    assert list(held(box)) == [path] and not os.path.lexists(box.ws / path)


def test_nor_is_a_policy_file_of_another_name(box):
    commit_and_remove(box, "echo '{\"version\": 1}' >rules.json")
    box.host("echo '{\"version\":1}' >rules.json")
    write(box, "rules.json", '{"version": 1}\n', "--policy", "rules.json")
    assert box.host("cat rules.json") == '{"version":1}\n'


def test_what_a_command_leaves_and_cannot_be_held_is_moved_aside(box):
    box.run(opaque("{ echo planted; head -c 5M /dev/zero; } >.envrc; git init -q .husky/x"), *WRITE)
    assert not (box.ws / ".envrc").exists() and not (box.ws / ".husky/x/.git").exists() and not held(box)


@pytest.mark.parametrize("answer", ["y", "n"])
def test_ask_mode_asks_on_the_terminal(box, answer):
    with Terminal(box, "run", "--ask", "-c", opaque(r"printf 'one\033[2K\n' >.envrc")) as terminal:
        terminal.expect("Allow?")
        terminal.type("y\r")
        terminal.expect(r"+one\x1b[2K")
        terminal.expect("Allow?")
        terminal.type(answer + "\r")
        assert terminal.wait() == 0 and (NOTE in terminal.screen) == (answer == "n")
    assert (box.ws / ".envrc").exists() == (answer == "y") and bool(held(box)) == (answer == "n")
    if answer == "y":
        succeed(box, "undo")
        assert not os.listdir(box.ws)


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_ask_mode_asks_a_client_only_about_what_is_new(box, version):
    write(box, ".exrc", "earlier\n")

    def answer(text):
        return NO if "+unwanted" in text and "---" in text else YES

    with Mcp(box, "--ask", version=version, answer=answer) as mcp:
        result = mcp.call("write_file", path=".envrc", content="wanted\n")
        assert "+++ b/.envrc" in mcp.questions[1] and "earlier" not in mcp.questions[1]
        assert result["changed"] == [".envrc"] and NOTE not in result["text"] and "applied" in result["text"]
        assert NOTE in mcp.call("write_file", path=".envrc", content="unwanted\n")["text"]
        mcp.out("touch plain")
        assert len(mcp.questions) == 5
    assert box.host("cat .envrc") == "wanted\n" and list(held(box)) == [".envrc", ".exrc"]
    assert events(box) == [("held_applied", ".envrc")]


def test_a_yes_does_not_replace_what_the_user_saved_meanwhile(box):
    def answer(text):
        if "+++" in text:
            box.host("echo mine >.envrc")
        return YES

    with Mcp(box, "--ask", answer=answer) as mcp:
        assert "changed since it was shown" in mcp.call("write_file", path=".envrc", content="new\n")["text"]
    assert box.host("cat .envrc") == "mine\n" and held(box)[".envrc"]["stale"]


def test_auto_mode_and_a_long_diff_ask_nothing(box):
    for mode, content, questions in ("--auto", "x\n", 0), ("--ask", "line\n" * 20000, 1):
        with Mcp(box, mode, answer=YES) as mcp:
            assert NOTE in mcp.call("write_file", path=".envrc", content=content)["text"]
            assert len(mcp.questions) == questions and not os.listdir(box.ws)


def test_held_edits_outlast_a_moved_workspace_until_it_is_pruned_by_name(box):
    write(box, ".envrc", "new\n")
    assert json.loads(succeed(box, "state", "--json"))["workspaces"][0]["parts"]["held"] > 0
    box.ws.rename(box.top / "moved")
    assert "held.v1 may hold the only form" in box.stile("state", "prune", cwd=box.top).stderr
    assert list(box.state.glob("*/held.v1/*"))
    box.stile("state", "prune", box.ws, cwd=box.top)
    assert not list(box.state.glob("*/held.v1"))


def test_held_edits_of_a_long_deleted_workspace_go_and_that_is_said(box):
    write(box, ".envrc", "new\n")
    box.ws.rename(box.top / "moved")
    subprocess.run(["find", box.state, "-exec", "touch", "-h", "-d", "31 days ago", "{}", "+"], check=True)
    box.stile("state", "prune", "--expired", cwd=box.top)
    assert not list(box.state.glob("*/held.v1")) and "The held edits in" in box.stile("state", cwd=box.top).stdout
