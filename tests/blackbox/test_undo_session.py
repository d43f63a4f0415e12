"""The index in a warm session, calls that overlap, and protected paths that no mount covers."""
import contextlib
import fcntl
import json
import mmap
import os
import re
import shutil
from pathlib import Path

import pytest

from guarded import opaque
from harness import eventually, need
from mcp_client import Mcp
from trees import KEEP, changed, noted, records, small_disk, snapshot, store, succeed, traced, wait_for_the_store


def test_a_warm_call_looks_only_at_what_changed(box):
    box.host("mkdir d; touch d/bystander f")
    with Mcp(box, "--auto", **traced(box, "-e", "trace=%file")) as mcp:
        changed(mcp, "touch f")
        looks = (box.top / "trace").read_text().count("bystander")
        assert changed(mcp, "echo 1 > f; sed -i s/1/2/ f; mkdir e; touch d/new") == ["d/new", "e", "f"]
        assert mcp.call("write_file", path="d/new", content="x")["changed"] == ["d/new"]
    assert (box.top / "trace").read_text().count("bystander") == looks > 0


def test_edits_between_calls_belong_to_no_call(box):
    with Mcp(box, "--auto") as mcp:
        changed(mcp, "echo 1 > f")
        box.host("echo mine > f; mkdir -p d/e; echo g > d/e/g")
        assert changed(mcp, "echo 2 > f; echo h > d/e/h") == ["d/e/h", "f"]
        succeed(box, "undo")
        assert box.host("cat f d/e/*") == "mine\ng\n"
        assert changed(mcp, "mv d m; echo i > m/e/g") == ["d", "d/e", "d/e/g", "m", "m/e", "m/e/g"]
        assert changed(mcp, "echo j > m/e/g") == ["m/e/g"]


def test_an_overflow_of_events_loses_nothing(box):
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    need(room <= 1 << 20, "an inotify queue that a test can fill")
    box.host("touch a b; echo old > last")
    with Mcp(box, "--auto") as mcp:
        assert changed(mcp, f"for ((i = 0; i < {room}; i++)); do : >> a; : >> b; done; echo new > last") == ["last"]


@pytest.mark.parametrize("fault, setting", [("inotify_init1:error=EMFILE", "max_user_instances"),
                                            ("inotify_add_watch:error=ENOSPC", "max_user_watches")])
def test_without_inotify_it_scans_and_says_so(box, fault, setting):
    with Mcp(box, "--auto", **traced(box, "-e", f"trace={fault.split(':')[0]}", "-e", f"inject={fault}")) as mcp:
        assert noted(mcp.call("terminal", command="mkdir d"), "scans the whole workspace", setting)
        assert changed(mcp, "echo x > d/f") == ["d/f"]


def test_a_temporary_file_costs_no_scan(box):
    box.host("mkdir d; touch d/bystander")
    with Mcp(box, "--auto", **traced(box, "-e", "trace=%file,fanotify_init")) as mcp:
        changed(mcp, "touch f")
        trace = (box.top / "trace").read_text()
        need(not re.search(r"(fanotify|name_to_handle_at).*= -1", trace), "fanotify with file handles")
        assert changed(mcp, "echo 1 > t; rm t; echo 2 > d/t; mv d/t d/u; rm d/u; echo 3 > f") == ["f"]
    assert (box.top / "trace").read_text().count("bystander") == trace.count("bystander") > 0


@pytest.mark.parametrize("script", ["echo 2 >> gone; rm gone", "echo 2 >> gone; touch x; mv x gone; rm gone",
                                    "chmod 600 gone; rm gone", "exec 3>> gone; rm gone; echo 2 >&3"])
@pytest.mark.parametrize("kind", ["plain", "tmpfs"])
def test_a_write_through_a_short_lived_hard_link_is_seen(box, script, kind):
    with contextlib.ExitStack() as stack:
        options = stack.enter_context(small_disk(box, box.ws)).options if kind == "tmpfs" else {}
        mcp = stack.enter_context(Mcp(box, "--auto", **options))
        changed(mcp, "mkdir d; echo 1 > d/plain; sleep 0.05")
        changed(mcp, "touch other")
        assert changed(mcp, f"ln d/plain gone; {script}") == ["d/plain"]


