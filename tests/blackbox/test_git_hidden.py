"""git leaves a tracked file alone if the call cannot see it, and the marks that make it do so never land."""
import shutil

import pytest

from guarded import GRANT, HOLD, RELEASE, Paused, notes, opaque, use_current_git

DATES = "export GIT_AUTHOR_DATE=2020-01-01T00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00Z\n"
HISTORY = DATES + """git config --global maintenance.auto false
git init -q; mkdir keys docs; echo one >a; echo one >docs/d; git add .; git commit -qm bare; git branch bare
echo secret-1 >'e [n]v'; echo secret-2 >keys/k; git add .; git commit -qm first
git switch -qc other; echo secret-3 >'e [n]v'; echo secret-4 >keys/new; echo b >b; git add .; git commit -qm other
git switch -q main; echo c >c; git add c; git commit -qm second
"""
HIDE = (*GRANT, "--hide", "e [n]v", "--hide", "keys")
STATE = """git ls-files -stv; git for-each-ref; git rev-parse HEAD; git symbolic-ref -q HEAD || true
cat a; ls . .git/info
cat .git/config .git/info/*; git fsck --no-dangling 2>&1"""
SECRETS = "cat 'e [n]v' keys/*"
# Each with whether the hidden files lag afterwards.
SCRIPTS = {
    "status": ('test -z "$(git status -s; git diff)"', False),
    "add": ("echo two >a; echo n >n; git add -A; git add .", False),
    "commit": ("echo two >a; git commit -qam two", False),
    "stash": ("echo two >a; git stash -q; echo three >a; git stash -qu; git stash pop -q", False),
    "switch": ("git switch -q other; echo two >a; git commit -qam two", True),
    "switch away": ("git switch -q bare; echo two >a; git add -A; git commit -qm two", True),
    "merge": ("git merge -q --no-edit other; echo two >a; git commit -qam two", True),
    "rebase": ("git rebase -q other", True),
    "reset": ("echo two >a; git reset -q --hard other", True),
    "settings": ("git config pull.rebase true; echo x >>.git/info/exclude; git commit -qam x --allow-empty", False),
}


@pytest.fixture(params=["debian", "current", "reftable-sha256"])
def git(request, box):
    if request.param != "debian":
        use_current_git(box)
    if request.param == "reftable-sha256":
        box.env.update(GIT_DEFAULT_HASH="sha256", GIT_DEFAULT_REF_FORMAT="reftable")


def twin_after(box, script):
    """The state that a copy of the workspace has after the script ran unconfined."""
    shutil.copytree(box.ws, box.top / "twin", symlinks=True)
    return box.host(f"git update-index -q --refresh || true\n{DATES}{script}\n{STATE}", cwd=box.top / "twin")


@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.heavy
def test_git_does_what_it_would_unconfined(box, git, name):
    script, lags = SCRIPTS[name]
    box.host(HISTORY)
    expected = twin_after(box, f"{script}; mkdir -p keys; touch 'e [n]v'")
    result = box.run(f"set -e; {DATES}{script}; cat 'e [n]v'; ls keys", *HIDE)
    assert (result["status"], result["exit_code"], result["stdout"]) == ("ok", 0, ""), result
    assert box.host(STATE) == expected
    assert box.host(SECRETS) == "secret-1\nsecret-2\n"
    assert ["may lag behind the index" in note for note in result["notes"]] == [True] * lags


def test_it_lasts_from_call_to_call_and_ends_with_the_hiding(box, git):
    box.host(HISTORY)
    for script in ("git switch -q bare", "git add -A", "git switch -q main", "echo two >a; git commit -qam two"):
        box.out(script, *HIDE)
    assert box.host("git show --name-only --format=; git status -s") == "a\n"
    marks = ("git ls-files -t | cut -c1 | sort -u; git config core.sparseCheckout; ls .git/info; "
             "grep stile .git/info/*; true")
    assert box.out(opaque(marks), *GRANT) == "H\nexclude\n"
    assert box.out(opaque(marks), *HIDE).startswith("H\nS\ntrue\n")


def test_an_untracked_hidden_file_changes_nothing(box):
    box.host(HISTORY + "echo secret >env")
    script = "cat .git/config .git/info/*; cksum <.git/index"
    assert box.out(opaque(script), *GRANT, "--hide", "env") == box.host(script)


def test_the_host_works_meanwhile(box):
    box.host(HISTORY + "echo secret >env")
    with Paused(box, "echo two >a; git add a", "git commit -qam inside", *HIDE, "--hide", "env") as call:
        box.host("until git add env 2>/dev/null; do sleep 0.01; done")
        box.host("for _ in $(seq 500); do git ls-files -t | grep -q ^S && exit 1; "
                 f"grep -qs env {box.state}/*/git.v1/*/mine/index && break; sleep 0.01; done")
        assert call.resume() == (0, "", "")
    assert box.host("git status -s; git show HEAD:env HEAD:a; git ls-files -t | cut -c1 | sort -u") == \
        "secret\ntwo\nH\n"


