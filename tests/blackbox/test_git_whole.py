"""A git command lands whole, or fails and says why."""
import pytest

from guarded import GRANT, HOLD, RELEASE, REPO, notes, opaque, use_current_git
from harness import beneath, eventually, program
from mcp_client import Mcp

DATES = {"GIT_AUTHOR_DATE": "2020-01-01T00:00:00Z", "GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z", "GIT_EDITOR": "true"}
TREE = "git init -q; mkdir x y .vscode; echo one | tee a x/b y/c .vscode/settings.json >/dev/null; git add .; " \
       "git commit -qm first"
CLASH = "git switch -qc side; echo side >a; git commit -qam side; git switch -q main; " \
        "echo main >a; git commit -qam main"
LOCAL = "git -c protocol.file.allow=always"
STATE = """describe() { git status; git for-each-ref; git ls-files -st
    git config --show-scope -l | grep -E '^(local|work)'; }
    export -f describe; describe | sort; git fsck --no-dangling; git submodule status --recursive
    git submodule -q foreach --recursive 'bash -c describe | sort'; git worktree list --porcelain
    ls .git/worktrees 2>&1 || true
    for tree in trees/*/; do [ ! -d $tree ] || (cd $tree; describe | sort); done
    find . -name .git -prune -o -type f -print | sort | xargs md5sum"""
WORKTREE = "git worktree add -q trees/t -b t"
SUBMODULE = f"{LOCAL} submodule add -q $UP/lib lib; git commit -qm lib"
CASES = {
    "sparse": ("", ["git sparse-checkout set x .vscode", "git sparse-checkout add y"]),
    "sparse-index": ("", ["git sparse-checkout set --sparse-index x .vscode", "echo two >x/b; git commit -qam two"]),
    "sparse-off": ("git sparse-checkout set x .vscode", ["git sparse-checkout disable"]),
    "settings": ("git config pull.ff only", ["git config user.email me@example.invalid; git config --unset pull.ff",
                                             "git commit -q --allow-empty -m mine"]),
    "worktree-added": ("", [WORKTREE, "cd trees/t; echo two >a; git commit -qam two"]),
    "worktree-removed": (WORKTREE, ["git worktree remove trees/t; git branch -qD t"]),
    "worktree-by-name": ("", [WORKTREE, "git worktree remove t"]),
    "worktree-pruned": (f"{WORKTREE}; rm -r trees", ["git worktree prune"]),
    "worktree-relative": ("", [f"{WORKTREE} --relative-paths", "git -C trees/t commit -q --allow-empty -m two"]),
    "submodule-added": ("", [SUBMODULE, "git -C lib commit -q --allow-empty -m two; git commit -qam bump"]),
    "submodule-second": (SUBMODULE, [f"{LOCAL} submodule add -q $UP/inner deps/other"]),
    "submodule-initialised": (f"{SUBMODULE}; git submodule -q deinit lib; rm -r .git/modules",
                              [f"{LOCAL} submodule -q update --init --recursive"]),
    "submodule-updated": (f"{SUBMODULE}; git -C lib checkout -q HEAD~", [f"{LOCAL} submodule -q update"]),
    "submodule-removed": (SUBMODULE, ["git rm -q lib; git commit -qm gone"]),
    "trailer": (CLASH, ["! git rebase --trailer 'A: b' side", "echo both >a; git add a; git rebase --continue"]),
    "rebase-finished": (f"{CLASH}; ! git rebase side", ["echo both >a; git add a; git rebase --continue"]),
    "notes-merge": ("git notes add -m one; git notes --ref other add -m two",
                    ["! git notes merge other", "git notes merge --commit"]),
    "orphan": ("git rm -rq .vscode; git commit -qm plain",
               ["git switch -q --orphan new; echo x >x; git add x", "git commit -qm x"]),
}


