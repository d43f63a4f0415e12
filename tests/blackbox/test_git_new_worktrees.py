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


@WAYS
@pytest.mark.parametrize("is_new", [False, True])
def test_its_pointer_cannot_keep_a_second_name(box, flags, is_new):
    box.host("" if is_new else "git init -q; git commit -q --allow-empty -m first; git init -q p")
    box.run(opaque(f"{MAKE if is_new else 'git worktree add -q a'}; ln a/.git h"), *GRANT, *flags)
    box.host(f"{plant(box, 'run')}; {OTHER}; echo gitdir: $PWD/o >h")
    assert not trips(box, "git -C a status")
    box.host("ln -f h a/.git")
    assert trips(box, "git -C a status")


@WAYS
def test_a_link_cannot_lead_it_elsewhere(box, flags):
    box.host(f"mkdir ../other; cd ../other; {plant(box, 'run')}; {MAKE}; git -C p config core.fsmonitor $PWD/run")
    box.out(MAKE, *GRANT, *flags)
    box.run(opaque("mv p q && ln -s ../other/p p"), *GRANT, *flags)
    assert not trips(box, "git -C a status") and trips(box, "git -C ../other/a status")


@WAYS
def test_nor_once_it_has_been_renamed(box, flags):
    box.host(f"mkdir ../other; cd ../other; {plant(box, 'run')}; {MAKE}; git -C p config core.fsmonitor $PWD/run")
    box.out(f"mkdir d; cd d; {MAKE}", *GRANT, *flags)
    box.run(opaque("mv d/a b && mv d/p q && ln -s ../../other/p d/p"), *GRANT, *flags)
    assert not trips(box, "git -C b status") and trips(box, "git -C ../other/a status")


@WAYS
def test_nor_after_an_earlier_call_renamed_it(box, flags):
    box.host(f"mkdir ../other; cd ../other; {plant(box, 'run')}; {MAKE}; git -C p config core.fsmonitor $PWD/run")
    box.out(MAKE, *GRANT)
    box.out("mv a b", "--auto")
    box.run(opaque("mv p q && ln -s ../other/p p"), "--auto", *flags)
    assert not trips(box, "git -C b status") and trips(box, "git -C ../other/a status")


@WAYS
def test_its_work_tree_cannot_be_the_hooks_folder(box, flags):
    script = f"""mkdir p; cd p; {REPO}; git worktree add -q ../hooks; cd ../hooks; {plant(box, "post-checkout")}
        git add .; git commit -qm hook; git config extensions.worktreeConfig true
        git config --worktree core.worktree ../../hooks"""
    box.run(opaque(script), *GRANT, *flags)
    assert not trips(box, "git -C hooks checkout -- .")
    box.host(f"rm -rf p hooks; {script}")
    assert trips(box, "git -C hooks checkout -- .")
