"""Random changes by shell commands. STILE_SEEDS runs more seeds."""
import os
import random
import subprocess

import pytest

from mcp_client import YES, Mcp
from trees import KEEP, differences, random_script, seed_tree, snapshot, succeed

SEEDS = range(int(os.environ.get("STILE_SEEDS", "4")))
CALLS = 8


def there_and_back(box, seed, run):
    rng = random.Random(seed)
    seed_tree(box.ws)
    trees = [snapshot(box.ws)]
    for _ in range(CALLS):
        script = random_script(rng, trees[-1], rng.randint(1, 14))
        result, tree = run(script), snapshot(box.ws)
        assert result["status"] == "ok", result
        assert (result["changed"], result["changed_complete"]) == (differences(trees[-1], tree), True), script
        if tree != trees[-1]:
            trees.append(tree)
    assert len(trees) > 2
    for _ in range(2):
        for tree in reversed(trees[:-1]):
            succeed(box, "undo")
            assert snapshot(box.ws) == tree
        for tree in trees[1:]:
            succeed(box, "redo")
            assert snapshot(box.ws) == tree


@pytest.mark.parametrize("seed", SEEDS)
def test_one_shot_calls_are_listed_undone_and_redone_exactly(box, seed):
    there_and_back(box, seed, lambda script: box.run(script, *KEEP))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_warm_sessions_calls_are_listed_undone_and_redone_exactly(box, seed):
    with Mcp(box, "--auto") as mcp:
        there_and_back(box, 1000 + seed, lambda script: mcp.call("terminal", command=script))


@pytest.mark.parametrize("seed", SEEDS)
def test_staged_and_applied_equals_a_direct_run(box, seed):
    rng = random.Random(2000 + seed)
    twin = box.top / "twin"
    twin.mkdir()
    seed_tree(twin)
    seed_tree(box.ws)
    trees = [snapshot(box.ws)]

    def answer(_):
        assert snapshot(box.ws) == trees[-1]
        return YES

    with Mcp(box, "--auto", "--stage", answer=answer) as mcp:
        for _ in range(CALLS):
            script = "umask 022\n" + random_script(rng, trees[-1], rng.randint(1, 14), staged=True)
            # Root's commands have no capabilities in the sandbox, so the direct run must have none either.
            subprocess.run(["setpriv", "--bounding-set=-all"] * (os.geteuid() == 0) + ["bash", "-c", script],
                           cwd=twin, env=box.env, check=True)
            result, tree = mcp.call("terminal", command=script), snapshot(box.ws)
            assert result["status"] == "ok", result
            assert tree == snapshot(twin), script
            assert result["changed"] == differences(trees[-1], tree)
            if tree != trees[-1]:
                trees.append(tree)
        assert len(mcp.questions) == len(trees) - 1 > 1
    for tree in reversed(trees[:-1]):
        succeed(box, "undo")
        assert snapshot(box.ws) == tree