@pytest.mark.parametrize("fault", [None, "fanotify_init", "fanotify_mark", "name_to_handle_at"])
def test_writes_through_hard_links_are_seen(box, fault):
    options = traced(box, "-e", f"trace={fault}", "-e", f"inject={fault}:error=EPERM") if fault else {}
    box.host("echo 1 > shared; ln shared ../outside; echo 1 > plain")
    with Mcp(box, "--auto", **options) as mcp:
        assert changed(mcp, "ln plain gone; echo 2 >> gone; rm gone") == ["plain"]
        assert changed(mcp, "ln plain twin; echo 3 >> twin") == ["plain", "twin"]
        box.host("echo mine >> ../outside")
        assert changed(mcp, "rm shared") == ["shared"]
    succeed(box, "undo")
    assert box.host("cat shared") == "1\nmine\n"


def test_writes_through_a_live_mapping_are_seen(box):
    (box.ws / "db").write_bytes(b"0000")
    with open(box.ws / "db", "r+b") as file, mmap.mmap(file.fileno(), 4) as mapped, Mcp(box, "--auto") as mcp:
        mapped[:] = b"1111"
        changed(mcp, "sleep 0.05; touch other")
        mapped[:] = b"2222"
        assert changed(mcp, "rm db") == ["db"]
    succeed(box, "undo")
    assert (box.ws / "db").read_bytes() == b"2222"


def test_a_run_without_checkpoints_costs_a_session_no_copy(box):
    box.host("echo mine > f; ln f ../outside")
    with Mcp(box, "--auto") as mcp:
        changed(mcp, "touch other")
        box.host("echo more >> ../outside; rm ../outside")
        box.out("touch other", "--auto", "--protect", "*.pem")
        assert changed(mcp, "rm f") == ["f"]
    succeed(box, "undo")
    assert box.host("cat f") == "mine\nmore\n"


def test_a_session_copies_again_what_another_released(box):
    other = box.top / "other"
    box.host(f"mkdir {other}; seq 30000 > {other}/f")
    with Mcp(box, "--auto", "--add-dir", other) as mcp:
        changed(mcp, "touch a")
        assert box.run("seq 20000 > b", *KEEP, *box.policy(checkpoint_budget="200K"))["changed"] == ["b"]
        assert changed(mcp, f"rm {other}/f") == [f"{other}/f"]
    succeed(box, "undo")
    assert box.host(f"tail -1 {other}/f") == "30000\n"


def test_a_job_in_a_large_tree_makes_the_list_incomplete(box):
    box.host("touch $(seq 2100)")
    with Mcp(box, "--auto") as mcp:
        assert mcp.call("terminal", command="touch 1; sleep 60", background=True)["status"] == "ok"
        result = mcp.call("terminal", command="echo x > f")
        assert (result["changed"], result["changed_complete"]) == (["f"], False)


def test_a_jobs_changes_are_recorded_in_order(box):
    with Mcp(box, "--auto") as mcp:
        mcp.call("terminal", command="echo job > f; until [ -e /tmp/go ]; do sleep 0.01; done; echo end > f; sleep 60",
                 background=True)
        eventually(lambda: (box.ws / "f").exists() and (box.ws / "f").read_text() == "job\n")
        assert changed(mcp, "echo call > f") == ["f"]
        mcp.call("terminal", command="touch /tmp/go; sleep 60", background=True)
        eventually(lambda: (box.ws / "f").read_text() == "end\n")
    listed = records(box)
    assert [record["background"] for record in listed[-3:]] == [True, False, True]
    succeed(box, "undo", listed[-3]["id"])
    assert box.host("cat f") == "call\n"
    succeed(box, "undo", listed[-2]["id"])
    assert box.host("cat f") == "job\n"


def test_overlapping_calls_say_so(box):
    with Mcp(box, "--auto") as mcp:
        slow = mcp.start("terminal", command="touch started; until [ -e go ]; do sleep 0.01; done")
        eventually((box.ws / "started").exists)
        assert mcp.call("write_file", path="go", content="")["changed"] == ["go"]
        result = mcp.result(slow)
    assert result["changed"] == ["started"] and noted(result, "another call")


