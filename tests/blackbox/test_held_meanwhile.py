"""Held edits beside other work: a running job sees what a new call would, and no edit is lost to another."""
import pytest

from guarded import REPO, WAYS, Paused, held, kept, notes, opaque
from harness import eventually
from mcp_client import Mcp

JOB = ("--auto", "--mediate")
REPLACES = "that it was not built on"
TRACKED = pytest.mark.parametrize("path", [".envrc", ".husky/pre-commit"])


def track(box, path=".envrc"):
    box.host(f"{REPO}; mkdir -p $(dirname {path}); echo one >{path}; git add {path}; git commit -qm settings")


def edit(box, script, *flags):
    result = box.run(opaque(script), *JOB, *flags)
    assert result["status"] == "ok" and result["exit_code"] == 0, (result["text"], notes(result))
    return result


def await_text(path, text):
    return f"until grep -qx {text} {path} 2>/dev/null; do sleep 0.02; done"


def commit_all(box, path, meanwhile):
    """What a job commits of the path, if it began before `meanwhile`."""
    commit = 'until test "$(git rev-parse HEAD)" = "$(cat head)"; do sleep 0.02; done; git commit -qam work'
    with Paused(box, "echo more >>a", commit, *JOB) as job:
        meanwhile()
        box.host("git rev-parse HEAD >head")
        status, _, errors = job.resume()
    assert status == 0, errors
    return box.host(f"git show HEAD:{path}")


@TRACKED
@pytest.mark.parametrize("save", ["echo mine >{0}", "echo mine >new; mv new {0}"])
def test_a_job_does_not_take_back_what_the_user_committed_over_a_held_edit(box, path, save):
    track(box, path)
    edit(box, f"echo two >{path}")
    assert commit_all(box, path, lambda: box.host(f"{save.format(path)}; git commit -qm mine {path}")) == "mine\n"


@TRACKED
def test_a_job_does_not_take_back_what_another_call_committed(box, path):
    track(box, path)
    assert commit_all(box, path, lambda: edit(box, f"echo two >{path}; git commit -qm two {path}")) == "two\n"
    assert (box.ws / path).read_text() == "one\n" and list(held(box, "+two")) == [path]


@TRACKED
def test_a_job_does_not_commit_an_edit_that_was_dropped(box, path):
    track(box, path)
    edit(box, f"echo two >{path}")
    assert commit_all(box, path, lambda: box.stile("held", "drop", path)) == "one\n"
    assert not held(box)


def test_a_job_builds_on_the_edit_that_another_call_made_meanwhile(box):
    track(box)
    with Paused(box, "echo job >>.envrc", f"{await_text('.envrc', 'call')}; echo again >>.envrc", *JOB) as job:
        eventually(lambda: held(box))
        edit(box, "echo call >>.envrc")
        status, _, errors = job.resume()
    assert status == 0 and REPLACES not in errors
    assert list(held(box, " one\n+job\n+call\n+again\n")) == [".envrc"]


def test_a_job_sees_that_the_user_removed_the_file_and_leaves_the_edit_held(box):
    track(box)
    for before, script in ("echo two >.envrc", ""), ("", "echo three >.envrc"):
        box.host("git checkout -q .envrc")
        edit(box, script or "true")
        with Paused(box, before, "while test -e .envrc; do sleep 0.02; done", *JOB) as job:
            eventually(lambda: held(box))
            box.host("rm .envrc")
            assert job.resume()[0] == 0
        assert held(box, "+three" if script else "+two")[".envrc"]["stale"]


@pytest.mark.parametrize("way", ["command", "file tool"])
def test_an_edit_that_a_call_has_not_seen_is_kept_when_its_own_replaces_it(box, way):
    track(box)
    edit(box, "echo precious >>.envrc")
    box.host("echo mine >.envrc")
    result = (edit(box, "echo later >>.envrc") if way == "command"
              else box.call("write_file", {"path": ".envrc", "content": "mine\nlater\n"}, "--auto"))
    [copy] = kept(box, "precious")
    assert REPLACES in notes(result) and str(copy.parent) in notes(result) and held(box, "+later")
    assert REPLACES not in notes(edit(box, "echo last >>.envrc")) and not kept(box, "later")


@WAYS
def test_a_new_file_that_a_call_makes_does_not_lose_the_one_that_is_held(box, flags):
    edit(box, "echo precious >.envrc")
    result = box.run(opaque("echo other >.envrc"), "--auto", *flags)
    assert held(box, "+other") and kept(box, "precious") and REPLACES in notes(result)


def test_adding_to_a_new_file_that_is_held_sets_nothing_aside(box):
    edit(box, "echo first >.envrc")
    assert REPLACES not in notes(edit(box, "echo second >>.envrc")) and held(box, "+first\n+second\n")


