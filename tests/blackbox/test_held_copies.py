"""Clones, copies and archives that bring protected files: the result is right, or the call is told what is not."""
import pytest

from guarded import held, notes, opaque
from harness import IS_ROOT, WITHOUT_NAMESPACES

MEDIATE = ("--auto", "--mediate")
STATE = "find . -name .git -prune -o ! -type d -printf '%p %y %l\\n' | sort"
SHOW = "git -C x show --format= --name-status"
STOPPED = "which it cannot see here"
needs_mounts = pytest.mark.skipif(WITHOUT_NAMESPACES, reason="without namespaces every call sees its new files")


@pytest.fixture
def origin(box):
    """A repository outside the workspace, with a protected file and a protected link. Gives the flags that show it."""
    box.host("""git init -q ../origin; cd ../origin; mkdir sub; echo 1 >.envrc; echo a >a; ln -s ../a sub/.envrc
        git add -A; git commit -qm one; git switch -qc two; echo 2 >.envrc; git commit -qam two; git switch -q main""")
    return (*MEDIATE, "--read", box.top / "origin")


def test_a_clone_is_switched_and_committed_in_one_call(box, origin):
    result = box.run("git clone -q ../origin x && cd x && git switch -q two && echo b >>a && git commit -qam edit",
                     *origin)
    assert (result["exit_code"], result["stderr"]) == (0, "")
    assert box.host(SHOW) == "M\ta\n" and box.stile("held", "apply", "x/.envrc", "x/sub/.envrc").returncode == 0
    assert box.host("git -C x status -s; cat x/.envrc; readlink x/sub/.envrc") == "2\n../a\n"


@pytest.mark.parametrize("work", ["git commit -qam edit", "git add -A && git commit -qm edit", "git commit -qm edit .",
                                  "git stash -q && git stash pop -q && git commit -qam edit"])
def test_a_script_cannot_commit_the_removal_of_a_clones_held_file(box, origin, work):
    box.out("git clone -q ../origin x", *origin)
    result = box.run(opaque(f"cd x; echo b >>a; {work}"), "--auto")
    assert WITHOUT_NAMESPACES or result["exit_code"]
    if result["exit_code"]:
        assert f"{STOPPED}: {box.ws}/x/" in notes(result)
        box.out(opaque("cd x; git add a; git commit -qm edit"), "--auto")
    assert box.host(SHOW) == "M\ta\n" and list(held(box)) == ["x/.envrc", "x/sub/.envrc"]


def test_a_script_switches_a_clone_and_removes_its_held_file(box, origin):
    box.out("git clone -q ../origin x", *origin)
    result = box.run(opaque("cd x; git switch -q two && git rm -qf sub/.envrc && git commit -qm gone"), "--auto")
    assert (result["exit_code"], result["stderr"]) == (0, "") and box.host(SHOW) == "D\tsub/.envrc\n"
    assert box.stile("held", "apply", "x/.envrc").returncode == 0
    assert box.host("git -C x status -s; cat x/.envrc") == "2\n"


def test_a_switch_in_a_clone_does_not_replace_the_scripts_own_edit(box, origin):
    box.out("git clone -q ../origin x", *origin)
    assert box.run(opaque("cd x; echo own >>.envrc; git switch -q two"), "--auto")["stderr"]
    assert "+own" in held(box)["x/.envrc"]["diff"]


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
    assert done.returncode == 1 and "z/.envrc: Permission denied" in done.stderr
    assert list(held(box)) == ["a/.envrc", "z/.envrc"] and not (box.ws / "a/.envrc").exists()
