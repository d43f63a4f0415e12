"""Clones, copies and archives that bring protected files: the result is right, or the call is told what is not."""
import pytest

from guarded import Paused, held, kept, notes, opaque, use_current_git
from harness import IS_ROOT, WITHOUT_NAMESPACES

MEDIATE = ("--auto", "--mediate")
STATE = "find . -name .git -prune -o ! -type d -printf '%p %y %l\\n' | sort"
SHOW = "git -C x show --format= --name-status"
needs_mounts = pytest.mark.skipif(WITHOUT_NAMESPACES, reason="without namespaces every call sees its new files")


@pytest.fixture(params=["the system's git", "current git"])
def origin(box, request):
    """A repository outside the workspace, with a protected file and a protected link. Gives the flags that show it."""
    if request.param == "current git":
        use_current_git(box)
    box.host("""git init -q ../origin; cd ../origin; mkdir sub; echo 1 >.envrc; echo a >a; ln -s ../a sub/.envrc
        git add -A; git commit -qm one; git switch -qc two; echo 2 >.envrc; git commit -qam two
        git switch -qc plain main; git rm -q sub/.envrc; git commit -qm plain
        git switch -qc changed; echo 2 >.envrc; git commit -qam changed
        git switch -qc other plain; echo o >o; git add o; git commit -qm other
        git switch -qc bare plain; git rm -q .envrc; git commit -qm bare
        git switch -qc hooks; mkdir .husky; echo h >.husky/h; git add -A; git commit -qm hooks; git switch -q main""")
    return (*MEDIATE, "--read", box.top / "origin")


def test_a_clone_is_switched_and_committed_in_one_call(box, origin):
    result = box.run("git clone -q ../origin x && cd x && git switch -q two && echo b >>a && git commit -qam edit",
                     *origin)
    assert (result["exit_code"], result["stderr"]) == (0, "")
    assert box.host(SHOW) == "M\ta\n" and box.stile("held", "apply", "x/.envrc", "x/sub/.envrc").returncode == 0
    assert box.host("git -C x status -s; cat x/.envrc; readlink x/sub/.envrc") == "2\n../a\n"


COMMITS = ["git commit -qam edit", "git add -A && git switch -qc new && git commit -qm edit", "git commit -qm edit .",
           "git stash -q && git stash pop -q && git commit -qam edit",
           "git add -A && git stash -q && git stash pop -q && git commit -qam edit"]
BY_NAME = "git reset -q; git add a; git commit -qm edit"
CLONE = "git clone -q -b plain ../origin x; cd x"


@pytest.mark.parametrize("work", COMMITS)
@pytest.mark.parametrize("branch, path", [("plain", "x/.envrc"), ("hooks", "x/.husky/h")])
def test_a_later_scripts_commit_in_a_clone_keeps_its_held_file(box, origin, work, branch, path):
    box.out(f"git clone -q -b {branch} ../origin x", *origin)
    box.out(opaque(f"cd x; echo b >>a; {work} || {{ {BY_NAME}; }}"), "--auto")
    assert box.host(SHOW) == "M\ta\n" and list(held(box)) == [path]


def test_a_later_script_switches_to_a_branch_without_a_held_folder(box, origin):
    box.out("git clone -q -b hooks ../origin x", *origin)
    box.out(opaque("cd x; git switch -q bare && echo b >>a && git commit -qam edit"), "--auto")
    assert box.host(SHOW) == "M\ta\n"


@needs_mounts
@pytest.mark.parametrize("work", COMMITS)
def test_a_script_cannot_commit_the_removal_of_what_it_has_cloned(box, origin, work):
    result = box.run(opaque(f"{CLONE}; echo b >>a; {work} || {{ {BY_NAME}; }}"), *origin)
    assert result["exit_code"] == 0 and f"which it cannot see here: {box.ws}/x/.envrc" in notes(result)
    assert box.host(SHOW) == "M\ta\n" and list(held(box)) == ["x/.envrc"]


@pytest.mark.parametrize("work, shown", [
    ("git switch -q changed", "M\t.envrc\n"),
    ("git rm -qf .envrc && git commit -qm gone", "D\t.envrc\n"),
    ("git switch -q bare && echo b >>a && git commit -qam edit", "M\ta\n"),
    ("git reset -q origin/bare && echo b >>a && git commit -qam edit", "M\ta\n"),
    ("touch c && git add c && git commit -qm c && git merge -q --no-edit origin/other", ""),
    ("git init -q inner && cd inner && git commit -q --allow-empty -m none", "D\tsub/.envrc\n")])
def test_other_work_in_a_scripts_own_clone_is_as_it_is_unconfined(box, origin, work, shown):
    result = box.run(opaque(f"{CLONE}; {work}"), *origin)
    assert (result["exit_code"], result["stderr"]) == (0, "") and box.host(SHOW) == shown
    assert not held(box) or box.stile("held", "apply", ".").returncode == 0
    assert box.host("git -C x status -suno") == ""


def test_a_switch_in_a_clone_does_not_replace_the_scripts_own_edit(box, origin):
    assert box.run(opaque(f"{CLONE}; echo own >>.envrc; git switch -q changed"), *origin)["stderr"]
    assert "+own" in held(box)["x/.envrc"]["diff"]


