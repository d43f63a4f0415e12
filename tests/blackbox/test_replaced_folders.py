"""The user removes or replaces a repository or a hidden folder while a lasting call runs."""
import pytest

from guarded import REPO, Paused, kept, opaque
from harness import in_mount_namespace

LASTING = ("--auto", "--mediate", "--checkpoint")
ACCESS = pytest.mark.parametrize("flags", [LASTING, (*LASTING, "--revoke", "git:write")])
CLONE = "git clone -q . build/dep"
PLANT = """import os
for _ in range(2000):
    for step in (lambda: os.makedirs("build/dep/.git"),
                 lambda: open("build/dep/.git/config", "a").write("#planted")):
        try:
            step()
        except OSError:
            pass
"""


@ACCESS
@pytest.mark.parametrize("change", ["rm -rf build", f"rm -rf build; {CLONE}", f"mv build old; {CLONE}"])
def test_a_rebuild_with_a_cloned_dependency_ends_no_call(box, flags, change):
    box.host(f"{REPO}; {CLONE}")
    with Paused(box, "", "sleep 0.3; echo survived >mine", *flags) as call:
        box.host(change)
        status, _, errors = call.resume()
    assert status == 0, errors
    assert box.host("cat mine; test ! -e build || git -C build/dep status -s") == "survived\n"


@ACCESS
@pytest.mark.parametrize("change", ["rm -rf build", f"rm -rf build; {CLONE}"])
def test_the_call_cannot_write_where_the_repository_was(box, flags, change):
    box.host(f"{REPO}; {CLONE}")
    (box.ws / "plant.py").write_text(PLANT)
    with Paused(box, "", "python3 plant.py", *flags) as call:
        box.host(change)
        assert call.resume()[0] == 0
    assert box.host("grep -rs planted build || true") == ""
    assert (box.ws / "build/dep/.git").exists() == (CLONE in change)


@pytest.mark.parametrize("work", ["git commit -q --allow-empty -m late", "git tag late", "git branch -D both"])
def test_the_calls_work_does_not_land_in_the_repository_that_took_its_place(box, work):
    box.host(f"{REPO}; {CLONE}; git -C build/dep branch both")
    with Paused(box, "cd build/dep", work, *LASTING, "--grant", "git:write") as call:
        before = box.host(f"mv build old; {CLONE}; cd build/dep; git branch both; git for-each-ref")
        status, _, errors = call.resume()
    assert box.host("git -C build/dep for-each-ref") == before
    # Without namespaces no private git folder moves along, so git works in the real one.
    assert "did not land" in errors if status else box.host("git -C old/dep for-each-ref") != before


def test_a_commit_that_can_no_longer_land_is_kept(box):
    box.host(f"{REPO}; {CLONE}")
    with Paused(box, "cd build/dep; touch .git/index.lock; git branch unlanded", "", *LASTING) as call:
        head = box.host("git rev-parse HEAD; mv build old").strip()
        status, _, errors = call.resume()
    assert status == 125 and "did not land" in errors and kept(box, head)


def test_a_switch_that_brings_a_hidden_folder_back_ends_no_call(box):
    box.host(f"{REPO}; git branch without; mkdir keys; echo fake-key >keys/a; git add keys; git commit -qm keys")
    after = "until test -d keys -a ! -e keys/a; do sleep .01; done; ! echo planted >keys/b"
    with Paused(box, "", after, *LASTING, "--hide", "keys") as call:
        box.host("git switch -q without; git switch -q -")
        status, _, errors = call.resume()
    assert status == 0, errors
    assert box.host("ls keys") == "a\n"


def test_a_repository_of_the_calls_cannot_be_moved_to_where_one_was(box):
    box.host(f"{REPO}; git clone -q . node_modules/dep")
    move = """python3 -c 'import os; os.rename("pkg/node_modules", "node_modules")'"""
    with Paused(box, "git init -q pkg/node_modules/dep", move, *LASTING) as call:
        box.host("rm -rf node_modules")
        assert "cross-device" in call.resume()[2]
    assert not (box.ws / "node_modules").exists()


def test_a_repository_that_overlayfs_copies_up_is_the_same_one(box):
    box.host(f"{REPO}; cd ..; cp -a ws lower; mkdir upper work")
    mount = f"cd {box.top}; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr x ws; cd ws"
    script = "for n in 1 2; do echo $n >>a; git commit -qam $n; sleep 1; touch new$n; sleep 0.1; done"
    done = box.stile("run", "--auto", "--mediate", "-c", script, wrapper=in_mount_namespace(mount))
    assert done.returncode == 0 and "replaced" not in done.stderr, done.stderr
    assert len(box.host("cat ../upper/.git/logs/refs/heads/*").splitlines()) == 3


def test_a_new_folder_on_overlayfs_is_not_taken_for_a_copy(box):
    box.host("cd ..; mkdir lower upper work")
    setup = f"""cd {box.top}; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr x ws; cd ws
        mkdir cfg
        (timeout 60 sh -c 'until test -e up; do sleep 0.02; done'; kill -STOP $$
         timeout 60 sh -c "while grep -h ^State /proc/$$/task/*/status | grep -qv stopped; do sleep 0.02; done"
         rmdir cfg; sleep 0.2; mkdir cfg; kill -CONT $$) >/dev/null 2>&1 &"""
    script = opaque("touch up; sleep 30; echo planted >cfg/b")
    done = box.stile("run", "--auto", "--protect", "cfg", "-c", script, wrapper=in_mount_namespace(setup))
    assert done.returncode == 125 and "cfg was replaced" in done.stderr and not (box.top / "upper/cfg/b").exists()
