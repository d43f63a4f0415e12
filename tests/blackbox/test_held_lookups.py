"""A held new file is there, and a held removal is gone, for git, simple commands and those that name them."""
import subprocess

import pytest

from guarded import held, kept, notes, opaque, use_current_git
from harness import PATIENCE, WITHOUT_NAMESPACES

PROJECT = """git init -q; mkdir .husky .vscode app; echo 'a b' >.husky/pre-commit; echo '{}' >.vscode/settings.json
echo v1 >.envrc; echo x >f; echo y >app/y; printf '.vscode/*\\n!.vscode/*.json\\n' >.gitignore
git add -A; git commit -qm first; echo '{}' >.vscode/mine.json"""
SHOW = "git show --format= --name-status"
COMMIT = f"git add -A; git commit -qm work; {SHOW}; git status -s"
TREE = "find . -name .git -prune -o ! -type d -printf '%p %y %s\\n' | sort"
NEW = "echo new >app/.envrc"
# Each is a list of calls.
WORK = {
    "a new file is committed": [f"{NEW}; cat app/.envrc; ls -A app; {COMMIT}"],
    "a new file is committed later": [NEW, "git status -s", COMMIT, "echo more >>app/.envrc", COMMIT],
    "a new folder is committed later": [
        "mkdir -p .claude/commands; echo new >.claude/commands/x.md", "cat .claude/commands/x.md", COMMIT],
    "a new file is read": [
        NEW, "cat app/.envrc; ls -A app; grep -r new app; stat -c %s app/.envrc", "tar cf - app | tar t | sort",
        "/usr/bin/python3 - app/.envrc <<<'print(open(\"app/.envrc\").read())'"],
    "a new file is edited among others": [
        "echo 3000 >app/.envrc; echo 3000 >p", "grep -rl 3000 app p | xargs sed -i s/3/4/",
        "cat app/.envrc" if WITHOUT_NAMESPACES else "cat app/../app/.envrc"],
    "a worktree with a new file is removed": [
        f"{NEW}; git add app; git commit -qm new", "git worktree add -q wt", "git worktree remove wt; ls"],
    "a patch is applied to the index": ["echo X >>.envrc; git diff >p", "git restore .envrc", "git apply --index p"],
    "a new file gets a time": [NEW, "touch -c -d @5 app/.envrc; stat -c %Y app/.envrc"],
    "a new link": ["ln -s y app/.envrc; readlink app/.envrc", "ls -AF app", COMMIT],
    "a new file goes again": [NEW, "rmdir app || rm -r app; ls -A", COMMIT],
    "a new file's folder is replaced": [
        NEW, "mkdir next; touch next/k; rm -r app; git add -A; mv next app; ls -A app", COMMIT],
    "a new file moves with its folder": [NEW, "mv app lib; ls -A lib", COMMIT],
    "a new file leaves with its branch": [
        f"git switch -qc side; {NEW}; git add app; git commit -qm side", "git switch -q main; ls -A app",
        "git switch -q side", "cat app/.envrc"],
    "patches make and change a file": [
        f"git switch -qc side; {NEW}; git add app; git commit -qm one; echo 2 >>app/.envrc; git commit -qam two",
        "git switch -q main", "git format-patch -2 --stdout side | git am -q; cat app/.envrc; git status -s"],
    "a copied folder is committed": [f"mkdir p; cp -a .husky .envrc p; cp -r p q; {COMMIT}"],
    "an archive is unpacked and committed": [
        "tar cf p.tar .envrc .vscode/settings.json",
        f"mkdir p; tar xf p.tar -C p; rm p.tar; cp -a p q; mv q r; {COMMIT}"],
    "a removal is committed": [f"rm .envrc; ls -A; test -e .envrc || echo gone; {COMMIT}"],
    "a removal is committed later": [
        "rm .vscode/settings.json", "git status -s; ls -lA .vscode | wc -l", "rm .vscode/settings.json", COMMIT,
        "touch g", COMMIT],
    "git removes a file and goes back": [
        "git rm -q .envrc; git commit -qm rm; git status -s", "git switch -q --detach HEAD~1; cat .envrc"],
    "a removal is stashed": ["rm .envrc", "git stash -q; cat .envrc; git stash pop -q; git status -s"],
    "a file is removed and made again": ["rm .envrc; [ -e .envrc ] || echo again >.envrc; cat .envrc"],
    "git renames a file": [f"git mv .envrc app/.envrc; git commit -qm mv; {SHOW}"],
    "an untracked file is stashed": ["echo y >>f; git stash -uq; ls .vscode; git stash pop -q; git status -s"],
    "an untracked file is popped later": ["git stash -uq", "git stash pop -q; git status -s"],
    "a folder is moved away and back": [f"mv .husky off; ls -A; mv off .husky; {COMMIT}"],
    "a folder is replaced": ["mkdir t; echo new >t/pre-push; rm -r .husky; cp -r t .husky; ls .husky"],
    "a sparse checkout is ended": [
        "git sparse-checkout set app", "git sparse-checkout disable", f"echo y >>f; {COMMIT}"],
}