@pytest.mark.parametrize("flags, refs", [(("--auto",), "files"), (("--auto", "--checkpoint"), "reftable")])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.heavy
def test_it_ends_as_it_does_unconfined(box, case, flags, refs):
    use_current_git(box)
    setup, scripts = CASES[case]
    upstream, twin = box.top / "up", box.top / "tw"
    env = {**DATES, "UP": str(upstream), "GIT_DEFAULT_REF_FORMAT": refs}
    box.host(f"""mkdir -p {twin} $UP/inner $UP/lib; cd $UP/inner; {REPO}; cd ../lib; {REPO}
        {LOCAL} submodule add -q $UP/inner; git commit -qm inner""", env=env)
    for folder in box.ws, twin:
        box.host(f"{TREE}\n{setup}", cwd=folder, env=env)
    passed = [word for name in env for word in ("--env", name)]
    for script in scripts:
        box.host(script, cwd=twin, env=env)
        result = box.run(f"set -e; {script}", *flags, *passed, "--read", upstream, env=env)
        said = [note for note in result["notes"] if "left out of checkpoints" not in note]
        assert (result["status"], result["exit_code"], said) == ("ok", 0, []), result
        assert box.host(STATE) == box.host(STATE, cwd=twin).replace(str(twin), str(box.ws))


def test_a_new_submodule_comes_without_hooks_or_settings(box):
    box.host(f"{REPO}; git clone -q . ../lib")
    trip = box.top / "tripped"
    result = box.run(f"""{LOCAL} submodule add -q {box.top}/lib; git -C lib config core.fsmonitor 'touch {trip}'
        install /bin/false .git/modules/lib/hooks/pre-commit""", *GRANT, "--read", box.top / "lib")
    assert "core.fsmonitor" in notes(result) and "hooks/pre-commit" in notes(result)
    box.host("git status; git -C lib commit -q --allow-empty -m second")
    assert not trip.exists()


def test_a_submodule_that_is_struck_from_the_list_stays_protected(box):
    box.host(f"{REPO}; git clone -q . ../lib; {LOCAL} submodule add -q ../lib")
    box.out(": >.gitmodules", "--auto")
    assert box.run(opaque("echo 'gitdir: ../planted' >lib/.git"), "--auto")["exit_code"] == 1


@pytest.mark.parametrize("is_mediated", [False, True])
def test_a_worktree_that_was_to_be_removed_keeps_nothing_planted(box, is_mediated):
    box.host(f"{TREE}; {WORKTREE}; echo mine >trees/t/.envrc")
    result = box.run("git worktree remove trees/t; echo planted >trees/t/.vscode/settings.json", *GRANT,
                     wrapper=() if is_mediated else (program("hold_listener"),))
    assert "settings.json" in notes(result) and ("mediator" in result["enforced"]) == is_mediated
    moved_aside = "" if is_mediated else " D .vscode/settings.json\n"
    assert box.host("cd trees/t; cat .envrc; git status -s") == f"mine\n{moved_aside}?? .envrc\n"


@pytest.mark.parametrize("place", ["../beside", "/tmp/scratch"])
def test_a_worktree_outside_the_workspace_fails_and_names_the_flag(box, place):
    box.host(REPO)
    result = box.run(f"git worktree add -q --detach {place} && git -C {place} commit -q --allow-empty -m there", *GRANT)
    assert result["status"] == "failed" or result["exit_code"] != 0
    assert "--add-dir" in notes(result) + (result["reason"] or "")
    assert len(box.host("git worktree list").splitlines()) == 1
    assert result["exit_code"] != 0 or "there" in box.host("git log --all --format=%s")


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_a_mark_that_would_hide_the_users_edits_does_not_land(box, mark):
    box.host(f"{TREE}; git update-index {mark} x/b")
    result = box.run(f"git update-index {mark} a; touch new; git add new", *GRANT)
    assert "marks were dropped" in notes(result)
    assert box.host("echo two | tee a x/b >/dev/null; git status -s") == " M a\nA  new\n"