def test_an_edit_that_comes_while_a_job_is_writing_the_file_is_kept(box):
    track(box)
    with Paused(box, "exec 3>.envrc", "git add a; echo job >&3", *JOB) as job:
        eventually(lambda: held(box))
        box.call("write_file", {"path": ".envrc", "content": "precious\n"}, "--auto")
        assert job.resume()[0] == 0
    assert held(box, "-one\n+job\n") and kept(box, "precious")


def test_a_job_is_not_given_the_new_files_of_other_calls_nor_a_copy_of_their_folder(box):
    track(box, ".husky/pre-commit")
    box.host("cp /bin/true .husky/tool; head -c 5M /dev/zero >.husky/large; git add .husky; git commit -qm more")
    script = f"cd .husky; {await_text('pre-commit', 'two')}; ./tool; git clean -fd; git status --porcelain"
    with Paused(box, "true", script, *JOB) as job:
        for path in ".husky/pre-push", ".husky/pre-commit":
            box.call("write_file", {"path": path, "content": "two\n"}, "--auto")
        assert job.resume() == (0, " M .husky/pre-commit\n", "")
    assert len(held(box, "+two")) == 2


def test_a_switch_leaves_an_edit_held_that_the_call_has_not_seen(box):
    track(box)
    box.host("git switch -qc other; echo other >.envrc; git commit -qam other; git switch -q -")
    edit(box, "echo precious >>.envrc")
    box.host("echo mine >.envrc; git commit -qam mine")
    edit(box, "git switch -q other")
    assert (box.ws / ".envrc").read_text() == "other\n" and held(box, "+precious")


def test_parallel_edits_are_all_held_or_kept(box):
    track(box)
    calls = [box.start("run", *JOB, "-c", opaque(f"echo line{number} >>.envrc")) for number in range(6)]
    for call in calls:
        call.communicate()
        assert call.returncode == 0
    assert [number for number in range(6) if not held(box, f"line{number}") and not kept(box, f"line{number}")] == []


def test_git_goes_on_in_a_work_tree_that_the_call_has_just_made(box):
    track(box)
    box.host("git switch -qc other; echo two >.envrc; git commit -qam two; git switch -q -")
    box.host("echo b >>a; git commit -qam b; git branch base")
    edit(box, "git worktree add -q tree other && git -C tree rebase -q base", "--grant", "git:write")
    assert (box.ws / "tree/.envrc").read_text() == "two\n"
    assert box.host("git -C tree status --porcelain") == "" and not held(box)


def test_a_program_that_asks_first_is_told_that_it_may_write(box):
    track(box)
    box.host("mkdir .husky; echo one >.husky/pre-commit; echo one >.gdbinit; chmod a-w .gdbinit; ln -s .envrc link")
    writable = ".envrc link .husky .husky/pre-commit .git/hooks"
    script = opaque(f"for p in {writable} .gdbinit .vimrc /usr; do if test -w $p; then echo $p; fi; done")
    assert box.out(script, *JOB).split() == writable.split()
    assert box.out(script, "--safe") == ""
    assert ".envrc" not in box.out(script, *JOB, "--writable", "a")


@TRACKED
@pytest.mark.parametrize("mode", ["-u NONE", "-N -u NONE"])
def test_an_editor_saves_a_protected_file(box, path, mode):
    track(box, path)
    assert edit(box, f"vim {mode} -i NONE -es -c s/one/two/ -c wq {path}; cat {path}")["stdout"] == "two\n"
    assert (box.ws / path).read_text() == "one\n" and list(held(box, "+two")) == [path]


def test_asking_changes_nothing_and_the_users_save_is_still_seen(box):
    track(box)
    box.host("touch -d @1000 .envrc")
    assert edit(box, "test -w .envrc; stat -c %Y .envrc")["stdout"] == "1000\n"
    with Paused(box, "test -w .envrc", await_text(".envrc", "mine"), *JOB) as job:
        box.host("echo mine >new; mv new .envrc")
        status, _, errors = job.resume()
    assert (status, errors) == (0, "") and not held(box)


@pytest.mark.parametrize("old", [".envrc", "envrc.sample"])
def test_git_mv_never_commits_only_the_removal(box, old):
    track(box, old)
    result = box.run(opaque(f"mkdir s; git mv {old} s/.envrc && git commit -qam moved"), *JOB)
    assert box.host("git ls-tree -r --name-only HEAD | grep envrc") == (
        f"{old}\n" if result["exit_code"] else "s/.envrc\n")
    assert result["exit_code"] == 0 or "could not be renamed in one step" in notes(result)


def test_mv_gives_a_protected_file_a_new_name(box):
    track(box)
    edit(box, "mkdir s; mv .envrc s")
    assert sorted(held(box)) == [".envrc", "s/.envrc"]


@pytest.mark.parametrize("make", ["truncate -s 5M", "mkfifo"])
def test_what_cannot_be_copied_does_not_fail_a_job_if_the_user_made_it(box, make):
    track(box, ".husky/pre-commit")
    with Paused(box, "echo two >.husky/pre-commit", "true", *JOB) as job:
        box.host(f"{make} .husky/mine")
        status, _, errors = job.resume()
    assert status == 0 and "changed outside the call" in errors and ".husky/mine" in errors
    assert (box.ws / ".husky/mine").exists() and list(held(box, "+two")) == [".husky/pre-commit"]


