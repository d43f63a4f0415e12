"""A push uploads its LFS objects, though a call cannot install the hook that does it."""
import shutil

import pytest

from guarded import GRANT, REPO, notes, opaque
from harness import need

COMMIT = "git lfs track '*.bin'; seq 999 >x.bin; git add .; git commit -qm large"
PUSH = """git init -q --bare /tmp/r.git; git push -q file:///tmp/r.git HEAD:refs/heads/main >&2
    find /tmp/r.git -path '*/lfs/objects/*' -type f | wc -l"""


@pytest.fixture(autouse=True)
def repository(box):
    need(shutil.which("git-lfs"), "git-lfs")
    box.host(REPO + "; git lfs install --skip-repo")


@pytest.mark.parametrize("flags", [(), ("--mediate",)])
@pytest.mark.parametrize("setup", ["true", "rm -r .git/hooks"])
def test_the_first_push_uploads(box, setup, flags):
    box.host(setup)
    result = box.run(f"set -e; {COMMIT}; {PUSH}", *GRANT, *flags)
    assert result["exit_code"] == 0 and result["stdout"].split()[-1] == "1", result
    assert not list((box.ws / ".git").glob("hooks/pre-push"))


def test_a_later_script_never_pushes_without_the_objects(box):
    box.out(COMMIT, *GRANT)
    result = box.run(opaque(f"set -e; {PUSH}"), "--auto")
    assert result["stdout"] == "1\n" or (result["exit_code"] and "LFS upload failed" in result["stderr"])


@pytest.mark.parametrize("setup, flags", [("true", GRANT), ("git lfs env", ("--auto",)),
                                          ("git config core.hooksPath ../hooks", GRANT)])
def test_the_first_objects_name_the_command_that_lets_the_host_push_them(box, setup, flags):
    box.host(setup)
    assert "`git lfs install`" in notes(box.run(opaque(f"set -e; {COMMIT}"), *flags))
    assert box.run("seq 99 >y.bin; git add y.bin", *GRANT)["notes"] == []
    assert box.host("git lfs install >&2; " + PUSH.replace("/tmp", str(box.top))) == "1\n"


def test_a_new_repository_and_another_hook_earn_that_note_too(box):
    assert "`git lfs install`" in notes(box.run(f"set -e; git init -q new; cd new; {COMMIT}", *GRANT))
    box.host("rm -rf new; echo true >.git/hooks/pre-push")
    assert "`git lfs install`" in notes(box.run(f"set -e; {COMMIT}", *GRANT))


def test_a_fetch_first_lets_a_later_script_upload(box):
    box.out(COMMIT + "; git remote add origin https://host.invalid/r.git", *GRANT)
    (box.ws / "script").write_text(f"git lfs fetch >&2; {PUSH}")
    assert box.out("sh script", *GRANT) == "1\n"


@pytest.mark.parametrize("by_host", [True, False])
def test_a_later_push_uploads_older_objects(box, by_host):
    box.host(COMMIT) if by_host else box.out(COMMIT, *GRANT)
    result = box.run(f"set -e; seq 5 >y.bin; git add y.bin; git commit -qm more; {PUSH}", *GRANT)
    assert (result["stdout"], result["notes"]) == ("2\n", [])
    assert box.host("git lfs fsck >&2; find .git/lfs/objects ! -type d -printf %y") == "ff"
    assert box.out("find .git/lfs -type l; git tag t", *GRANT) == ""


def test_a_repository_without_lfs_runs_no_hook(box):
    assert box.out(f"{PUSH}; test ! -e .git/hooks/pre-push && test ! -e .git/lfs", *GRANT) == "0\n"


def test_the_users_hooks_run_as_they_are_now(box):
    for hook, word in ("pre-commit", "one"), ("pre-commit", "two"), ("pre-push", "three"):
        box.host(f"printf '#!/bin/sh\\necho {word}\\n' >.git/hooks/{hook}; chmod +x .git/hooks/{hook}")
        assert word in box.run(f"git commit -q --allow-empty -m x; {PUSH}", *GRANT)["stderr"]


def test_what_lfs_remembers_about_a_server_needs_no_note(box):
    script = "git config lfs.https://a.lab.test/r.git/info/lfs.access basic"
    assert box.run(script, *GRANT)["notes"] == [] and "access" not in box.host("cat .git/config")
    assert "--global" not in notes(box.run(script.replace("access basic", "locksverify false"), *GRANT))