@pytest.mark.parametrize("setup", ["git sparse-checkout set keys", "git sparse-checkout set --no-cone '/*' '!/docs'",
                                   "git sparse-checkout set keys; git sparse-checkout disable",
                                   "git update-index --skip-worktree docs/d keys/k; echo mine >docs/d"])
def test_the_users_own_marks_and_patterns_stay(box, git, setup):
    script = "git switch -q other; git switch -q main; git reset -q --hard; echo two >a; git commit -qam two"
    box.host(HISTORY + setup)
    expected = twin_after(box, script)
    box.out(f"set -e; {DATES}{script}", *HIDE)
    assert box.host(STATE) == expected


def test_a_calls_own_marks_still_do_not_land(box):
    box.host(HISTORY)
    assert "marks were dropped" in notes(box.run("git update-index --skip-worktree a", *HIDE))
    assert box.host("git ls-files -t | cut -c1 | sort -u") == "H\n"


@pytest.mark.parametrize("setup, script, why", [
    ("", "git sparse-checkout set --no-cone '/*' '!/none'", "can only be changed outside stile"),
    ("", "git config core.sparseCheckout false", "can only be changed outside stile"),
    ("", "git update-index --no-skip-worktree e*; git add --sparse e*; git commit -qm x",
     "staged it as the empty file"),
    ("git update-index --split-index", "git commit -qam x", "split or sparse index"),
    ("git sparse-checkout set --sparse-index keys", "git commit -qam x", "split or sparse index"),
])
def test_what_cannot_be_done_fails_and_lands_nothing(box, setup, script, why):
    box.host(HISTORY + setup)
    state = "git ls-files -stv; git rev-parse HEAD; cat .git/config .git/info/*"
    before = box.host(state)
    result = box.run(f"{HOLD}; {script}; {RELEASE}", *HIDE)
    assert result["status"] == "failed" and why in str(result), result
    assert box.host(state) == before


def test_a_conflict_in_a_hidden_file_is_not_resolved_as_empty(box, git):
    box.host(HISTORY + "echo secret-5 >'e [n]v'; git commit -qam mine")
    assert box.run("git merge other", *HIDE)["exit_code"] != 0
    box.run("git commit -qam resolved", *HIDE)
    assert box.host("git show 'HEAD:e [n]v'; cat 'e [n]v'") == "secret-5\n" * 2


def test_a_new_worktree_gets_no_marks(box, git):
    box.host(HISTORY)
    assert "out of the new worktree" in notes(box.run("git worktree add -q new other", *HIDE))
    assert box.host("cd new; git restore .; git status -s; git ls-files -t | cut -c1 | sort -u; cat keys/new; "
                    "grep -rli sparse ../.git/config ../.git/worktrees || true") == "H\nsecret-4\n"
    box.out("git worktree remove new", *HIDE)
    assert box.host("git worktree list | wc -l; ls .git/worktrees 2>/dev/null || true") == "1\n"


def test_a_held_new_file_stays_in_the_index(box, git):
    box.host(HISTORY + "git switch -q --detach; echo new >.envrc; git add .envrc; git commit -qm envrc; "
             "git tag fetched; git switch -q main")
    assert "held" in notes(box.run("git merge -q fetched", *GRANT, "--mediate"))
    box.out("set -e; echo two >a; git stash -q; git stash pop -q; git add -A; git commit -qam two", *GRANT)
    assert box.host("git show --name-only --format=; git show HEAD:.envrc; git status -s") == "a\nnew\n D .envrc\n"
    box.host("git restore .envrc")
    assert box.out("git ls-files -t .envrc; git config core.sparseCheckout || true", *GRANT) == "H .envrc\n"


@pytest.mark.parametrize("script", ["git rm -rq conf", "git mv conf other"])
def test_a_note_says_that_a_folder_keeps_its_hidden_file(box, script):
    box.host("git init -q; mkdir conf docs; touch conf/a conf/key docs/a; git add .; git commit -qm one")
    assert "--hide covers" not in notes(box.run("git rm -rq docs", "--auto", "--hide", "conf/key"))
    assert "--hide covers" in notes(box.run(script, "--auto", "--hide", "conf/key"))


def test_a_calls_own_index_is_not_written_back_under_it(box, git):
    """That would take index.lock, for which git does not wait."""
    box.host(HISTORY)
    script = """for step in 'stash -q' 'stash -qu' 'stash pop -q' 'commit -qam two'; do
        [[ $step = *pop* ]] || echo "$step" >>a; git $step; before=$(stat -c %i.%z .git/index); sleep 0.25
        [ "$before" = "$(stat -c %i.%z .git/index)" ] || echo "after $step"; done"""
    assert box.out(f"set -e; {script}", *HIDE) == ""