def test_a_job_sees_an_edit_again_once_the_hosts_file_is_as_it_was(box):
    track(box)
    edit(box, "echo two >.envrc")
    box.host("echo mine >.envrc")
    with Paused(box, "grep -qx mine .envrc", await_text(".envrc", "two"), *JOB) as job:
        box.host("echo one >.envrc")
        assert job.resume()[0] == 0


@pytest.mark.parametrize("script, path", [
    ("perl -pi -e s/one/two/ .envrc", ".envrc"),
    ("vim -u NONE -i NONE -es -c s/one/two/ -c wq .envrc", ".envrc"),
    ("patch -sp1 <change", ".envrc"),
    ("cp -r new/. .vscode/", ".vscode/settings.json"),
    ("find . -name '*.json' -exec sed -i s/one/two/ {} +", ".vscode/settings.json"),
    ("grep -rlx one . | xargs perl -pi -e s/one/two/", ".pre-commit-config.yaml"),
    ("for f in .[!.]*.yaml; do sed -Ei s/one/two/ $f; done", ".pre-commit-config.yaml"),
    ("make -s format", ".vscode/settings.json"),
    ("./lint --fix", ".vscode/settings.json")])
def test_a_short_command_that_will_meet_a_protected_file_has_its_edit_held(box, script, path):
    track(box, path)
    box.host(f"echo 'sed -i s/one/two/ {path}' >lint; chmod +x lint; echo 'format: ; ./lint' >Makefile")
    box.host(f"echo two >{path}; git diff >change; mkdir new; cp {path} new; git checkout -q {path}")
    box.out(script, "--auto")
    assert (box.ws / path).read_text() == "one\n" and list(held(box, "+two")) == [path]


def test_a_commit_says_which_held_edits_it_has_and_which_it_lacks(box):
    track(box)
    edit(box, "echo two >>.envrc")
    assert "held edits" not in notes(box.run("echo 1 >>a; git commit -qm a a", "--auto"))
    box.out("git add .envrc", "--auto")
    assert "held edits" not in notes(box.run("git reset -q", "--auto"))
    assert "git has recorded the held edits" in notes(box.run("git commit -qam two", "--auto"))
    assert "held edits" not in notes(box.run("echo 2 >>a; git commit -qam a", "--auto"))
    box.host("echo mine >>.envrc")
    assert "git did not see the held edits" in notes(box.run("git commit -qam mine", "--auto"))


def test_git_is_told_how_to_work_on_after_a_held_removal(box):
    track(box)
    box.out("git rm -q .envrc && git commit -qm gone", "--auto")
    assert "leave them out with ':!PATH'" in notes(box.run(opaque("touch b; git add -A"), "--auto"))
    box.out(opaque("git add -A ':!.envrc'; git commit -qm b"), "--auto")
    box.out("echo new >.envrc; git add -A; git commit -qm back", "--auto")
    assert box.host("git show HEAD:b HEAD:.envrc") == "new\n"


def test_a_failed_removal_names_the_held_edit_in_its_way(box):
    track(box, "sub/.envrc")
    edit(box, "echo two >sub/.envrc")
    assert "while an edit in it is held" in notes(box.run("rm -r sub", "--auto"))
    assert "is held" not in notes(box.run("make -C sub", "--auto"))


def test_restoring_a_file_drops_its_held_removal(box):
    track(box)
    edit(box, "rm .envrc")
    assert held(box)[".envrc"]["change"] == "deleted"
    edit(box, "git checkout -q .envrc")
    assert not held(box)


def test_an_edit_that_shortens_a_file_is_kept_when_a_job_adds_to_the_old_one(box):
    box.host("printf 'one\\ntwo\\n' >.envrc")
    with Paused(box, "exec 3>>.envrc", "echo job >&3", *JOB) as job:
        box.call("write_file", {"path": ".envrc", "content": "one\n"}, "--auto")
        assert REPLACES in job.resume()[2]
    assert [copy.read_text() for copy in kept(box, "one")] == ["one\n"]


def test_an_edit_that_another_policy_holds_does_not_close_the_file_to_a_job(box):
    track(box)
    with Paused(box, "true", "git add a; echo job >>a", *JOB) as job:
        box.call("write_file", {"path": "a", "content": "held\n"}, "--auto", "--protect", "a")
        assert job.resume()[0] == 0
    assert (box.ws / "a").read_text() == "one\njob\n"


def test_a_session_shows_an_edit_again_once_the_hosts_file_is_back(box):
    track(box)
    edit(box, "echo two >.envrc")
    with Mcp(box, "--auto") as mcp:
        for saved, seen in ("other", "other\n"), ("one", "two\n"):
            box.host(f"echo {saved} >.envrc")
            assert [mcp.call("terminal", command="cat .envrc")["stdout"] for _ in range(4)] == [seen] * 4
