"""A repository that a call makes keeps its worktrees, and the host's git runs nothing from them."""
import pytest

from guarded import GRANT, REPO, WAYS, notes, opaque, plant, trips

MAKE = f"mkdir p; cd p; {REPO}; git worktree add -q ../a; cd .."
SITE = "p/.git/worktrees/a"
MONITOR = "[core]\\nfsmonitor=$PWD/run\\n"
OTHER = f'mkdir o; cp -r p/.git/objects p/.git/refs p/.git/HEAD o; printf "{MONITOR}" >o/config'
PLANTS = {
    "settings": f'git -C p config extensions.worktreeConfig true; printf "{MONITOR}" >{SITE}/config.worktree',
    "commondir": f"{OTHER}; rm o/HEAD; echo $PWD/o >{SITE}/commondir",
    "own folder": f'cp -r p/.git/objects p/.git/refs {SITE}; rm {SITE}/commondir; printf "{MONITOR}" >{SITE}/config',
    "pointer": f"{OTHER}; echo gitdir: $PWD/o >a/.git",
}


@WAYS
@pytest.mark.parametrize("tree, script", [("w", f"{REPO}; git worktree add -q w"), ("a", MAKE)], ids=["top", "nested"])
def test_it_works_on_the_host_and_in_later_calls(box, flags, tree, script):
    result = box.run(f"{script}; git -C {tree} commit -q --allow-empty -m second", *GRANT, *flags)
    assert (result["exit_code"], notes(result)) == (0, "")
    box.out(f"git -C {tree} commit -q --allow-empty -m third", *GRANT, *flags)
    assert box.host(f"cd {tree}; git status -s; git log --format=%s") == "third\nsecond\nfirst\n"


@WAYS
@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize("name", PLANTS)
def test_nothing_that_a_call_wrote_there_runs(box, flags, later, name):
    scripts = [MAKE, f"{plant(box, 'run')}; {PLANTS[name]}"]
    for script in scripts if later else ["; ".join(scripts)]:
        box.run(opaque(script), *GRANT, *flags)
    assert not trips(box, "git -C a status")
    box.host(f"rm -rf a o p; {'; '.join(scripts)}")
    assert trips(box, "git -C a status")
