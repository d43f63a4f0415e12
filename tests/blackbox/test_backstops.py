"""Guards that another guard usually hides, each in the one case where it stands alone."""
import shutil

import pytest

from harness import IS_ROOT
from test_audit import folder, segment, verify


def test_init_is_not_dumpable(box):
    # The kernel then gives its files in /proc to the host's root, whom only root's sandbox knows.
    assert int(box.out("stat -c %u /proc/1/environ")) == (0 if IS_ROOT else 65534)


def test_a_command_leads_a_session_of_its_own(box):
    pid, session = box.out("cut -d' ' -f1,6 /proc/$$/stat; true").split()
    assert session == pid


@pytest.mark.parametrize("later_calls", [0, 1])
def test_records_from_a_copy_of_the_trail_are_found(box, later_calls):
    box.out("true")
    trail = folder(box)
    shutil.copytree(trail, box.top / "copy")
    box.out("echo harmless")
    other = segment(box).read_text().splitlines(keepends=True)
    shutil.copytree(box.top / "copy", trail, dirs_exist_ok=True)
    for _ in range(1 + later_calls):
        box.out("echo real")
    assert verify(box) == []
    segment(box).write_text("".join(other + segment(box).read_text().splitlines(keepends=True)[len(other):]))
    assert verify(box) == [("edited", len(other))]


def test_a_head_that_was_edited_to_fit_a_cut_is_found(box):
    box.out("true")
    head, shorter = folder(box) / "head", segment(box).read_text()
    fitting = head.read_text().rpartition(" ")[0]
    box.out("true")
    segment(box).write_text(shorter)
    head.write_text(f"{fitting} {head.read_text().rpartition(' ')[2]}")
    assert verify(box) == [("head", 0)]


@pytest.mark.parametrize("link, path", [
    ("ln -s .vscode sub/plain", "sub/plain/tasks.json"), ("ln -s plain sub/.envrc", "sub/.envrc")], ids=["to", "from"])
def test_a_link_to_or_from_a_protected_name_that_no_mount_covers_writes_nothing(box, link, path):
    box.host(f"mkdir -p sub/.vscode; {link}")
    result = box.call("write_file", {"path": path, "content": "x"}, "--auto", "--no-checkpoint")
    assert result["status"] == "denied" or "held" in " ".join(result["notes"]) + result["text"]
    assert box.host("find . -type f") == ""