@pytest.mark.parametrize("way", ["one-shot", "session", "current git"])
@pytest.mark.parametrize("name", WORK)
def test_the_result_is_as_it_is_unconfined(box, name, way):
    if WITHOUT_NAMESPACES and name == "a new file's folder is replaced":
        pytest.skip("without namespaces the folder stays pinned for the call, and mv fails with EBUSY")
    if way == "current git":
        use_current_git(box)
    box.host(PROJECT)
    plain = box.top / "plain"
    box.host(f"cp -a . {plain}; git -C {plain} status -s")
    protected = "find . -name .git -prune -o -type f -path '*/.*' -print0 | sort -z | xargs -0 cat"
    before = box.host(protected)
    flags = ("--session", "s") if way == "session" else ("--auto",)
    assert way != "session" or box.stile("session", "start", "s", "--auto").returncode == 0
    try:
        for script in WORK[name]:
            expected = subprocess.run(["bash", "-c", script], cwd=plain, env=box.env, capture_output=True, text=True,
                                      timeout=PATIENCE, check=False)
            result = box.run(script, *flags)
            assert (result["status"], result["exit_code"], result["stdout"]) == (
                "ok", expected.returncode, expected.stdout), (script, result)
            assert "--mediate" not in notes(result)
    finally:
        box.stile("session", "stop", "s")
    assert box.host(protected) == before
    assert not held(box) or box.stile("held", "apply", ".").returncode == 0
    state = f"{TREE}; git status -s; git ls-files -st"
    assert box.host(state) == box.host(state, cwd=plain)


@pytest.mark.parametrize("start", ["cd .husky; ", ""])
def test_a_command_in_a_protected_folder_sees_its_own_edits(box, start):
    box.host(PROJECT)
    script = "sed -i s/a/A/ pre-commit; sed -i s/b/B/ pre-commit; cat pre-commit; echo x >new; chmod +x new"
    arguments = {"command": opaque(start + script), "workdir": "." if start else ".husky"}
    result = box.call("terminal", arguments, "--auto", "--mediate")
    assert (result["exit_code"], result["stdout"]) == (0, "A B\n")
    assert "+A B" in held(box)[".husky/pre-commit"]["diff"] and box.host("cat .husky/*") == "a b\n"


def test_a_held_edit_keeps_its_time_from_call_to_call(box):
    box.host(PROJECT)
    made = box.out("echo more >>.envrc; echo new >app/.envrc; stat -c %y .envrc app/.envrc", "--auto")
    assert box.out("stat -c %y .envrc app/.envrc", "--auto") == made
    assert box.out("touch b; stat -c %y .envrc app/.envrc", "--auto") == made


def test_a_long_listing_has_each_name_once(box):
    box.host(f"{PROJECT}; seq -f 'a-file-with-a-long-name-%g' 3000 | xargs touch")
    box.out("rm .envrc; echo '{}' >.mcp.json", "--auto")
    assert sorted(box.out("ls -AU", "--auto").split()) == sorted({*box.host("ls -A").split(), ".mcp.json"} - {".envrc"})


def test_a_call_that_may_only_read_cannot_change_a_held_new_file(box):
    box.host(PROJECT)
    box.out("echo new >app/.envrc", "--auto")
    script = opaque("exec 3<app/.envrc; echo x >/dev/fd/3; echo x >app/.envrc") + "; cat app/.envrc"
    assert box.out(script, "--auto", "--revoke", "workspace:write") == "new\n"


def test_a_hidden_path_stays_hidden_though_an_edit_of_it_is_held(box):
    box.host(PROJECT)
    box.out("echo new >app/.envrc", "--auto")
    result = box.run("cat app/.envrc; ls -A app", "--auto", "--hide", "app")
    assert result["stdout"] == ""


def test_a_file_tools_new_file_in_a_new_folder_is_read_and_committed(box):
    box.host(PROJECT)
    for path in ".devcontainer/devcontainer.json", ".claude/commands/x.md":
        box.call("write_file", {"path": path, "content": "new\n"}, "--auto")
    before = box.host("ls -A")
    assert box.out("cat .devcontainer/devcontainer.json") == "new\n"
    assert "missing from their folders" in notes(box.run("git status -s"))
    assert box.out(f"git add .claude .devcontainer; git commit -qm new; {SHOW}", "--auto") == (
        "A\t.claude/commands/x.md\nA\t.devcontainer/devcontainer.json\n")
    assert box.host("ls -A") == before and ".claude" not in before
    result = box.run("touch .devcontainer/Dockerfile", "--auto", "--checkpoint")
    assert result["changed"] == [".devcontainer", ".devcontainer/Dockerfile"]


