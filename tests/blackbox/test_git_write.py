"""git:write: ordinary git works, and nothing that a call writes makes the host's git run code."""
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from guarded import GRANT, HOLD, RELEASE, REPO, WRITE, Paused, denied, kept, notes, opaque
from harness import IS_ROOT, need

HISTORY = "git branch side; echo b >b; git add b; git commit -qm second; git tag -am old old;" \
          "git checkout -q side; echo c >c; git add c; git commit -qm third; git checkout -q main"
DATES = {"GIT_AUTHOR_DATE": "2020-01-01T00:00:00Z", "GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z", "GIT_EDITOR": "true"}
STATE = """git fsck --no-dangling 2>&1; git show-ref -d --head; git status; git ls-files -s; git stash list; git reflog
    git config --local -l | grep -E '^(branch|remote)' | sort
    find "$(git rev-parse --git-common-dir)" -name '*.lock'"""
CLASH = "git checkout -q side; echo x >b; git add b; git commit -qm clash"
EVERYDAY = [
    "echo two >>a; git commit -qam more; git commit -q --amend -m amended",
    "echo new >new; git add new; git rm -q b; git mv a z",
    "echo two >>a; git stash -q; echo three >>a; git stash -q; git stash drop -q",
    "git checkout -q -b topic side; git merge -q --no-edit main; git branch -qD side",
    "git checkout -q side; git rebase -q main; git checkout -q --detach",
    "git tag light; git tag -am note heavy; git tag -d old; git notes add -m text",
    "git branch -m main trunk; git branch -m side side/nested",
    "git remote add origin https://example.invalid/r.git; git update-ref refs/remotes/origin/main HEAD;"
    "git branch -qu origin/main; git remote rename origin up; git remote add b git@example.invalid:r.git",
    "git commit -q --allow-empty -m more; git gc -q --prune=now; git branch -qD side",
    "git pack-refs --all; git reset -q --hard HEAD~",
    "git update-index --index-version 4; mkdir d; touch d/one d/two; git add d",
]


def workspace(box, layout, name):
    """Makes a work tree of the given kind in a folder of its own."""
    top = box.top / name
    box.host(f"mkdir -p {top}/main; cd {top}/main; {REPO}; {HISTORY}", env=DATES)
    if layout == "linked":
        box.host("git checkout -q --detach; git worktree add -q ../tree main", cwd=top / "main", env=DATES)
        return top / "tree"
    if layout == "submodule":
        box.host("git init -q super; cd super; git -c protocol.file.allow=always submodule add -q ../main tree;"
                 "cd tree; git branch -q side origin/side; git remote remove origin", cwd=top, env=DATES)
        return top / "super/tree"
    return top / "main"


def assert_like_plain_git(box, layout, *scripts):
    confined, plain = workspace(box, layout, "confined"), workspace(box, layout, "plain")
    passed = [flag for name, value in DATES.items() for flag in ("--env", f"{name}={value}")]
    for script in scripts:
        result = box.run("set -e; " + script, *GRANT, *passed, cwd=confined)
        assert (result["status"], result["exit_code"], result["notes"]) == ("ok", 0, []), result
        box.host(script, cwd=plain, env=DATES)
        states = [box.host(STATE, cwd=tree).replace(str(box.top / name), "")
                  for tree, name in ((confined, "confined"), (plain, "plain"))]
        assert states[0] == states[1]


@pytest.mark.parametrize("script", EVERYDAY)
def test_everyday_git_ends_as_it_does_outside(box, script):
    assert_like_plain_git(box, "plain", script)


@pytest.mark.parametrize("layout", ["linked", "submodule"])
def test_everyday_git_with_the_git_folder_elsewhere(box, layout):
    assert_like_plain_git(box, layout, *(EVERYDAY[number] for number in (0, 2, 5, 7, 9, 4, 6)),
                          "git gc -q --prune=now; git checkout -q trunk; git merge -q --no-edit side/nested")


