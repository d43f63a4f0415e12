"""`stile state`, pruning and the budgets."""
import fcntl
import json
import os
import shutil
import time

import pytest

from guarded import opaque
from harness import beneath, eventually, in_mount_namespace
from mcp_client import Mcp

DAY = 86400

# A protected name that goes to the quarantine.
PIPE = opaque("mkfifo .envrc")


def project(box, name="project", script="echo changed >.env; echo kept >~/setting"):
    path = box.top / name
    path.mkdir(parents=True)
    (path / ".env").write_text("TOKEN=canary\n")
    box.out(script, "--auto", "--checkpoint", cwd=path)
    return path


def rows(box, **options):
    done = box.stile("state", "--json", **options)
    assert done.returncode == 0, done.stderr
    return {row["workspace"]: row for row in json.loads(done.stdout)["workspaces"]}


def folder(box, name="project"):
    (found,) = box.state.glob(f"{name}-*")
    return found


def parts(box, name="project"):
    return {path.name for path in folder(box, name).iterdir()}


def prune(box, *words, **options):
    done = box.stile("state", "prune", *words, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def age(top, days):
    for path in [top, *beneath(top)]:
        os.utime(path, (time.time() - days * DAY,) * 2, follow_symlinks=False)


def too_large(text):
    """A script that leaves a protected file which cannot be held, and so goes to the quarantine."""
    return opaque(f"echo {text} >.envrc; truncate -s 5M .envrc")


def overfill(aside):
    for number in range(210):
        (aside / f"old-{number}").mkdir()
        (aside / f"old-{number}/thing").touch()
        age(aside / f"old-{number}", 300 - number)


def test_nothing_is_stored_at_first(box):
    assert rows(box) == {} and prune(box) == "Nothing to remove.\n"
    assert not box.state.exists()


def test_it_lists_each_workspace_with_its_sizes(box):
    kept, gone = project(box, script=f"head -c 1M /dev/urandom >~/big; {PIPE}"), project(box, "odd\x1b[2J")
    shutil.rmtree(gone)
    listed = rows(box)
    assert (listed[str(kept)]["status"], listed[str(gone)]["status"]) == ("exists", "deleted")
    sizes = listed[str(kept)]["parts"]
    assert 1 << 20 <= sizes["home"] < 2 << 20 and sizes["checkpoints"] and sizes["audit"] and sizes["quarantine"]
    assert sum(sizes.values()) == listed[str(kept)]["bytes"]
    text = box.stile("state", cwd=box.home).stdout
    assert f"{kept}  (exists" in text and "\x1b" not in text and "stile state prune" in text


def test_prune_removes_the_copies_of_a_deleted_workspace_and_no_trail(box):
    project(box, "other")
    gone = project(box, script="rm .env; mkdir -p ~/a/b; chmod 0 ~/a/b ~/a ~")
    shutil.rmtree(gone)
    before = parts(box)
    assert "would remove" in prune(box, "--dry-run") and parts(box) == before
    assert "checkpoints" in prune(box)
    assert parts(box) == {"audit", "origin"} and {"history", "home"} <= parts(box, "other")
    assert not list(box.state.glob(".trash/*"))
    assert "rm .env" in box.stile("log", "-C", gone).stdout
    assert box.stile("state", "prune", "--audit").returncode == 125
    prune(box, "--audit", gone)
    assert str(gone) not in rows(box) and not list(box.state.glob("project-*"))


def test_a_named_workspace_loses_its_copies_and_goes_on_working(box):
    path = project(box)
    assert "nothing is stored for nowhere" in box.stile("state", "prune", path, "nowhere").stderr
    assert "history" in parts(box)
    prune(box, ".", cwd=path)
    assert not {"history", "home"} & parts(box)
    assert box.out("ls -A -I .config -I .gitconfig ~; cat .env", "--auto", "--checkpoint", cwd=path) == "changed\n"


def test_a_workspace_in_use_is_left_alone(box):
    path = project(box)
    with Mcp(box, "--auto", "--no-checkpoint", cwd=path):
        shutil.rmtree(path)
        assert rows(box)[str(path)]["in_use"]
        prune(box)
        refused = box.stile("state", "prune", path)
        assert refused.returncode == 125 and "is using" in refused.stderr
        assert {"history", "home"} <= parts(box)
    with open(folder(box) / "history/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        prune(box)
        assert "history" in parts(box)
    prune(box)
    assert "history" not in parts(box)


@pytest.mark.parametrize("mount", ["-t tmpfs none", "--bind ../elsewhere"])
def test_a_disk_that_is_not_mounted_is_not_deleted(box, mount):
    disk = box.top / "disk"
    disk.mkdir()
    (disk / "README").touch()
    (box.top / "elsewhere").mkdir()
    mounted = in_mount_namespace(f"mount {mount} {disk}; mkdir -p {disk}/project")
    box.out("echo x >f", "--auto", "--checkpoint", "-C", disk / "project", wrapper=mounted)
    for wrapper in [], in_mount_namespace(f"mount -t tmpfs another {disk}"):
        assert rows(box, wrapper=wrapper)[str(disk / "project")]["status"] == "unreachable"
        prune(box, wrapper=wrapper)
    assert "history" in parts(box)


@pytest.mark.parametrize("name", ["project", "x" * 60])
def test_a_folder_without_a_note_is_traced_by_its_files(box, name):
    path = project(box, f"deep/er/{name}")
    (folder(box, name[:40]) / "origin").unlink()
    assert rows(box)[str(path)]["status"] == "exists"
    shutil.rmtree(path)
    assert rows(box)[str(path)]["status"] == "unreachable", "its empty parent may be a mount point"
    (path.parent / "neighbour").mkdir()
    prune(box)
    assert parts(box, name[:40]) == {"audit", "origin"} and rows(box)[str(path)]["status"] == "deleted"


def test_an_unknown_workspace_is_not_deleted(box):
    path = box.top / "deep/project"
    path.mkdir(parents=True)
    box.out("echo kept >~/setting", "--auto", cwd=path)
    (folder(box) / "origin").write_text("damaged")
    shutil.rmtree(path)
    age(box.state, 400)
    prune(box)
    assert rows(box)[None]["status"] == "unknown" and "home" in parts(box)
    prune(box, folder(box).name)
    assert "home" not in parts(box)


def test_the_daily_sweep_removes_what_has_expired(box):
    paths = [project(box, name) for name in ("old", "recent", "alive")]
    shutil.rmtree(paths[0])
    shutil.rmtree(paths[1])
    age(folder(box, "old"), 31)
    age(folder(box, "alive"), 400)
    age(folder(box, "recent"), 29)
    age(box.state / ".swept", 2)
    box.out("true")
    eventually(lambda: parts(box, "old") == {"audit", "origin"} and not (box.state / ".trash").exists())
    assert "history" in parts(box, "recent") and "history" in parts(box, "alive")
    assert time.time() - (box.state / ".swept").stat().st_mtime < DAY


def test_a_home_over_budget_loses_only_caches_and_the_user_is_told(box):
    victim = box.top / "victim/registry"
    victim.mkdir(parents=True)
    (victim / "file").write_bytes(os.urandom(4 << 20))
    box.out(f"mkdir ~/.cache; head -c 2M /dev/urandom | tee ~/.cache/a >~/work; ln -s {victim.parent} ~/.cargo",
            "--auto", *box.policy(home_budget="1M"))
    prune(box)
    assert (victim / "file").exists()
    result = box.run("ls -A -I .config -I .gitconfig ~")
    assert result["stdout"].split() == [".cargo", "work"]
    assert "~/.cache." in result["notes"][-1] and "stay until you remove them" in result["notes"][-1]
    assert not box.run("true")["notes"]


def test_the_quarantine_drops_its_oldest_and_says_so(box):
    box.out(PIPE, "--auto")
    aside = folder(box, "ws") / "aside"
    overfill(aside)
    result = box.run(too_large("newest"), "--auto")
    assert "old-10/thing" in " ".join(result["notes"])
    assert len(list(aside.iterdir())) == 201 and (aside / "old-11").exists() and not (aside / "old-0").exists()
    assert "newest\n" in [path.read_text().rstrip("\0") for path in aside.glob("*/.envrc") if path.is_file()]


def test_a_sweep_that_trims_the_quarantine_tells_the_next_call(box):
    box.out(f"{PIPE}; head -c 2M /dev/urandom >~/work", "--auto", *box.policy(home_budget="1M"))
    aside = folder(box, "ws") / "aside"
    overfill(aside)
    for _ in range(2):
        prune(box, "--expired")
    assert not (aside / "old-0").exists()
    told = " ".join(box.run("true")["notes"])
    assert "/thing" in told and "home_budget" in told
    assert not box.run("true")["notes"]


def moved_project(box):
    path = project(box, script=too_large("only-form"))
    path.rename(box.top / "moved")
    return path, next(folder(box).glob("aside/*/.envrc"))


def test_a_moved_workspace_keeps_its_quarantine(box):
    path, original = moved_project(box)
    overfill(folder(box) / "aside")
    prune(box, "--expired")
    assert "may hold the only form of a file" in box.stile("state", "prune").stderr
    assert parts(box) == {"aside", "audit", "origin"} and (folder(box) / "aside/old-0").exists()
    assert original.read_text().startswith("only-form\n") and "stile state prune" not in box.stile("state").stdout
    prune(box, path)
    assert parts(box) == {"audit", "origin"}


def test_an_expired_quarantine_goes_and_the_next_call_anywhere_says_so(box):
    path, original = moved_project(box)
    age(folder(box), 31)
    for _ in range(2):
        prune(box, "--expired")
    assert not original.exists() and ".envrc" in rows(box)[str(path)]["notice"]
    (note,) = box.run("true")["notes"]
    assert "quarantined files" in note and "project" not in note
    assert not box.run("true")["notes"]


def test_the_list_of_repositories_that_calls_made_outlasts_a_prune(box):
    box.out("git init -q made", "--auto", "--grant", "git:write")
    prune(box, box.ws)
    assert parts(box, "ws") == {"audit", "gitlinks.v1", "origin"}
    box.run("echo 'echo planted' >made/.git/hooks/pre-commit", "--auto")
    assert not (box.ws / "made/.git/hooks/pre-commit").exists()


def test_copies_of_git_do_not_push_out_other_files(box):
    box.out(too_large("only-copy"), "--auto")
    aside = folder(box, "ws") / "aside"
    age(aside, 9)
    for number in range(4):
        (aside / f"git-{number}/unlanded-git").mkdir(parents=True)
        (aside / f"git-{number}/unlanded-git/index").write_bytes(os.urandom(3 << 20))
        age(aside / f"git-{number}", 8 - number)
    prune(box)
    assert sorted(path.name for path in aside.glob("git-*")) == ["git-2", "git-3"] and list(aside.glob("*/.envrc"))


def test_the_small_records_are_bounded_too(box):
    box.out(PIPE, "--auto")
    state = folder(box, "ws")
    for number in range(4096):
        (state / f"verdicts.v1/{number}").touch()
    box.out(PIPE, "--auto")
    assert len(list((state / "verdicts.v1").iterdir())) <= 2049
    (state / "gitlinks.v1").write_text("".join(f"{box.ws}/gone/{n:0200}\0" for n in range(2000)) + f"{box.ws}\0")
    for name, days in ("guards/stuck", 31), ("guards/fresh", 1), ("web/page", 1):
        (state / name).parent.mkdir(exist_ok=True)
        (state / name).write_text("x")
        age(state / name, days)
    prune(box)
    assert (state / "gitlinks.v1").read_text() == f"{box.ws}\0"
    assert [path.name for part in ("guards", "web") for path in (state / part).iterdir()] == ["fresh"]