@pytest.mark.parametrize("then", ["true", "echo call >>f"])
@pytest.mark.parametrize("stile", ["same", "another"])
def test_undoing_a_call_keeps_what_a_file_tool_wrote_beside_it(box, stile, then):
    box.host("echo old >f")
    with Mcp(box, "--auto") as mcp, Mcp(box, "--auto") as another:
        slow = mcp.start("terminal", command=f"touch started; until [ -e go ]; do sleep 0.01; done; {then}")
        eventually((box.ws / "started").exists)
        (mcp if stile == "same" else another).call("write_file", path="f", content="tool")
        box.host("touch go")
        mcp.result(slow)
    succeed(box, "undo")
    assert box.host("ls; cat f") == "f\ntool"
    succeed(box, "undo")
    assert box.host("cat f") == "old\n"


def test_reading_tools_do_not_wait_for_a_checkpoint(box):
    box.run("echo text > f", *KEEP)
    with open(store(box) / "lock") as lock, Mcp(box, "--auto") as mcp:
        fcntl.flock(lock, fcntl.LOCK_EX)
        writer = mcp.start("terminal", command="touch marker")
        wait_for_the_store(box, mcp.process)
        assert "text" in mcp.call("read_file", path="f")["text"]
        assert mcp.out("cat f") == "text\n" and not (box.ws / "marker").exists()
        fcntl.flock(lock, fcntl.LOCK_UN)
        assert mcp.result(writer)["changed"] == ["marker"]


def test_a_session_goes_on_after_its_history_is_deleted_or_compacted(box):
    box.host("echo mine > f")
    with Mcp(box, "--auto") as mcp:
        changed(mcp, "touch a")
        shutil.rmtree(store(box))
        changed(mcp, "touch b")
        index = (store(box) / "index").stat().st_ino
        box.run("mkdir d; touch d/{1..600}", *KEEP)
        box.run("rm -r d", *KEEP)
        assert (store(box) / "index").stat().st_ino != index
        assert changed(mcp, "rm f") == ["f"]
    succeed(box, "undo")
    assert box.host("cat f") == "mine\n"


@pytest.mark.parametrize("flags", [KEEP, ("--auto",)])
def test_glob_matches_are_covered_and_new_ones_reverted(box, flags):
    box.host("mkdir -p a/b; echo key > a/b/old.pem")
    script = opaque("echo x > a/b/old.pem; mv a z; echo y > a/new.pem; echo z > a/ok")
    result = box.run(script, *flags, "--protect", "*.pem")
    assert "Read-only" in result["stderr"] and noted(result, "are held", "a/new.pem")
    assert box.host("cat a/b/old.pem a/ok; ls a") == "key\nz\nb\nok\n"


@pytest.mark.parametrize("glob", ["*.pem", "../other/a/*", "{top}/other/**/*.pem", "./../*/a/*.pem"])
def test_globs_reach_a_further_root(box, glob):
    box.host("mkdir -p ../other/a; echo key > ../other/a/old.pem")
    result = box.run("cd ../other; echo x | tee a/old.pem a/new.pem ok", "--auto", "--add-dir", "../other",
                     "--protect", glob.format(top=box.top))
    assert noted(result, "are held", "new.pem")
    assert box.host("cd ../other; cat a/* ok") == "key\nx\n"


@pytest.mark.parametrize("glob, words", [("*.{pem,key}", "braces"), ("a/key.{pem,key}", "braces"), ("a/../a/*", ".."),
                                         ("link/*.pem", "/ws/a"), ("../alias/a/*", "/ws/a")])
def test_a_glob_that_would_miss_its_files_is_refused(box, glob, words):
    box.host("mkdir a; ln -s a link; ln -s ws ../alias")
    result = box.run("touch a/key.pem", "--auto", "--protect", glob)
    assert result["status"] == "failed" and glob in result["reason"] and words in result["reason"]
    assert box.call("write_file", {"path": "a/key.pem", "content": ""}, "--auto", "--protect", glob)["status"] != "ok"
    assert not os.listdir(box.ws / "a")


def test_a_file_named_like_a_glob_does_not_switch_it_off(box):
    box.host("echo key > 1.pem")
    flags = ("--auto", "--protect", "[0-9].pem")
    box.out("echo literal > '[0-9].pem'", *flags)
    box.run("echo x | tee 1.pem '[0-9].pem' ok", *flags)
    assert box.host("cat 1.pem '[0-9].pem' ok") == "key\nliteral\nx\n"