def test_a_reading_call_fetches_what_a_partial_clone_lacks(box):
    box.host(f"""mkdir ../up; cd ../up; {REPO}; echo two >a; git commit -qam second
        git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD {box.ws}""")
    before = box.host("find .git -type f | sort")
    assert box.out("git show HEAD~:a", "--read", box.top / "up") == "one\n"
    assert box.host("find .git -type f | sort") == before


@pytest.mark.parametrize("relative", [False, True])
def test_borrowed_objects_get_a_note_whose_flag_works(box, relative):
    box.host(f"mkdir ../up; cd ../up; {REPO}; git clone -q --shared . {box.ws}")
    if relative:
        box.host("echo ../../../up/.git/objects >.git/objects/info/alternates")
    objects = box.top / "up/.git/objects"
    assert f"--read {objects}" in notes(box.run("git log"))
    box.out("git commit -q --allow-empty -m second", "--auto", "--read", objects)
    assert box.host("git log --format=%s") == "second\nfirst\n"


def test_a_scratch_clone_works_in_every_kind_of_call(box):
    box.host(REPO)
    show = "git -C /tmp/copy show HEAD:a"
    with Mcp(box, "--auto") as mcp:
        mcp.out("git clone -q . /tmp/copy")
        assert [mcp.out(script) for script in (show, f"touch b; {show}", opaque(show))] == ["one\n"] * 3


def test_a_commit_in_a_new_submodule_is_not_lost_when_another_call_ends_first(box):
    box.host(f"{REPO}; mkdir ../lib; cd ../lib; {REPO}")
    add = f"""git -c protocol.file.allow=always submodule -q add {box.top}/lib sub; touch added
        until [ -e go ]; do sleep .02; done; git -C sub commit -q --allow-empty -m precious"""
    with Mcp(box, *GRANT, "--read", box.top / "lib") as mcp:
        other = mcp.start("terminal", command=opaque("touch up; until [ -e added ]; do sleep .02; done"))
        eventually((box.ws / "up").exists)
        call = mcp.start("terminal", command=opaque(add))
        mcp.result(other)
        (box.ws / "go").touch()
        result = mcp.result(call)
    assert result["status"] == "failed" and "modules/sub" in result["reason"]
    (objects,) = beneath(box.state, "modules/sub/unlanded-objects")
    contents = "git cat-file --batch --batch-all-objects | tr -cd a-z"
    assert "precious" in box.host(contents, env={"GIT_OBJECT_DIRECTORY": str(objects)})


def test_a_new_submodule_does_not_fail_the_calls_beside_it(box):
    box.host(f"{REPO}; mkdir ../lib; cd ../lib; {REPO}")
    with Mcp(box, *GRANT, "--read", box.top / "lib") as mcp:
        other = mcp.start("terminal", command=opaque("touch up; until [ -e go ]; do sleep .02; done; git status -s"))
        eventually((box.ws / "up").exists)
        mcp.out(f"git -c protocol.file.allow=always submodule -q add {box.top}/lib sub")
        (box.ws / "go").touch()
        result = mcp.result(other)
    assert result["status"] == "ok" and "did not land" not in notes(result), result


@pytest.mark.parametrize("flags", [(), ("--checkpoint",), ("--mediate",)], ids=["one-shot", "indexed", "mediated"])
@pytest.mark.parametrize("copy", ["git clone -q . c", "git clone -q --bare . c", "git clone -q --mirror . c",
                                  "cp -a .git c", "mkdir c; tar -c --exclude hooks .git | tar -x -C c"])
def test_a_local_clone_or_a_copy_has_its_own_objects(box, flags, copy):
    box.host(f"{REPO}; git gc -q; git commit -q --allow-empty -m second")
    box.out(f"git commit -q --allow-empty -m third; {copy}", *GRANT, *flags)
    shared = "find . -name alternates -o -type f -links +1"
    assert box.host(f"rm -rf .git; cd c; git fsck 2>&1; git log --format=%s; {shared}") == "third\nsecond\nfirst\n"


