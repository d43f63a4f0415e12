"""Several replacements in one patch, and move_file."""
import os

import pytest

from mcp_client import Mcp
from test_file_tools import change


def edits(box, *pairs, **more):
    listed = [{"old_string": old, "new_string": new} for old, new in pairs]
    return change(box, "patch", "f", {"edits": listed, **more})


def move(box, path, to, *flags):
    return change(box, "move_file", path, {"to": to}, *flags)


def test_edits_are_made_in_order(box):
    (box.ws / "f").write_bytes(b"one\r\ntwo\r\n")
    assert edits(box, ("one", "1\nuno"), ("uno\ntwo", "2"))["replacements"] == 2
    assert (box.ws / "f").read_bytes() == b"1\r\n2\r\n"


@pytest.mark.parametrize("second, more, cause", [
    (("absent", "x"), {}, "edit 2 of 2"), (("o", "x"), {}, "ambiguous"), (("", "x"), {}, "must not be empty"),
    (("two", "two"), {}, "the same"), (("two", "2"), {"old_string": "a"}, "in that list")])
def test_if_one_edit_fails_none_is_made(box, second, more, cause):
    (box.ws / "f").write_text("one two four\n")
    assert cause in edits(box, ("one", "1"), second, **more)["reason"]
    assert (box.ws / "f").read_text() == "one two four\n"


def test_files_folders_and_links_move_and_undo_moves_them_back(box):
    box.host("mkdir -p d/e; echo x >d/e/f; chmod 700 d/e/f; ln -s d link")
    result = move(box, "d", "-new/$(x) y")
    assert sorted(set(result["changed"])) == sorted(result["changed"]) and "d" in result["changed"]
    assert os.stat(box.ws / "-new/$(x) y/e/f").st_mode & 0o777 == 0o700
    assert move(box, "link", "other")["status"] == "ok" and os.readlink(box.ws / "other") == "d"
    with Mcp(box, "--auto") as mcp:
        assert mcp.call("move_file", path="-new", to="newer")["status"] == "ok"
    assert box.stile("undo").returncode == 0
    assert sorted(os.listdir(box.ws)) == ["-new", "other"]


@pytest.mark.parametrize("path, to, cause", [
    ("a", "b", "exists"), ("a", "d", "exists"), ("absent", "c", "absent"), ("d", "d/in", "into itself"),
    ("a", "../outside", "outside"), ("a", ".envrc", "protected"), ("a", ".git/hooks/pre-commit", ".git"),
    (".git", "git", ".git"), ("tool", ".vscode", ".vscode"), ("d", "e", "hidden"), ("d/private", "p", "private"),
    (".", "x", "itself")])
def test_a_refused_move_changes_nothing(box, path, to, cause):
    box.host("git init -q; mkdir d tool; echo 1 >a; echo 2 >b; echo 3 >d/private; echo {} >tool/tasks.json")
    before = box.host("find . .. -maxdepth 3 -not -path '../home*' | sort")
    result = move(box, path, to, "--hide", "d/private")
    assert result["status"] != "ok" and cause in result["reason"]
    assert box.host("find . .. -maxdepth 3 -not -path '../home*' | sort") == before


def test_the_safe_mode_moves_nothing(box):
    (box.ws / "a").touch()
    assert box.call("move_file", {"path": "a", "to": "b"})["status"] != "ok" and (box.ws / "a").exists()


def test_nothing_moves_to_where_it_would_end_with_the_session(box):
    (box.ws / "a").touch()
    with Mcp(box, "--auto") as mcp:
        assert "ends with it" in mcp.call("move_file", path="a", to="/tmp/a")["reason"]
        mcp.out("touch /tmp/b")
        assert mcp.call("move_file", path="/tmp/b", to="/tmp/c")["status"] == "ok"
        assert mcp.call("move_file", path="/tmp/c", to="c")["status"] == "ok"
    assert sorted(os.listdir(box.ws)) == ["a", "c"]


def test_a_writable_folder_is_not_emptied_by_a_move_that_fails(box):
    box.host("mkdir a b; touch a/f")
    flags = "--writable", "a", "--writable", "b"
    assert "--writable" in move(box, "a", "b/a", *flags)["reason"]
    assert os.listdir(box.ws / "a") == ["f"] and not os.listdir(box.ws / "b")
    assert move(box, "a/f", "b/f", *flags)["status"] == "ok"


def test_a_file_is_not_given_the_name_of_its_folder(box):
    (box.ws / "a").write_text("a")
    assert "names a folder" in move(box, "a", "new/")["reason"] and os.listdir(box.ws) == ["a"]


def test_a_file_with_the_name_of_an_lfs_command_is_not_protected(box):
    box.host("git init -q; git config --global filter.lfs.clean 'git-lfs clean -- %f'; echo 1 >clean")
    box.out("echo 2 >clean", "--auto")
    assert (box.ws / "clean").read_text() == "2\n"


def test_a_notebook_without_cells_is_whole(box):
    written = box.call("write_file", {"path": "n.ipynb", "content": '{"cells": []}'}, "--auto")
    assert written["status"] == "ok" and "Jupyter" not in written["text"]
    assert '"cells"' in box.call("read_file", {"path": "n.ipynb"})["text"]


def test_an_edit_that_breaks_a_notebook_earns_a_note(box):
    (box.ws / "n.ipynb").write_text('{"cells": [{"cell_type": "code", "source": "x=1"}]}')
    for old, new, noted in ("x=1", "x=2", False), ("x=2", 'x="a"', True):
        result = box.call("patch", {"path": "n.ipynb", "old_string": old, "new_string": new}, "--auto")
        assert (result["status"], "Jupyter cannot open" in result["text"]) == ("ok", noted)


@pytest.mark.parametrize("path, to, moved", [("d/f", "g", "g"), ("d", "e", "e/f")])
def test_a_file_that_changed_since_it_was_read_is_not_replaced_under_its_new_name(box, path, to, moved):
    box.host("mkdir d; echo one >d/f")
    with Mcp(box, "--auto") as mcp:
        mcp.call("read_file", path="d/f")
        assert mcp.call("move_file", path=path, to=to)["status"] == "ok"
        box.host(f"echo mine >>{moved}")
        assert "has changed since" in mcp.call("write_file", path=moved, content="two")["reason"]
        assert mcp.call("write_file", path="d/f", content="two")["status"] == "ok"
    assert (box.ws / moved).read_text() == "one\nmine\n"
