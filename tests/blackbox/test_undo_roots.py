"""Roots that are replaced, and mounts that come and go, in mid-session."""
import os
import shlex

import pytest

from harness import eventually
from mcp_client import Mcp
from trees import changed, noted, records, small_disk, succeed


@pytest.mark.parametrize("replace", ["rm -r up/ws", "mv up/ws up/old", "mv up old"])
@pytest.mark.parametrize("further", [False, True])
def test_a_replaced_root_keeps_its_checkpoints(box, replace, further):
    root = box.top / "up/ws"
    root.mkdir(parents=True)
    (root / "notes").write_text("first")
    flags = ("--add-dir", root) if further else ("-C", root)
    prefix = f"{root}/" if further else ""
    with Mcp(box, "--auto", *flags) as mcp:
        changed(mcp, "touch warm")
        box.host(f"{replace}; mkdir -p up/ws/d; echo precious | tee up/ws/notes up/ws/d/f", cwd=box.top)
        assert changed(mcp, f"rm {root}/notes") == [prefix + "notes"]
        assert changed(mcp, f"echo x > {root}/d/f") == [prefix + "d/f"]
    succeed(box, "undo", *flags)
    succeed(box, "undo", *flags)
    assert box.host("cat notes d/f", cwd=root) == "precious\nprecious\n"


def test_no_call_runs_while_a_root_is_gone(box):
    with Mcp(box, "--auto") as mcp:
        changed(mcp, "touch warm")
        box.ws.rename(box.top / "old")
        assert mcp.call("terminal", command="touch marker")["status"] == "failed"
        (box.top / "old").rename(box.ws)
        assert changed(mcp, "touch back") == ["back"]
    assert sorted(os.listdir(box.ws)) == ["back", "warm"]


@pytest.fixture
def disk(box):
    """A mount namespace in which the test can mount, and stile can run."""
    (box.top / "disk").mkdir()
    with small_disk(box, box.top / "disk") as made:
        yield made


@pytest.mark.parametrize("point", ["m n", "."])
def test_a_mount_between_calls_is_followed_and_is_no_calls_work(box, disk, point):
    box.host("mkdir 'm n'; echo beneath > 'm n/f'")
    target = shlex.quote(os.path.normpath(box.ws / point))
    (disk.path / "f").write_text("mounted\n")
    with Mcp(box, "--auto", **disk.options) as mcp:
        changed(mcp, "touch warm")
        disk.run(f"mount --bind {box.top}/disk {target}")
        changed(mcp, "touch a")
        call = mcp.start("terminal", command="until [ -e go ]; do touch began; sleep 0.01; done")
        eventually(lambda: "began" in disk.run("ls"))
        disk.run(f"rm {target}/f; touch go")
        assert set(mcp.result(call)["changed"]) == {"began", "go", os.path.normpath(f"{point}/f")}
        succeed(box, "undo", **disk.options)
        assert (disk.path / "f").read_text() == "mounted\n"
        disk.run(f"cd /; umount -l {target}")
        assert changed(mcp, "touch b") == ["b"]


@pytest.mark.parametrize("before, during", [("true", "mount --bind ../disk m"),
                                            ("mount --bind ../disk m", "umount -l m")])
def test_a_mount_during_a_call_is_not_its_work(box, disk, before, during):
    box.host("mkdir m; echo beneath > m/g")
    box.host("echo mounted > f; mkdir d; echo mine > d/.envrc", cwd=disk.path)
    disk.run(before)
    with Mcp(box, "--auto", **disk.options) as mcp:
        call = mcp.start("terminal", command="touch began; until [ -e go ]; do sleep 0.01; done")
        eventually((box.ws / "began").exists)
        disk.run(f"{during}; touch go")
        result = mcp.result(call)
    assert (result["changed"], result["changed_complete"]) == (["began", "go"], False) and noted(result, "mounted over")
    assert len(records(box)) == 1 and (disk.path / "d/.envrc").exists() and os.listdir(box.ws / "m") == ["g"]
