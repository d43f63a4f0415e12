"""--mount-at shows the workspace as a folder at a fixed path, with every protection."""
import pytest

from guarded import GRANT, REPO, WAYS, Paused, denied, held, notes, opaque
from mcp_client import Mcp

AT = ("--mount-at", "/workspace")


@WAYS
def test_programs_meet_a_folder(box, flags):
    box.host("mkdir d; echo one >d/a")
    script = """find /workspace -type f; tar cf - /workspace 2>/dev/null | tar tf - | wc -l; stat -c %F /workspace
        cp -r /workspace /tmp/copy; rm /tmp/copy/d/a; readlink /workspace || pwd
        python3 -c 'import os; os.rename("d/a", "/workspace/b"); os.link("/workspace/b", "c")'"""
    assert box.out(script, "--auto", *AT, *flags) == "/workspace/d/a\n3\ndirectory\n/workspace\n"
    assert box.host("cat b c; ls d") == "one\none\n"
    script = "git init -q; cd d; pwd -P; ln -sr ../b /workspace/d/l; git add $PWD/l; git ls-files"
    assert box.out(script, *GRANT, *AT, *flags) == "/workspace/d\nl\n" and box.host("readlink d/l") == "../b\n"


def test_flags_take_a_path_there(box):
    box.host("mkdir d; echo old | tee secret d/a")
    denied(box, ["grep old secret", "echo >d/a", "touch new"], *AT, "--hide", "/workspace/secret",
           "--protect", "/workspace/d/a", "--writable", "/workspace/d")


def test_hiding_a_link_hides_what_it_leads_to_there(box):
    box.host("echo fake >secret; ln -s /workspace/secret link")
    assert box.out("cat secret link", *AT, "--hide", "link") == ""


def test_tools_take_either_path_and_follow_links_to_it(box):
    box.host("mkdir sub; echo old >.envrc; ln -s /workspace/sub link; ln -s /workspace/.envrc risky")
    with Mcp(box, "--auto", *AT) as mcp:
        assert mcp.call("write_file", path="/workspace/link/g", content="1")["changed"] == ["sub/g"]
        mcp.call("write_file", path="risky", content="new")
        mcp.out("cd /workspace/sub")
        assert mcp.out(f"pwd; cat {box.ws}/sub/g") == "/workspace/sub\n1"
    assert (box.ws / ".envrc").read_text() == "old\n"


def test_covers_hold_there(box):
    box.host(f"{REPO}; mkdir .vscode; echo old | tee .envrc .vscode/tasks.json secret")
    denied(box, ["echo new >/workspace/.envrc", "mv /workspace/.vscode /workspace/x", "grep old /workspace/secret",
                 "touch /workspace/.git/hooks/pre-commit", "echo >>/workspace/.git/config"], *AT, "--hide", "secret")
    assert box.run("touch /workspace/new", *AT)["status"] == "denied"
    assert box.run(opaque("touch /workspace/new"), "--auto", "--revoke", "workspace:write", *AT)["exit_code"] == 1


def test_the_mediator_holds_a_write_there_and_lists_the_others(box):
    box.host("mkdir d; echo old >.envrc; ln -s /workspace/d link")
    script = "echo new >/workspace/.envrc; cat /workspace/.envrc; cd link; echo new >../link/.envrc; touch a"
    result = box.run(opaque(script), "--auto", "--mediate", "--checkpoint", *AT)
    assert (result["stdout"], result["changed"]) == ("new\n", ["d/a"]) and "held" in notes(result)
    assert sorted(held(box)) == [".envrc", "d/.envrc"] and box.host("cat .envrc; ls -A d") == "old\na\n"


def test_a_file_that_the_host_replaces_is_covered_there_too(box):
    box.host("echo old >secret")
    after = f"for n in $(seq 1000); do [ -s {box.ws}/secret ] && sleep .01; done; cat /workspace/secret >seen"
    with Paused(box, ":", after, "--auto", "--hide", "secret", *AT) as call:
        box.host("echo new >next; mv next secret")
        call.resume()
    assert (box.ws / "seen").read_text() == ""


@WAYS
@pytest.mark.parametrize("is_new", [False, True])
def test_what_git_made_there_works_on_the_host(box, flags, is_new):
    box.host("" if is_new else REPO)
    script = "git worktree add -q w; git -C w commit -q --allow-empty -m second; git clone -q --shared . c"
    box.out(f"{REPO}; {script}" if is_new else script, *GRANT, *AT, *flags)
    assert box.host("git -C w log --format=%s; git -C c log --format=%s") == "second\nfirst\nfirst\n"
    assert str(box.ws / "w") in box.host("git worktree list")
    box.out("git -C w commit -q --allow-empty -m third", *GRANT, *AT, *flags)
    assert box.host("git log -1 --format=%s w --") == "third\n"


def test_a_path_there_is_judged_as_the_workspaces(box):
    box.host("echo old >.envrc")
    assert "held" in notes(box.run("echo new >/workspace/.envrc", "--auto", *AT))
    # The host has a /mnt too, which this does not read.
    assert box.out("ls -A /mnt/", "--ask", "--mount-at", "/mnt") == ".envrc\n"


def test_a_place_that_cannot_work_is_refused(box):
    box.host(f"{REPO}; mkdir sub")
    for path in "/", "/usr/share", "/tmp/x", "/proc", box.home, box.top, box.ws / "sub":
        assert "overlaps" in box.stile("run", "--mount-at", path, "true").stderr
    assert "Leave out --repo" in box.stile("run", "-C", "sub", "--repo", *AT, "true").stderr
    box.host("echo gitdir: ../.git >sub/.git")
    assert "relative path" in box.stile("run", "-C", "sub", *AT, "true").stderr


def test_a_worktree_that_the_user_made_in_a_container_is_left_alone(box):
    box.host(f"{REPO}; mkdir u; echo gitdir: /workspace/.git/worktrees/z >u/.git")
    box.run(opaque("mkdir -p .git/worktrees/z; echo /workspace/u/.git >.git/worktrees/z/gitdir"), *GRANT, *AT)
    assert box.host("cat u/.git") == "gitdir: /workspace/.git/worktrees/z\n"