def test_a_call_that_moves_a_folder_without_its_new_file_is_told(box):
    box.host(PROJECT)
    box.out("echo new >app/.envrc", "--auto")
    assert f"new files without them: {box.ws}/app/.envrc" in notes(box.run("make -v; mv app lib", "--auto"))


def test_undo_names_the_edits_that_stay_held(box):
    box.host(PROJECT)
    box.out("echo more >>.envrc; echo y >>f", "--auto", "--checkpoint")
    assert f"a later call may commit: {box.ws}/.envrc" in box.stile("undo").stderr


@pytest.mark.parametrize("start, other", [("main", "old"), ("old", "main")])
def test_a_switch_that_removes_or_brings_a_protected_folder_is_undone(box, start, other):
    box.host(f"{PROJECT}; git switch -qc old; git rm -rq .husky; git commit -qm rm; git switch -q {start}")
    before = box.host("ls -A")
    box.out(f"git switch -q {other}", "--auto", "--checkpoint")
    assert box.host("ls -A") != before and box.stile("undo").returncode == 0
    assert box.host("ls -A") == before


def test_a_worktree_with_a_held_edit_is_removed_whole_or_not_at_all(box):
    box.host(PROJECT)
    box.out("git worktree add -q -b side .wt/x", "--auto")
    box.out("cd .wt/x; echo more >>.envrc; git commit -qam more", "--auto")
    before = box.host(TREE)
    result = box.run("git worktree remove .wt/x", "--auto")
    assert (result["status"], result["exit_code"]) == ("ok", 128) and box.host(TREE) == before
    box.out("git worktree remove --force .wt/x", "--auto")
    assert box.host("ls -A .wt; git worktree list | wc -l") == "1\n"


def test_a_file_tools_listing_and_a_commit_name_what_the_host_lacks(box):
    box.host(PROJECT)
    result = box.run("rm .envrc; echo '{}' >.mcp.json; git add -A; git commit -qm work", "--auto")
    assert f"git has recorded the held edits of these files: {box.ws}/.envrc, {box.ws}/.mcp.json" in notes(result)
    listed = notes(box.call("read_file", {"path": "."}))
    assert f"not listed: {box.ws}/.mcp.json" in listed and f"removal is held: {box.ws}/.envrc" in listed
    assert not box.call("read_file", {"path": "app"})["notes"]


def test_a_program_that_follows_a_copy_keeps_its_own_lookups(box):
    box.host(PROJECT)
    (box.ws / "look.py").write_text("""import os, signal
signal.signal(signal.SIGALRM, lambda *_: 0)
signal.setitimer(signal.ITIMER_REAL, .001, .001)
print(sum(not os.path.exists("f") for _ in range(50000)))
signal.setitimer(signal.ITIMER_REAL, 0)""")
    assert box.out("cp -r app copy; git add copy; /usr/bin/python3 look.py", "--auto") == "0\n"


def test_a_commit_that_lacks_a_scripts_new_file_is_told(box):
    box.host(f"{PROJECT}; rm .vscode/mine.json")
    result = box.run(f"sh -c \"$(echo '{NEW}; echo 2 >f')\"; {COMMIT}", "--auto")
    assert result["stdout"] == "M\tf\n" and "what it staged or committed lacks them" in notes(result)
    assert box.out(COMMIT, "--auto") == "A\tapp/.envrc\n"


def test_a_held_new_file_that_is_cleaned_away_is_kept(box):
    box.host(PROJECT)
    box.out("git switch -qc side; echo committed >.mcp.json; git add .mcp.json; git commit -qm new", "--auto")
    assert "copies are in" not in notes(box.run("git switch -q main", "--auto"))
    box.out("echo untracked >app/.envrc", "--auto")
    assert "copies are in" in notes(box.run("git clean -fq app", "--auto"))
    assert not held(box) and kept(box, "untracked") and not kept(box, "committed")


@pytest.mark.parametrize("place, flags", [("ws", ()), ("linked", ()), ("home/linked", ()), ("ws/app", ("--repo",))])
@pytest.mark.parametrize("path", ["d/.envrc", ".claude/settings.json"])
def test_a_commit_keeps_the_new_file_that_git_has_just_staged(box, place, flags, path):
    box.host(f"""{PROJECT}; git switch -q --detach
        for top in . app; do mkdir -p $top/$(dirname {path}); echo new >$top/{path}; done
        git add -A; git commit -qm new; git update-ref refs/remotes/other HEAD; git switch -q main""")
    if place.endswith("linked"):
        box.host(f"git worktree add -q {box.top / place}")
    box.out(f"git restore -SW -s other {path}; git commit -qam restored", "--auto", *flags, cwd=box.top / place)
    assert box.host(f"git show HEAD:./{path}", cwd=box.top / place) == "new\n"
    assert not (box.top / place / path).exists()