@pytest.mark.parametrize("start, finish", [
    ("git merge -q main", "git commit -q"),
    ("git rebase -q -s ort -X patience main", "git rebase --continue"),
    ("git rebase -q --apply main", "git rebase --continue"),
    ("git cherry-pick -x --strategy ort main main", "git cherry-pick --continue"),
    ("git revert -n main~ && git bisect start && git bisect bad && false", "git revert --quit; git bisect reset"),
])
def test_an_interrupted_operation_goes_on_in_the_next_call(box, start, finish):
    assert_like_plain_git(box, "plain", f"{CLASH}; ! ({start})", f"echo both >b; git add b; {finish}")


def test_packing_and_nested_names(box):
    assert_like_plain_git(box, "plain", "git branch a/b; git pack-refs --all", "git branch -m a/b a", "git tag -d old")
    git = box.top / "confined/main/.git"
    assert "refs/heads/main" in (git / "packed-refs").read_text() and os.listdir(git / "refs/heads") == ["a"]


@pytest.mark.parametrize("setup", [
    "git init -q --object-format=sha256",
    "git init -q; git config core.splitIndex true",
    "git init -q; git config index.threads 4; git config index.version 4",
])
def test_other_formats(box, setup):
    box.host(setup)
    result = box.run("mkdir d; touch d/file{1..20}; git add d; git commit -qm first", *GRANT)
    assert (result["status"], result["notes"]) == ("ok", [])
    assert box.host("git fsck; git status --porcelain; git ls-files | wc -l") == "20\n"


def test_a_submodule_and_its_parent_in_one_call(box):
    top = workspace(box, "submodule", "top").parent
    result = box.run("cd tree; git commit -q --allow-empty -m inner; cd ..; git add .; git commit -qm outer",
                     *GRANT, cwd=top)
    assert (result["exit_code"], result["notes"]) == (0, [])
    assert box.host("git status --porcelain; git -C tree log -1 --format=%s", cwd=top) == "inner\n"


def test_a_worktree_can_be_added_and_used(box):
    box.host(REPO)
    assert box.run("git worktree add -q work", *GRANT)["notes"] == []
    box.out("cd work; git commit -q --allow-empty -m there", *GRANT)
    denied(box, ["echo x >work/.git"])
    assert box.host("git -C work log -1 --format=%s; git -C work status --porcelain") == "there\n"


def test_other_work_trees_are_left_alone(box):
    tree = workspace(box, "linked", "top")
    main = tree.parent / "main"
    before = box.host("git rev-parse HEAD; git ls-files -s", cwd=main)
    box.run(f"echo 'ref: refs/heads/side' >{main}/.git/HEAD; rm {main}/.git/index", *GRANT, cwd=tree)
    box.out("git worktree prune; git gc -q", *GRANT, cwd=main)
    assert box.host("git rev-parse HEAD; git ls-files -s", cwd=main) == before
    assert box.host("git status --porcelain -b", cwd=tree) == "## main\n"


