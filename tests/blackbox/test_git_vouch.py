"""A version is the user's own only if their branches had it before any call brought it.

The tracked file here is not a protected one, so that git inside is free to change it: vouching judges no names."""
import shutil

import pytest

from guarded import GRANT, HOLD, RELEASE, Paused, use_current_git
from harness import BUILD, eventually, program

HISTORY = """git config --global maintenance.auto false
git init -q; mkdir d; echo a >a; git add .; git commit -qm bare; git branch bare
for version in old main; do echo $version >d/f; git add .; git commit -qm $version; done
git switch -qc other; echo other >d/f; git commit -qam other
git switch -qc removed main; git rm -q d/f; git commit -qm removed
git switch -qc stranger main; echo fetched >d/f; git commit -qam fetched; git update-ref refs/remotes/o/pr HEAD
git switch -q main; git branch -qD stranger
"""
# A commit on top of HEAD, with a change that no index of the repository ever holds.
QUIETLY = ("export GIT_INDEX_FILE=/tmp/index; git read-tree HEAD; git update-index {}; "
           "git update-ref refs/heads/quiet $(git commit-tree -p HEAD -m quiet $(git write-tree))")


@pytest.fixture(params=["debian", "sha256", "reftable"])
def ask(request, box):
    if request.param == "reftable":
        use_current_git(box)
        box.env["GIT_DEFAULT_REF_FORMAT"] = "reftable"
    if request.param == "sha256":
        box.env["GIT_DEFAULT_HASH"] = "sha256"
    folder = box.top / "bin"
    folder.mkdir()
    for path in (program("ask_vouch"), BUILD / "stile-launcher"):
        shutil.copy(path, folder)
    box.host(HISTORY)

    def answer(content, path="d/f", more="", verb="own", **options):
        verb = verb if content else "absent"
        said = box.host(f"{folder}/ask_vouch {verb} {path} {more}", input=f"{content}\n" if content else "", **options)
        return {"yes\n": True, "no\n": False}[said]
    return answer


def own(ask, *more):
    return [version for version in ("old", "main", "other", "fetched", "new", *more) if ask(version)]


@pytest.mark.parametrize("setup", ["true", "git gc -q"])
@pytest.mark.heavy
def test_the_history_of_local_branches_vouches(box, ask, setup):
    box.host(setup)
    assert own(ask) == ["old", "main", "other"]
    assert not ask("main", more="executable") and not ask("main", "f") and not ask("a") and not ask("main", "d")
    box.host("git branch -qD other")
    assert not ask("other")


def test_calls_that_move_among_the_users_versions_leave_them_the_users(box, ask):
    box.out("set -e; git switch -q other; git checkout -q main~ d/f; git commit -qm back; git switch -q main; "
            "git merge -q other", *GRANT)
    box.host("echo later >d/f; git commit -qam later; echo latest >d/f; git commit -qam latest")
    box.out("git revert --no-edit HEAD", *GRANT)
    assert own(ask, "later", "latest") == ["old", "main", "other", "later", "latest"]


@pytest.mark.parametrize("call, then", [
    ("echo new >d/f; git commit -qam new", "echo b >a; git commit -qam top"),
    ("echo new >d/f; git add d/f", "git commit -qm mine"),
    ("git checkout o/pr d/f", "git commit -qm mine"),
    ("cp a d/f; git add d/f", "git commit -qm mine"),
    ("git branch pr o/pr", "git merge -q pr"),
    ("git merge -q o/pr", "git commit -q --amend -m mine"),
    (f"{HOLD}; echo new >d/f; git stash -q; {RELEASE}",
     "git stash pop -q; git commit -qam mine; git reflog expire --expire=now --all; git gc -q --prune=now"),
    (QUIETLY.format("--cacheinfo 100644,$(git rev-parse HEAD:a),d/f"),
     "git cherry-pick -x quiet; git branch -qD quiet"),
], ids=["commit", "stage", "stage fetched", "other path", "branch", "merge", "stash", "plumbing"])
@pytest.mark.heavy
def test_what_a_call_brought_never_vouches(box, ask, call, then):
    box.out(call, *GRANT)
    box.host(then)
    assert box.host("git show HEAD:d/f") in ("new\n", "fetched\n", "a\n")
    assert own(ask, "a") == ["old", "main", "other"]


def test_it_is_recorded_while_the_call_runs_and_for_every_workspace(box, ask):
    box.host("git worktree add -q ../linked other")
    with Paused(box, "echo new >d/f; git commit -qam new", "", *GRANT) as call:
        eventually(lambda: box.host("git show HEAD:d/f") == "new\n")
        assert not ask("new") and ask("other")
        call.kill()
    assert not ask("new", cwd=box.top / "linked") and ask("old", cwd=box.top / "linked")
    assert ask("old", "f", cwd=box.ws / "d")