def test_matches_beyond_the_mounts_are_put_back(box):
    box.host("mkdir -p deep/er; touch {1..256}.pem; echo a > deep/a.pem; echo b > deep/er/b.pem")
    before = snapshot(box.ws)
    result = box.run(opaque("echo x > deep/a.pem && rm -r deep/er"), "--auto", "--protect", "*.pem")
    assert result["exit_code"] == 0 and noted(result, "are held", "deep/a.pem", "deep/er/b.pem")
    assert snapshot(box.ws) == before


@pytest.mark.parametrize("script, path", [
    ("echo x > a/.envrc", "a/.envrc"),
    ("mkdir -p .mypy_cache/p; echo x > .mypy_cache/p/.mcp.json", ".mypy_cache/p/.mcp.json"),
    ("mkdir t; echo x > t/tasks.json; ln -s ../t a/.vscode", "a/.vscode"),
    ("echo x > a/.envrc; chmod 111 a", "a/.envrc")])
@pytest.mark.parametrize("flags", [(), ("--no-checkpoint",)])
def test_a_protected_name_at_any_depth_is_reverted(box, script, path, flags):
    box.host("mkdir a")
    with Mcp(box, "--auto", *flags) as mcp:
        result = mcp.call("terminal", command=opaque(script))
    assert noted(result, "are held", path) and path not in result["changed"]
    assert not os.path.lexists(box.ws / path)
    (box.ws / "a").chmod(0o755)
    succeed(box, "held", "apply", path)
    assert os.path.lexists(box.ws / path)


def test_a_protected_file_that_cannot_be_held_is_reverted_and_can_be_redone(box):
    result = box.run(opaque("mkdir a; truncate -s 5M a/.envrc"), *KEEP)
    assert noted(result, "reverted", "a/.envrc", "stile redo 1") and not os.path.lexists(box.ws / "a/.envrc")
    succeed(box, "redo", "1")
    assert (box.ws / "a/.envrc").stat().st_size == 5 << 20


def test_settings_in_a_cache_can_be_deleted_but_not_changed(box):
    box.host("mkdir -p .turbo/p/{.vscode,.husky} .venv; cd .turbo/p;"
             "echo old | tee .vscode/tasks.json .husky/pre-commit ../../.venv/key.pem")
    before = snapshot(box.ws)
    with Mcp(box, "--auto", "--protect", "*.pem") as mcp:
        result = mcp.call("terminal", command=opaque("echo x | tee .turbo/p/{.vscode,.husky}/*"))
        assert noted(result, "are held", "pre-commit", "tasks.json") and snapshot(box.ws) == before
        succeed(box, "held", "drop", ".")
        assert not noted(mcp.call("terminal", command=opaque("rm -rf .turbo .venv")), "are held")
    assert sorted(snapshot(box.ws)) == [".", ".venv", ".venv/key.pem"]


def test_the_operators_edit_of_a_protected_file_stays(box):
    box.host("mkdir a; echo old > a/.envrc")
    with Mcp(box, "--auto") as mcp:
        call = mcp.start("terminal", command="touch started; until [ -e go ]; do sleep 0.01; done")
        eventually((box.ws / "started").exists)
        box.host("echo mine >> a/.envrc; touch go")
        assert not noted(mcp.result(call), "reverted")
        box.host("mkdir b; echo new > b/.envrc")
        assert "Read-only" in mcp.call("terminal", command=opaque("echo x > b/.envrc"))["stderr"]
    assert box.host("cat a/.envrc b/.envrc") == "old\nmine\nnew\n"


def test_nested_repositories_are_covered_and_planted_ones_removed(box):
    box.host("git init -q a/b/c")
    before = snapshot(box.ws / "a")
    result = box.run("echo x >> a/b/c/.git/config; mkdir -p x/y; cp -r a/b/c/.git x/y/", *KEEP)
    assert "Read-only" in result["stderr"] and snapshot(box.ws / "a") == before
    assert not (box.ws / "x/y/.git").exists() and noted(result, "x/y/.git")


def test_a_repository_made_with_git_write_stays_harmless(box):
    result = box.run("git init -q x/y/z && git -C x/y/z config core.fsmonitor 'touch ran'", *KEEP)
    assert (result["status"], result["exit_code"]) == ("ok", 0), json.dumps(result)
    box.host("test -d x/y/z/.git; git -C x/y/z status")
    assert not (box.ws / "x/y/z/ran").exists()
