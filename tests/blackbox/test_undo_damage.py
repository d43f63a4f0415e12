"""Stored files that are damaged, and power cuts. A cut is made by putting back files as they were when last synced."""
import re
import shutil

import pytest

from harness import eventually
from mcp_client import Mcp
from trees import KEEP, changed, noted, packs, reboot, records, snapshot, store, succeed, traced

GARBAGE = 'for f in {}; do head -c "$(stat -c %s $f)" /dev/urandom 1<> $f; done'


@pytest.mark.parametrize("damage", ["truncate -s 0 packs/1", "rm packs/1", "rm -r packs", "rm packs/1.keys",
                                    GARBAGE.format("packs/1"), GARBAGE.format("packs/1.keys"), "truncate -s 0 index",
                                    "truncate -s 0 lock index packs/*"])
@pytest.mark.parametrize("warm", [False, True])
def test_damaged_copies_are_made_again(box, damage, warm):
    box.host("echo precious > f; seq 30000 > big; sleep 0.05")
    with Mcp(box, "--auto") as mcp:
        changed(mcp, "touch a")
        box.host(damage, cwd=store(box))
        before = snapshot(box.ws)
        result = mcp.call("terminal", command="rm f big") if warm else box.run("rm f big", *KEEP)
    assert noted(result, "missing or damaged") == ("index" not in damage) and result["checkpoint"] == 2
    succeed(box, "undo")
    assert snapshot(box.ws) == before
    assert not noted(box.run("touch b", *KEEP), "damaged")


def test_undo_does_not_trust_a_damaged_copy_of_what_it_removes(box):
    box.run("echo result > f; sleep 0.05", *KEEP)
    packs(box)[0].write_text("garbage")
    succeed(box, "undo")
    succeed(box, "redo")
    assert box.host("cat f") == "result\n"


def events(box):
    """The syncs and renames in the trace, each with the last part of its path, and "ran" for the command."""
    found = []
    for line in (box.top / "trace").read_text().splitlines():
        if match := re.search(r"fsync\(\d+<[^>]*/([^/>]*)>", line):
            found.append(match[1])
        elif re.search(r'execve\("[^"]*/rm"', line):
            found.append("ran")
        elif ".stile-restore" in line:
            found.append("placed")
    return found


def test_copies_are_on_disk_before_the_call_and_records_after_it(box):
    box.host("echo precious > f")
    box.run("rm f", *KEEP, **traced(box, "-y", "-e", "trace=fsync,execve"))
    seen = events(box)
    assert {"1", "1.keys", "packs", "index", "history", "lock"} <= set(seen[:seen.index("ran")])
    assert {"1", "records", "index"} <= set(seen[seen.index("ran"):])


def test_edits_that_a_refused_undo_copied_are_on_disk_before_the_next_call(box):
    box.run("echo 1 > f", *KEEP)
    box.host("echo precious > f; sleep 0.05")
    assert box.stile("undo").returncode == 1
    box.run("rm f", *KEEP, **traced(box, "-y", "-e", "trace=fsync,execve"))
    seen = events(box)
    assert {"1", "1.keys", "index"} <= set(seen[:seen.index("ran")])


def test_the_journal_is_on_disk_before_a_restore_and_the_files_before_its_end(box):
    box.host("echo precious > f")
    box.run("rm f", *KEEP)
    succeed(box, "undo", **traced(box, "-y", "-e", "trace=fsync,?renameat,renameat2"))
    seen = events(box)
    assert {"journal", "journal.record", "history", "lock"} <= set(seen[:seen.index("placed")])
    assert seen[seen.index("placed"):] == ["placed", "f", "ws", "records", "lock"]


def test_warm_calls_sync_only_for_work_that_no_call_made(box):
    with Mcp(box, "--auto", **traced(box, "-y", "-e", "trace=fsync")) as mcp:
        changed(mcp, "echo 1 > f")
        count = len(events(box))
        changed(mcp, "echo 2 > f")
        assert len(events(box)) == count
        box.host("echo mine > f")
        changed(mcp, "echo 3 > f")
        assert "1.keys" in events(box)[count:]


def test_a_copy_that_cannot_be_synced_means_no_call(box):
    box.host("echo precious > f")
    result = box.run("rm f", *KEEP, **traced(box, "-e", "trace=fsync", "--inject=fsync:error=EIO"))
    assert result["status"] == "failed" and "to disk" in result["reason"] and (box.ws / "f").exists()


@pytest.mark.parametrize("torn", [False, True])
def test_what_calls_destroyed_before_a_power_cut_comes_back(box, torn):
    box.host("echo precious > f; echo other > g")
    mcp = Mcp(box, "--auto")
    changed(mcp, "touch a")
    shutil.copytree(store(box), box.top / "on-disk")
    changed(mcp, "rm f")
    changed(mcp, "echo new > g")
    mcp.process.kill()
    mcp.close()
    history = store(box)
    shutil.rmtree(history)
    (box.top / "on-disk").rename(history)
    if torn:
        (history / "records/2").touch()
    reboot(box)
    box.host("echo later > mine")
    said = succeed(box, "changes").stderr
    assert "went down" in said and ("are lost: 2" in said) == torn
    newest = records(box)[0]
    assert newest["power_cut"] and "your own edits" in box.stile("undo").stderr and not (box.ws / "f").exists()
    assert succeed(box, "undo", newest["id"]).stderr == ""
    assert box.host("cat f g mine") == "precious\nother\nlater\n"


def test_a_call_that_the_index_has_as_open_stands_for_those_lost_after_it(box):
    box.host("echo precious > f")
    mcp = Mcp(box, "--auto")
    call = mcp.start("terminal", command="touch began; until [ -e go ]; do sleep 0.01; done")
    eventually((box.ws / "began").exists)
    on_disk = {name: (store(box) / name).read_bytes() for name in ("index", "lock")}
    (box.ws / "go").touch()
    mcp.result(call)
    changed(mcp, "rm f")
    mcp.process.kill()
    mcp.close()
    (store(box) / "records/2").unlink()
    for name, content in on_disk.items():
        (store(box) / name).write_bytes(content)
    reboot(box)
    assert "went down" in succeed(box, "undo").stderr
    assert box.host("cat f") == "precious\n"


def test_a_reboot_after_a_sessions_end_is_no_power_cut(box):
    box.run("echo 1 > f", *KEEP)
    reboot(box)
    box.host("echo mine > f")
    assert succeed(box, "changes").stderr == "" and len(records(box)) == 1


def test_a_restored_file_that_a_power_cut_emptied_is_restored_again(box):
    box.host("echo a > a; echo b > b")
    box.run("rm a b", *KEEP)
    box.stile("undo", **traced(box, "-e", "trace=sendfile", "--inject=sendfile:signal=KILL:when=2"))
    box.host("truncate -s 0 a")
    reboot(box)
    assert "completed" in succeed(box, "changes").stderr
    assert box.host("cat a b; ls -A") == "a\nb\na\nb\n"