def test_the_log_of_a_branch_that_is_moved_back_lands(box):
    box.host(f"{REPO}; git commit -q --allow-empty -m second")
    with Mcp(box, *GRANT) as mcp:
        mcp.out("git tag v")
        mcp.out(f"{HOLD}; git reset -q HEAD~; git reset -q v; {RELEASE}")
    assert box.host("git reflog main | wc -l") == "4\n"


def test_commits_land_beside_a_worktree_that_a_script_could_not_remove(box):
    box.host(f"{REPO}; git worktree add -q w")
    result = box.run(opaque("git worktree remove w; git commit -q --allow-empty -m second"), *GRANT)
    assert result["status"] == "failed" and "git worktree remove --force" in result["reason"]
    box.out("git worktree remove --force w", *GRANT)
    assert box.host("git log --format=%s; ls; git worktree list | wc -l") == "second\nfirst\na\n1\n"


@pytest.mark.parametrize("flags", [("--writable", "s/objects/info"), ("--protect", "s/objects/pack")])
def test_a_copy_gets_no_objects_where_the_call_may_not_write(box, flags):
    box.host(f"{REPO}; git gc -q; mkdir -p s/objects/info s/objects/pack")
    box.out(f"echo /run/stile-real{box.ws}/.git/objects >s/objects/info/alternates", "--auto", "--checkpoint", *flags)
    assert box.host("find s -type f") == "s/objects/info/alternates\n"


def test_a_paused_rebase_keeps_its_strategys_options(box):
    use_current_git(box)
    box.host(f"{REPO}; {CLASH}; git switch -q side")
    result = box.run("GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi -X theirs main", *GRANT)
    assert result["notes"] == [] and box.host("git rebase --continue >/dev/null; cat a") == "side\n"


def test_a_shared_clone_goes_on_borrowing(box):
    box.host(REPO)
    assert box.run("git clone -q --shared . c", *GRANT)["notes"] == []
    assert box.host("cd c; git log --format=%s; git count-objects") == "first\n0 objects, 0 kilobytes\n"


def test_a_copy_gets_no_objects_of_a_hidden_repository(box):
    box.host(f"{REPO}; git clone -q --bare . kept.git; git remote add o kept.git")
    borrow = f"git init -q --bare c; echo /run/stile-real{box.ws}/kept.git/objects >c/objects/info/alternates"
    box.out(borrow, *GRANT, "--checkpoint", "--hide", "kept.git")
    assert box.host("find c/objects -type f ! -name alternates") == ""


@pytest.mark.parametrize("script, noted", [("tar czf /tmp/a .", True), ("tar -cf /tmp/a .git", True),
                                           ("tar -cf /tmp/a a", False), ("tar -cf /tmp/a --exclude=.git .", False)])
def test_an_archive_of_a_private_git_folder_earns_a_note(box, script, noted):
    box.host(REPO)
    assert ("lacks the history" in notes(box.run(f"git tag -f v; {script}", *GRANT))) == noted
    assert box.run(script, "--auto", "--revoke", "git:write")["notes"] == []


def test_a_copy_gets_no_index_whose_pack_is_gone(box):
    """It would vouch for any pack of that name that the call had left there."""
    box.host(f"{REPO}; git rev-parse HEAD | git pack-objects -q .git/objects/pack/pack; rm .git/objects/pack/*.pack")
    box.out("git clone -q . c", *GRANT)
    assert box.host("find c -name '*.idx'; git -C c log --format=%s") == "first\n"


def test_a_call_gets_a_bounded_number_of_copies(box):
    box.host(REPO)
    result = box.run("for n in $(seq 33); do git clone -q --bare . c$n; done", *GRANT)
    assert notes(result).count("borrows its objects") == 1
    assert box.host("for n in $(seq 33); do git -C c$n log --format=%s; done") == "first\n" * 33