def test_nothing_lands_unless_it_is_recorded(box, ask):
    box.out("true", *GRANT)
    (box.state / "ledgers.v1").write_text("")
    assert box.run("echo new >d/f; git commit -qam new", *GRANT)["status"] == "failed"
    assert box.host("git show HEAD:d/f") == "main\n" and not ask("main")


def test_a_sync_that_is_tried_again_adds_nothing(box, ask):
    with Paused(box, "echo new >d/f; git commit -qam new; git config core.pager odd; sleep 0.5", "", *GRANT) as call:
        call.resume()
    lines = next((box.state / "ledgers.v1").iterdir()).read_text().split()
    assert len(lines) == len(set(lines)) > 4


def test_a_full_ledger_vouches_for_nothing_newer(box, ask):
    box.out("git commit -q --allow-empty -m call", *GRANT)
    with next((box.state / "ledgers.v1").iterdir()).open("a") as ledger:
        ledger.write("\n" * (16 << 20))
    box.out("echo new >d/f; git commit -qam new", *GRANT)
    assert own(ask) == ["old", "main", "other"]


@pytest.mark.parametrize("folder", [".", "sub"])
def test_a_repository_that_a_call_made_vouches_for_nothing(box, ask, folder):
    box.host("rm -rf .git" if folder == "." else "mkdir sub")
    make = f"cd {folder}; git init -q; echo new >g; git add g; git commit -qm g"
    with Paused(box, make, "", *GRANT) as call:
        assert not ask("new", f"{folder}/g")
        assert call.resume()[0] == 0
    assert box.host(f"git -C {folder} show HEAD:g") == "new\n" and not ask("new", f"{folder}/g")


def test_a_git_file_cannot_lend_another_history(box, ask):
    box.host("mkdir own ../far x y; for at in own ../far; do (cd $at; git init -q; echo new >g; git add g; "
             "git commit -qm g); done; cp -r own/.git plain; echo gitdir: ../plain >x/.git; "
             "echo gitdir: ../../far/.git >y/.git")
    assert [ask("new", f"{folder}/g") for folder in ("own", "x", "y")] == [True, False, False]


def test_a_new_worktree_has_its_repositorys_history(box, ask):
    with Paused(box, "git worktree add -q new other", "", *GRANT) as call:
        assert ask("other", "new/d/f")
        call.resume()
    assert ask("other", "new/d/f") and not ask("fetched", "new/d/f")


@pytest.mark.parametrize("call, then, vouched", [
    ("git switch -q bare", "", True),
    ("git switch -q removed; git commit -q --allow-empty -m more", "", True),
    ("git commit -q --allow-empty -m more; git merge -q --no-edit removed", "", True),
    ("rm d/f", "", False),
    ("git rm -q d/f", "", False),
    ("git rm -q d/f; git commit -qm gone", "git commit -q --allow-empty -m top", False),
    ("git rm -q d/f", "git commit -qm mine", False),
    ("git switch -q --orphan empty; git commit -q --allow-empty -m root", "", False),
    (QUIETLY.format("--force-remove d/f"), "git merge -q quiet; git commit -q --allow-empty -m top", False),
])
@pytest.mark.heavy
def test_a_removal_is_the_users_if_their_history_does_it(box, ask, call, then, vouched):
    box.out(call, *GRANT)
    box.host(f"{then}\nmkdir -p d; echo main >d/f")
    assert ask(None) == vouched
    box.host("echo unsaved >d/f")
    assert not ask(None)


def test_a_replaced_version_is_remembered_within_a_bound(box, ask):
    assert ask("new", verb="remember") and ask("new") and not ask("new", "a")
    folder, = box.state.glob("*/replaced.v1")
    box.host(f"sleep 0.05; cd {folder}; touch $(seq 1023)")
    assert ask("newer", verb="remember") and not ask("new")
    assert len(list(folder.iterdir())) == 1024


def test_git_moves_a_protected_file_among_the_users_versions(box):
    box.host(HISTORY.replace("d/f", ".envrc").replace("mkdir d; ", "") + "echo unsaved >.envrc")
    for script, expected in [("git stash -q", "main"), ("git switch -q other", "other"),
                             ("git switch -q bare", "none"),
                             ("git switch -q main", "main"), ("git stash pop -q", "unsaved"),
                             ("git checkout -q .envrc", "main"), ("git checkout -q o/pr .envrc", "main"),
                             ("rm .envrc", "main")]:
        result = box.run(script, *GRANT)
        assert (result["status"], result["exit_code"]) == ("ok", 0), (script, result["stderr"], result["notes"])
        assert (script, box.host("cat .envrc 2>/dev/null || echo none")) == (script, f"{expected}\n"), result
