"""State that the last release wrote opens whole. scripts/build-released provides its programs."""
import json
import signal
import subprocess

import pytest

from harness import BUILD, PATIENCE, eventually, need
from trees import KEEP, STAGE, noted, packs, records, snapshot, store, succeed, traced

RELEASED = BUILD / "released/stile"
HISTORY = ["rm -r d; echo 2 > f; seq 30001 > big", "ln -sf big link; chmod 600 f; : > empty", "echo 3 > f"]


@pytest.fixture
def old(box):
    need(RELEASED.exists(), f"the last release: scripts/build-released {RELEASED.parent}")

    def run(*args, wait=True):
        process = subprocess.Popen([RELEASED, *map(str, args)], cwd=box.ws, env=box.env, text=True,
                                   start_new_session=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                   stderr=subprocess.PIPE)
        if not wait:
            return process
        output = process.communicate(timeout=PATIENCE)
        return subprocess.CompletedProcess(args, process.returncode, *output)

    return run


def write_history(box, old):
    """Returns the tree before each call, and after the last."""
    box.host("mkdir d; echo 1 | tee d/a f; seq 30000 > big; ln -s f link; echo untouched > same")
    trees = [snapshot(box.ws)]
    for script in HISTORY:
        assert old("run", *KEEP, "-c", script).returncode == 0
        trees.append(snapshot(box.ws))
    return trees


def test_checkpoints_are_listed_shown_undone_and_redone(box, old):
    trees = write_history(box, old)
    assert old("undo").returncode == 0
    listed = [json.loads(line) for line in old("changes", "--json", "--diff").stdout.splitlines()]
    assert len(listed) == 3 and records(box, "--diff") == [{**record, "power_cut": False} for record in listed]
    assert not (store(box) / "objects").exists()
    for command, tree in [("redo", 3), ("undo", 2), ("undo", 1), ("undo", 0), ("redo", 1)]:
        succeed(box, command)
        assert snapshot(box.ws) == trees[tree]
    result = box.run("rm same", *KEEP)
    assert (result["changed"], result["checkpoint"]) == (["same"], 4) and not noted(result, "damaged")
    succeed(box, "undo")
    assert snapshot(box.ws) == trees[1]


def test_staged_changes_are_applied(box, old):
    box.host("echo 1 > f")
    assert "nobody to ask" in old("run", *STAGE, "-c", "echo 2 > f; echo 3 > g").stderr
    assert records(box)[0]["state"] == "staged"
    succeed(box, "redo", "1")
    assert box.host("cat f g") == "2\n3\n"


def test_an_interrupted_call_is_undone(box, old):
    box.host("mkdir src; echo work > src/f")
    before = snapshot(box.ws)
    run = old("run", *KEEP, "-c", "rm -r src; touch done; sleep 60", wait=False)
    eventually((box.ws / "done").exists)
    run.kill()
    run.communicate()
    assert "interrupted" in succeed(box, "undo").stderr and snapshot(box.ws) == before


@pytest.mark.parametrize("fault", ["sendfile,copy_file_range:error=ENOSPC",
                                   "copy_file_range:signal=KILL:when=2", "unlinkat:signal=KILL:when=3"])
def test_an_upgrade_that_is_cut_short_goes_on(box, old, fault):
    trees = write_history(box, old)
    assert box.stile("changes", **traced(box, f"--inject={fault}")).returncode in (125, -signal.SIGKILL)
    assert (store(box) / "objects").exists()
    for tree in reversed(trees[:-1]):
        succeed(box, "undo")
        assert snapshot(box.ws) == tree


def test_the_release_refuses_the_new_format_and_leaves_it_alone(box, old):
    box.run("echo 1 > f", *KEEP)
    before = snapshot(store(box) / "packs"), (store(box) / "index").read_bytes()
    for args in ["undo"], ["run", *KEEP, "touch", "marker"]:
        done = old(*args)
        assert done.returncode == 125 and "another version" in done.stderr
    assert packs(box) and before == (snapshot(store(box) / "packs"), (store(box) / "index").read_bytes())
    succeed(box, "undo")
    assert not list(box.ws.iterdir())


def test_the_audit_trail_verifies_and_goes_on(box, old):
    assert old("run", "--auto", "-c", "echo earlier > f").returncode == 0
    written = old("log", "--json").stdout
    assert "earlier" in written and succeed(box, "log", "--json").stdout == written
    succeed(box, "log", "verify")
    box.out("echo later > f", "--auto")
    succeed(box, "log", "verify")
    assert all(word in succeed(box, "log").stdout for word in ("earlier", "later"))


def test_the_private_home_is_kept(box, old):
    assert old("run", "--auto", "-c", "mkdir ~/.cache; echo kept > ~/.cache/f").returncode == 0
    assert box.out("cat ~/.cache/f", "--auto") == "kept\n" and not (box.home / ".cache").exists()


def test_a_policy_file_means_the_same(box, old):
    box.host("echo fake > secret; echo 1 > key.pem")
    flags = box.policy(hide=[str(box.ws / "secret")], protect=["*.pem"], checkpoint=True, checkpoint_budget="64M")
    script = "cat secret; echo x > key.pem; echo $$ $RANDOM >> f"
    results = [json.loads(old("run", "--json", "--auto", *flags, "-c", script).stdout),
               box.run(script, "--auto", *flags)]
    assert [(result["stdout"], result["changed"]) for result in results] == [("", ["f"])] * 2
    assert box.host("cat key.pem") == "1\n"


def test_a_commit_of_its_killed_call_lands(box, old):
    box.host("git init -q; git commit -q --allow-empty -m first")
    with old("run", "--auto", "-c", "git commit -q --allow-empty -m second; touch up; sleep 600", wait=False) as call:
        eventually((box.ws / "up").exists)
        call.kill()
    assert box.out("git log --format=%s") == "second\nfirst\n"
