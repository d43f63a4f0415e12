"""Trees that exceed the checkpoint budget, and freeing room in packs."""
import os

import pytest

from guarded import opaque
from harness import eventually
from mcp_client import Mcp
from trees import KEEP, STAGE, changed, noted, packs, records, snapshot, store, stored_bytes, succeed


def fill(box, folder, kibibytes):
    (box.ws / folder).mkdir(parents=True, exist_ok=True)
    for number in range(kibibytes // 100):
        (box.ws / folder / f"{number}.bin").write_bytes(os.urandom(100 << 10))


def budget(box):
    return box.policy(checkpoint_budget="1M")


@pytest.mark.parametrize("file, rules, folder", [
    (".gitignore", "data/", "a/data"), (".gitignore", "/data", "data"), (".gitignore", "**/cache", "a/b/cache"),
    ("a/.gitignore", "b/d*", "a/b/data"), (".git/info/exclude", "data", "data"), (".gitignore", "data/*", "data"),
    (".gitignore", "\ufeffdata \r\nother\r\n", "data"), ("data/.gitignore", "*", "data"),
    ("../home/.config/git/ignore", "data", "data")])
def test_an_ignored_folder_that_does_not_fit_is_left_out_before_it_is_copied(box, file, rules, folder):
    box.host("git init -q; echo mine > f")
    fill(box, folder, 1500)
    (box.ws / file).parent.mkdir(parents=True, exist_ok=True)
    (box.ws / file).write_bytes(rules.encode())
    box.host(f"git check-ignore {folder}/0.bin")
    result = box.run("rm f", *KEEP, *budget(box))
    assert result["status"] == "ok" and noted(result, "budget", "left out", f": {folder}")
    assert stored_bytes(box) < 50 << 10 and f"keep no copy of:\n  {folder}\n" in succeed(box, "changes").stdout
    succeed(box, "undo")
    assert box.host("cat f") == "mine\n"
    assert noted(box.run(f"rm -r {folder}", *KEEP, *budget(box)), "has no copy")


@pytest.mark.parametrize("rules", ["", "/data", "data\n!a/data", "#data", "data/x", "b/**/data", "*.txt"])
def test_what_git_does_not_ignore_is_refused_before_it_is_copied(box, rules):
    box.host("git init -q")
    fill(box, "a/data", 1500)
    fill(box, "small", 100)
    (box.ws / ".gitignore").write_text(rules)
    box.host("! git check-ignore a/data/0.bin")
    result = box.run("touch marker", *KEEP, *budget(box))
    assert result["status"] == "failed" and "the largest are a (1.5 MiB), small (" in result["reason"]
    assert ".gitignore" in result["reason"] and not packs(box) and not (box.ws / "marker").exists()


def test_only_the_largest_are_left_out_and_their_exceptions_are_kept(box):
    fill(box, "large", 1500)
    fill(box, "small", 300)
    box.host("printf 'large/*\\n!large/README\\nsmall\\n' > .gitignore; echo mine > large/README")
    before = snapshot(box.ws)
    assert noted(box.run("rm -r small large/README", *KEEP, *budget(box)), "undone: large")
    succeed(box, "undo")
    assert snapshot(box.ws) == before


def test_a_folder_that_outgrows_the_budget_in_a_session_is_left_out_until_it_fits(box):
    box.host("echo data > .gitignore")
    fill(box, "data", 300)
    with Mcp(box, "--auto", *budget(box)) as mcp:
        changed(mcp, "touch a")
        result = mcp.call("terminal", command="head -c 2M /dev/urandom > data/more")
        assert noted(result, "left out", ": data") and stored_bytes(box) < 400 << 10
        assert not mcp.call("terminal", command="touch b")["notes"]
        changed(mcp, "rm data/more")
    before = snapshot(box.ws)
    assert not noted(box.run("rm -r data", *KEEP, *budget(box)), "left out")
    succeed(box, "undo")
    assert snapshot(box.ws) == before and "no copy of" not in succeed(box, "changes").stdout


def test_a_protected_name_in_a_folder_left_out_for_its_size_is_put_back(box):
    box.host("echo data > .gitignore")
    fill(box, "data", 1500)
    assert noted(box.run(opaque("echo x > data/.envrc"), *KEEP, *budget(box)), "held", "data/.envrc")
    assert not (box.ws / "data/.envrc").exists()


def test_moving_most_of_the_budget_needs_no_room(box):
    fill(box, "d", 700)
    before = snapshot(box.ws)
    assert not noted(box.run("mv d e", *KEEP, *budget(box)), "budget")
    box.run("rm -r e", *KEEP, *budget(box))
    succeed(box, "undo")
    succeed(box, "undo")
    assert snapshot(box.ws) == before


def test_freeing_room_keeps_the_contents_that_share_a_pack(box):
    trees = []
    with Mcp(box, "--auto", *budget(box)) as mcp:
        for number in range(24):
            trees.append(snapshot(box.ws))
            changed(mcp, f"echo {number} > keep{number}; head -c {40 + number % 2 * 50}K /dev/urandom > f")
            assert stored_bytes(box) <= 1 << 20
    kept = records(box, "--all")
    assert 3 < len(kept) < 24
    for _ in kept:
        succeed(box, "undo")
        assert snapshot(box.ws) == trees.pop()
    box.run("rm keep*", *KEEP)
    succeed(box, "undo")
    assert box.host("cat keep0") == "0\n"


def test_the_index_counts_towards_the_budget(box):
    box.host("mkdir node_modules; cd node_modules; for i in $(seq 600); do : > $i$(printf %0200d 0); done")
    assert "checkpoint_budget" in box.run("touch marker", *KEEP, *box.policy(checkpoint_budget="100K"))["reason"]


def test_overlays_count_towards_the_budget(box):
    box.run("head -c 500K /dev/urandom > f", *KEEP)
    box.run("rm f", *KEEP)
    staged = box.start("run", *STAGE, "-c", "head -c 700K /dev/urandom > g; touch done; sleep 60")
    eventually(lambda: list(store(box).glob("stage/*/0/upper/done")))
    assert noted(box.run("touch a", *KEEP, *budget(box)), "were dropped") and stored_bytes(box) <= 1 << 20
    staged.kill()
    staged.communicate()
    eventually(lambda: box.run("touch a", *KEEP) and not os.listdir(store(box) / "stage"))