def test_a_switch_in_a_clone_does_not_replace_a_hooks_edit(box, origin):
    """git has its index locked while the hook runs."""
    hook = "mkdir /tmp/h; printf '#!/bin/sh\\necho own >>.envrc' >/tmp/h/pre-commit; chmod +x /tmp/h/*"
    box.run(opaque(f"{CLONE}; {hook}; echo b >>a; git -c core.hooksPath=/tmp/h commit -qm edit a; "
                   "git switch -q changed"), *origin)
    assert "+own" in held(box)["x/.envrc"]["diff"]


def test_a_switch_in_a_clone_does_not_replace_another_calls_edit(box, origin):
    with Paused(box, f"{CLONE}; git status >/dev/null", "git switch -q changed || true", *origin) as call:
        box.out("echo own >>x/.envrc", "--auto")
        assert call.resume()[0] == 0
    assert held(box, "+own") or kept(box, "own")


@pytest.mark.parametrize("script", ["rm -rf x", opaque("rm -rf x"), opaque("mv x y")])
def test_a_clone_with_a_held_file_can_go(box, origin, script):
    box.out(CLONE, *origin)
    box.out(script, "--auto")
    assert not (box.ws / "x").exists()


def test_switches_in_a_clone_lose_no_earlier_edit(box, origin):
    box.out(CLONE, *origin)
    box.out("echo own >>x/.envrc", "--auto")
    box.run(opaque("cd x; git switch -q bare; git switch -q changed"), "--auto")
    assert held(box, "+own") or kept(box, "own")


@pytest.mark.parametrize("script", [
    "/usr/bin/python3 -c \"import shutil; shutil.copytree('../origin', 'x', ignore=lambda *_: ['.git', 'sub'])\"; "
    "cp -a ../origin/sub x",
    "/usr/bin/python3 -c \"import shutil; shutil.unpack_archive('../origin/.git/all.tar', 'x')\"",
    "mkdir x; cp -a ../origin/* ../origin/.envrc x"])
def test_a_copy_that_sets_times_works(box, origin, script):
    box.host("cd ../origin; touch -d @5 .envrc; chmod 600 .envrc; tar cf .git/all.tar a sub .envrc")
    result = box.run(opaque(script), *origin)
    assert (result["exit_code"], result["stderr"]) == (0, "")
    assert box.stile("held", "apply", "x/.envrc", "x/sub/.envrc").returncode == 0
    assert box.host(STATE, cwd=box.ws / "x") == box.host(STATE, cwd=box.top / "origin")
    assert box.host("stat -c %a x/.envrc") == "600\n"


@needs_mounts
def test_a_link_that_tar_leaves_unmade_is_named(box, origin):
    box.host("cd ../origin; tar cf .git/all.tar a sub")
    result = box.run("tar xf ../origin/.git/all.tar", *origin)
    assert f"has not made a symlink: {box.ws}/sub/.envrc" in notes(result)
    box.out("ln -sf ../a sub/.envrc", "--auto")
    assert box.stile("held", "apply", "sub/.envrc").returncode == 0 and box.host("readlink sub/.envrc") == "../a\n"


@needs_mounts
def test_a_program_that_moves_a_folder_without_its_new_file_is_told(box):
    box.host("mkdir p; echo a >p/a")
    box.out("echo new >p/.envrc", "--auto")
    assert "without them" not in notes(box.run(opaque("touch p/b"), "--auto"))
    assert f"new files without them: {box.ws}/p/.envrc" in notes(box.run(opaque("mv p q"), "--auto"))


def test_a_mode_that_is_not_held_is_named(box):
    box.host("echo fake >.envrc; echo '{}' >.mcp.json; chmod 644 .envrc .mcp.json")
    told = notes(box.run("chmod 600 .envrc; chmod 664 .mcp.json", *MEDIATE))
    assert f"only the executable bit is held: {box.ws}/.envrc. " in told and box.host("stat -c %a .envrc") == "644\n"


def test_an_empty_protected_folder_is_named(box):
    box.host("mkdir -p .husky/old .husky/stays; echo h >.husky/h")
    assert "are empty" not in notes(box.run("mkdir .husky/full; echo x >.husky/full/x", *MEDIATE))
    told = notes(box.run("rmdir .husky/old; mkdir .husky/new", *MEDIATE))
    assert f"nor held: {box.ws}/.husky/new, {box.ws}/.husky/old." in told


@pytest.mark.skipif(IS_ROOT, reason="root may write in any folder")
def test_nothing_is_applied_if_one_folder_cannot_be_written(box):
    box.host("mkdir a z")
    box.out("echo 1 >a/.envrc; echo 2 >z/.envrc; chmod 555 z", *MEDIATE)
    done = box.stile("held", "apply", "a/.envrc", "z/.envrc")
    box.host("chmod 755 z")
    assert done.returncode == 125 and "z/.envrc: Permission denied" in done.stderr
    assert list(held(box)) == ["a/.envrc", "z/.envrc"] and not (box.ws / "a/.envrc").exists()