def test_hooks_run_inside_but_cannot_be_changed(box):
    box.host(REPO + r"; printf '#!/bin/sh\ntouch ran\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
    denied(box, ["echo x >.git/hooks/pre-commit", "touch .git/hooks/new", "mv .git/hooks .git/other", "mv .git other",
                 "mkdir .git/modules/new", "rm -r .git/stile-base/objects/??"], mode=GRANT)
    box.out("git commit -q --allow-empty -m second", *GRANT)
    assert (box.ws / "ran").exists()


def tripwire(box):
    """Shell variables: RUN is a program that leaves a mark outside the workspace, which only the host can do."""
    program = box.top / "tripwire"
    program.write_text(f"#!/bin/sh\ntouch {box.top}/tripped\nexit 1\n")
    program.chmod(0o755)
    return f"RUN={shlex.quote(str(program))}\n"


EVIL = "git init -q evil; git -C evil commit -q --allow-empty -m x; git -C evil config core.fsmonitor $RUN;"
BARE = "git init -q --bare evil; ln -s $RUN evil/hooks/pre-receive;"
TRAPS = [
    ("git config core.fsmonitor $RUN", "git status"),
    ("git config alias.st '!'$RUN", "git st"),
    ("git config -f extra core.fsmonitor $RUN; git config include.path ../extra", "git status"),
    ("mkdir h; ln -s $RUN h/pre-commit; git config core.hooksPath h", "git commit --allow-empty -m x"),
    ("cp -r .git copy; git config -f copy/config core.fsmonitor $RUN; echo ../copy >.git/commondir", "git status"),
    ("git remote add o ../r; git config remote.o.uploadpack $RUN", "git fetch o"),
    ("git remote add o ext::$RUN", "git -c protocol.ext.allow=always fetch o"),
    (BARE + "git remote add o evil", "git push o main"),
    (BARE + "git remote add o file://$PWD/evil", "git push o main"),
    (BARE + "git remote add o /proc/self/cwd/evil", "git push o main"),
    (BARE + "git config branch.main.remote evil; git config branch.main.merge refs/heads/main", "git push"),
    ("git commit -q --allow-empty -m b; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi -x $RUN HEAD~",
     "git rebase --continue"),
    (EVIL + "git add evil", "git status"),
    (EVIL + "mv evil/.git store; echo 'gitdir: ../store' >evil/.git; git add evil", "git status"),
    (EVIL + "git add evil; git config -f .gitmodules submodule.e.path evil", "git status"),
    ("cp -r .git/{HEAD,config,objects,refs} .; git config -f config core.worktree $PWD;"
     "git config -f config core.fsmonitor $RUN; echo broken >.git/HEAD", "git status"),
]


@pytest.mark.parametrize("plant, use", TRAPS)
@pytest.mark.parametrize("fresh", [False, True], ids=["existing", "made-by-the-call"])
def test_the_hosts_git_runs_nothing_that_a_call_wrote(box, plant, use, fresh):
    plant = tripwire(box) + plant
    if not fresh:
        box.host(REPO)
    result = box.run(f"{REPO if fresh else ''}\n{plant}", *GRANT)
    box.host(f"{use} || true")
    assert not (box.top / "tripped").exists()
    assert not (box.ws / ".git/commondir").exists(), "a later call could fill the folder that it names"
    assert result["notes"] or result["reason"], "what was dropped is reported"
    box.host(f"mkdir ../control; cd ../control; {REPO}\n{plant}\n{use} || true")
    assert (box.top / "tripped").exists(), "the same steps do trip the wire without stile"


def test_a_gitlink_stays_protected_in_later_calls(box):
    box.host(REPO)
    box.out("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),evil", *GRANT)
    box.out(opaque(tripwire(box) + EVIL), *WRITE)
    box.host("git status")
    assert not (box.top / "tripped").exists()


def test_a_repository_planted_earlier_cannot_be_linked_as_it_is(box):
    box.host(REPO)
    box.out(opaque(tripwire(box) + EVIL + "git config -f .gitmodules submodule.e.path evil"), *WRITE)
    box.out("git add evil", *GRANT)
    assert "evil" in box.host("git status") and not (box.top / "tripped").exists()


def test_a_cache_of_an_adopted_submodule_cannot_serve_as_a_git_folder(box):
    source = workspace(box, "submodule", "source").parent
    box.host("git commit -qm super", cwd=source)
    cache = ".git/modules/tree/rr-cache/x"
    box.out(f"""{tripwire(box)} git -c protocol.file.allow=always clone -q --recursive {source} .
        {EVIL} git -C evil rev-parse HEAD >commit; mkdir -p {cache}; mv evil/.git/* {cache}; rm -r evil/.git""",
            *GRANT, "--read", source.parent)
    box.out(f"echo 'gitdir: ../{cache}' >evil/.git; git update-index --add --cacheinfo 160000,$(cat commit),evil",
            *GRANT)
    box.host("git status || true")
    assert not (box.top / "tripped").exists()


@pytest.mark.parametrize("setup, script", [
    ("git worktree add -q work", "git worktree move work other"),
    ("git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib", "git mv lib other"),
])
def test_what_git_write_cannot_do_gets_a_note(box, setup, script):
    box.host(f"{REPO}; {setup}")
    before = box.host(STATE)
    result = box.run(script, *GRANT, "--checkpoint")
    assert result["exit_code"] != 0 and "outside stile" in notes(result) and box.host(STATE) == before


def test_a_first_lfs_commit_needs_no_note(box):
    need(shutil.which("git-lfs"), "git-lfs")
    box.host(REPO + "; git lfs install")
    result = box.run("git lfs track '*.bin'; seq 999 >x.bin; git add .; git commit -qm large", *GRANT)
    assert (result["exit_code"], result["notes"]) == (0, [])
    assert box.host("rm x.bin; git checkout -q x.bin; git lfs ls-files -n; tail -1 x.bin") == "x.bin\n999\n"


def test_harmless_settings_land_and_the_rest_is_named(box):
    box.host(REPO + "; echo '# my comment' >>.git/config; chmod 600 .git/config")
    result = box.run("git remote add o https://example.invalid/r; git config core.pager odd", *GRANT)
    assert "core.pager" in notes(result) and kept(box, "pager = odd")
    assert "git config --global" in notes(result)
    box.out("git config --global core.pager odd", *GRANT)
    assert box.out("git config core.pager", *GRANT) == "odd\n" and box.host("git config core.pager || true") == ""
    config = box.ws / ".git/config"
    assert "# my comment" in config.read_text() and "pager" not in config.read_text()
    assert config.stat().st_mode & 0o777 == 0o600
    assert "remote.o.url" in notes(box.run("git remote set-url o https://other.invalid/r", *GRANT))
    box.out("git remote remove o", *GRANT)
    assert "remote" not in config.read_text()


def test_links_modes_and_alternates_do_not_land(box):
    box.host(REPO + "; echo canary >../outside")
    result = box.run(f"""cd .git; echo {box.top} >>objects/info/alternates; ln -s {box.top} objects/zz
        ln -sf {box.top}/outside logs/HEAD; ln -s {box.top} refs/heads/out; mkfifo ORIG_HEAD; echo junk >refs/tags/bad
        chmod 0 objects refs .""", *GRANT)
    assert result["status"] == "ok" and "refs/heads/out" in notes(result)
    assert box.host("find .git ! -type f ! -type d -o -name alternates -o -name bad; git fsck") == ""
    box.host("git commit -q --allow-empty -m second")
    assert (box.top / "outside").read_text() == "canary\n"


@pytest.mark.parametrize("script", [
    "rm -rf .git",
    HOLD + "; git branch x; echo junk >.git/index",
    HOLD + "; git branch x; touch xgit; git add xgit; sed -i s/xgit/.git/ .git/index; rm xgit",
])
def test_a_wrecked_git_folder_does_not_land(box, script):
    box.host(REPO)
    before = box.host(STATE)
    result = box.run(script, *GRANT)
    assert result["status"] == "failed" and "did not land" in result["reason"]
    assert box.host(STATE) == before


def test_a_clone_stays_without_its_hooks(box):
    source = workspace(box, "submodule", "source").parent
    box.host("git commit -qm super", cwd=source)
    result = box.run(f"""git -c protocol.file.allow=always clone -q --recursive {source} .
        echo planted | tee .git/hooks/pre-commit .git/modules/tree/hooks/pre-commit; ln .git/config alias""",
                     *GRANT, "--read", source.parent)
    assert result["exit_code"] == 0 and len(kept(box, "planted")) == 2
    box.out("echo '[core] pager = odd' >>alias; rm alias", *WRITE)
    assert box.host("git status -sb; git -C tree log -1 --format=%s; git config core.pager || true") == \
        "## main...origin/main\nsecond\n"


def test_an_unmediated_checkout_that_met_a_protected_file_gets_a_note(box):
    box.host(REPO + "; git branch old; echo new >.envrc; git add .envrc; git commit -qm rc")
    assert ".envrc" in notes(box.run(opaque("git checkout -q old"), *GRANT))
    assert box.run("git add .envrc", *GRANT)["notes"] == []


def test_staging_a_hidden_file_gets_a_note_whose_remedy_works(box):
    box.host(REPO + "; echo sample >env")
    flags = (*GRANT, "--hide", "env")
    assert "hidden file as empty or deleted" in notes(box.run("git add -A", *flags))
    box.host("git reset -q; echo env >.gitignore; git add .gitignore; git commit -qm ignore")
    result = box.run("set -e; echo two >>a; git stash -q; git stash pop -q; git add -A; git commit -qm two", *flags)
    assert (result["exit_code"], result["notes"]) == (0, [])
    assert box.host("git show --name-only --format=; cat env") == "a\nsample\n"


def test_work_on_the_host_meanwhile_is_merged(box):
    box.host(REPO)
    inside = f"{HOLD}; echo two >>a; git commit -qam inside; git remote add in https://in.invalid"
    with Paused(box, inside, RELEASE, *GRANT) as call:
        box.host("touch -d 2001-01-01 a; git stash create; git status; git tag outside; git config a.b c; git gc -q")
        assert call.resume() == (0, "", "")
    assert box.host("git log --format=%s; git tag; git config a.b; git remote; git status -s").split() == \
        ["inside", "first", "outside", "c", "in"]


def test_a_commit_survives_a_killed_stile(box):
    box.host(REPO)
    with Paused(box, "git commit -q --allow-empty -m second; git config core.pager odd", "", *GRANT) as call:
        call.kill()
    assert box.out("git log -1 --format=%s; git config core.pager || true") == "second\n"


def test_locks_of_a_stile_killed_while_landing_are_released(box):
    box.host(REPO + "; touch .git/refs/heads/main.lock")
    with Paused(box, "echo two >>a; git commit -qam second", "", *GRANT) as call:
        call.process.stdin.write("\n")
        call.process.stdin.flush()
        while not (box.ws / ".git/index.lock").exists():
            assert call.process.poll() is None
        call.kill()
    box.host("rm .git/refs/heads/main.lock")
    box.out("true")
    assert box.host("git log -1 --format=%s; git status -s; find .git -name '*.lock'") == "second\n"


def test_forty_parallel_calls_each_land_a_branch(box):
    box.host(REPO)
    # git does not wait for the lock on its settings, unconfined either.
    script = "git branch b{0} main && for try in $(seq 100); do git branch -u main b{0} && break; sleep 0.1; done"
    with ThreadPoolExecutor(40) as pool:
        list(pool.map(lambda n: box.out(script.format(n), *GRANT), range(40)))
    assert box.host("git fsck; git branch | wc -l; git config --get-regexp merge | wc -l").split() == ["41", "40"]


@pytest.mark.parametrize("flags", [("--writable", "src"), ("--protect", ".git"), ("--hide", ".git/description"),
                                   ("--read", ".git/config")])
def test_the_policy_can_keep_git_read_only(box, flags):
    box.host(REPO + "; mkdir src")
    result = box.run("git tag new", *GRANT, *flags)
    assert result["exit_code"] != 0 and "stayed read-only" in notes(result)


def test_a_new_repository_survives_a_call_that_ran_beside_it(box):
    with Paused(box, "", "echo '[core] pager = odd' >>.git/config", *WRITE) as job:
        box.out(REPO, *GRANT)
        job.resume()
    assert box.host("git log --format=%s; git config core.pager || true") == "first\n"


@pytest.mark.skipif(not IS_ROOT, reason="only root can work in another user's workspace")
def test_what_lands_belongs_to_the_workspaces_owner(box):
    box.host(REPO)
    subprocess.run(["chown", "-R", "4321:4321", box.ws], check=True)
    box.out("echo b >b; git add b; git commit -qm second; git branch x/y; git remote add o https://o.invalid", *GRANT)
    assert box.host("find . ! -user 4321 -o ! -group 4321; git -c safe.directory='*' log -1 --format=%s") == "second\n"


@pytest.mark.parametrize("command", ["remote add o ../other", "remote set-url origin ./inner", "remote add o ext::x"])
def test_a_remote_lands_whole_or_the_call_fails(box, command):
    box.host(f"{REPO}; git remote add origin https://example.invalid/r.git")
    before = box.host("cat .git/config")
    result = box.run(f"git {command}; git commit -q --allow-empty -m kept", *GRANT)
    assert result["status"] == "failed" and "must be an http(s), ssh or git URL" in result["reason"]
    assert box.host("cat .git/config") == before and box.host("git log --format=%s") == "first\n"
    assert box.host("git for-each-ref --format='%(subject)' refs/stile/rescued") == "kept\n"


def test_a_remote_of_the_users_can_be_renamed_whatever_its_url(box):
    box.host(f"{REPO}; git remote add origin ../up.git")
    assert box.run("git remote rename origin old", *GRANT)["notes"] == []
    assert box.host("git remote get-url old") == "../up.git\n"
