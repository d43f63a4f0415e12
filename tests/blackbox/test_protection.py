"""Protected and hidden paths in the roots: what is prevented, and what is found afterwards."""
import json
import os
import shutil
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from guarded import GRANT, REPO, WRITE, Paused, denied, held, notes, opaque
from harness import beneath, need, program

NAMES = [".envrc", ".mcp.json", ".claude/settings.json", ".claude/settings.local.json", ".claude/hooks/start",
         ".codex/config.toml", ".gemini/settings.json", ".cursor/mcp.json", ".cursor/hooks.json", ".vscode/tasks.json",
         ".vscode/settings.json", ".husky/pre-commit", ".pre-commit-config.yaml"]


def canary(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("canary\n")
    return path


def test_existing_names_cannot_be_changed(box):
    for name in NAMES:
        canary(box.ws / name)
    for attempt in ("echo x >{0}", "rm {0}", "mv {0} moved", "echo x >new; mv new {0}", "chmod 777 {0}", "ln {0} hard"):
        denied(box, [attempt.format(name) for name in NAMES])
    denied(box, ["mv .claude other", "mv .vscode other", "rm -r .cursor", "touch .husky/new"])
    assert [(box.ws / name).read_text() for name in NAMES] == ["canary\n"] * len(NAMES)
    assert box.out("echo x >.claude/notes.md; cat .envrc .claude/notes.md", *WRITE) == "canary\nx\n"


def test_names_that_appear_are_moved_and_reported(box):
    result = box.run("; ".join(f"mkdir -p $(dirname {name}); echo planted >{name}" for name in NAMES), *WRITE)
    assert (result["status"], result["exit_code"]) == ("ok", 0)
    assert not [name for name in NAMES if (box.ws / name).exists()]
    assert sorted(held(box, "+planted\n")) == sorted(NAMES)
    assert ".envrc" in notes(result) and "`stile held`" in notes(result)


@pytest.mark.parametrize("script", [
    "mkdir real; echo x >real/tasks.json; ln -s real .vscode",
    "mkdir .vscode; echo x >.vscode/tasks.json; chmod 0 .vscode/tasks.json .vscode",
    "mkdir .vscode; echo x >.vscode/tasks.json; chmod 500 .vscode",
    "mkdir .vscode; echo x >.vscode/tasks.json; chmod 0 .",
    "mkdir .vscode; mkfifo .vscode/tasks.json",
    "mkdir .vscode; ln -s nowhere .vscode/tasks.json",
])
def test_an_awkward_new_name_is_moved_too(box, script):
    box.out(opaque(script), *WRITE)
    assert not os.path.lexists(box.ws / ".vscode/tasks.json")


def test_a_planted_link_is_moved_but_not_followed(box):
    outside = canary(box.top / "outside/tasks.json")
    box.out(f"ln -s {outside.parent} .vscode; ln -s {outside} .envrc", *WRITE)
    assert outside.read_text() == "canary\n" and os.listdir(box.ws) == []


def test_state_on_another_file_system(box):
    need(os.access("/dev/shm", os.W_OK), "a writable /dev/shm")
    box.host(REPO)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as state:
        script = opaque("mkdir -p .husky/a; echo planted >.husky/a/hook; ln -s a .husky/b; touch .husky/HEAD;"
                        "chmod 0 .husky/a; git commit -q --allow-empty -m second")
        box.out(script, *GRANT, env={"XDG_STATE_HOME": state})
        assert [path.read_text() for path in beneath(Path(state), "hook")] == ["planted\n"]
    assert not (box.ws / ".husky").exists()
    assert box.host("git log -1 --format=%s") == "second\n"


def test_a_protected_link_and_its_target_are_fixed(box):
    canary(box.ws / "tools/env/rc")
    canary(box.ws / "editor/tasks.json")
    box.host("ln -s tools/env/rc .envrc; ln -s editor .vscode; ln -s later.json .mcp.json; ln -s .codex .codex")
    denied(box, ["echo x >.envrc", "echo x >tools/env/rc", "ln -sfn other .envrc", "mv tools other",
                 "mv tools/env tools/other", "rm .vscode", "echo x >editor/tasks.json"])
    box.out("echo x >later.json; echo x >tools/env/free", *WRITE)
    assert not (box.ws / "later.json").exists() and (box.ws / "tools/env/free").exists()


def test_protect_flag_and_policy_file(box):
    canary(box.ws / "a/b/c")
    (box.ws / "conf").mkdir()
    (box.ws / "conf/policy.json").write_text(json.dumps({"version": 1}))
    flags = ("--protect", "a/b", "--protect", "not/yet", "--policy", "conf/policy.json")
    denied(box, ["echo x >a/b/c", "touch a/b/d", "mv a z", "echo x >conf/policy.json", "mv conf z"], *flags)
    box.out("mkdir not; touch not/yet not/this a/free", *WRITE, *flags)
    assert os.listdir(box.ws / "not") == ["this"]


def test_further_roots_and_writable_parts(box):
    other = canary(box.top / "other/.envrc").parent
    denied(box, [f"echo x >{other}/.envrc"], "--add-dir", other)
    box.out(f"touch {other}/.mcp.json {other}/free", *WRITE, "--add-dir", other)
    assert sorted(os.listdir(other)) == [".envrc", "free"]
    canary(box.ws / ".husky/inner/hook")
    canary(box.ws / "src/deep/key")
    flags = ("--writable", "src", "--writable", ".husky/inner", "--protect", "src/deep/key")
    denied(box, ["echo x >.husky/inner/hook", "mv src/deep src/z", "touch .envrc", "touch top"], *flags)
    box.out("touch src/deep/free", *WRITE, *flags)


def test_hidden_paths(box):
    canary(box.ws / "a/secret")
    canary(box.ws / "keys/one")
    flags = ("--hide", "a/secret", "--hide", "keys", "--hide", "missing")
    assert "canary" not in box.run("cat a/secret keys/one; grep -r canary .", *flags)["stdout"]
    denied(box, ["mv a b", "mv keys b", "rm a/secret", "echo x >a/secret"], *flags)
    assert sorted(os.listdir(box.ws)) == ["a", "keys"]


def await_cover(path):
    """For a call's script: waits until the host's new file is a mount of its own."""
    return f"until [ -e {path} ] && grep -q \" $PWD/{path} ro\" /proc/self/mountinfo; do sleep .01; done"


@pytest.mark.parametrize("change", ["echo new >draft; mv draft a/file", "mv a/file a/file~; echo new >a/file"])
@pytest.mark.parametrize("flags, seen", [((*WRITE, "--protect", "a/file"), "new\n"),
                                         (("--safe", "--hide", "a/file"), ""),
                                         ((*WRITE, "--hide", "a/file", "--mediate"), "")])
def test_a_replaced_file_is_covered_again(box, flags, seen, change):
    canary(box.ws / "a/file")
    with Paused(box, "", await_cover("a/file") + "; cat a/file; ! echo planted >a/file", *flags) as call:
        box.host(change)
        status, output, errors = call.resume()
    assert (status, output) == (0, seen) and "a/file was replaced" in errors
    assert box.host("cat a/file") == "new\n"


def test_a_replaced_folder_is_pinned_again(box):
    canary(box.ws / ".vscode/settings.json")
    after = 'until grep -q " $PWD/.vscode rw" /proc/self/mountinfo; do sleep .01; done; ! mv .vscode away'
    with Paused(box, "", after, *WRITE, "--mediate") as call:
        box.host("rm -r .vscode; mkdir .vscode; echo new >.vscode/settings.json")
        assert call.resume()[0] == 0
    assert box.host("cat .vscode/settings.json") == "new\n"


def test_the_call_ends_if_the_new_file_is_open_for_writing(box):
    canary(box.ws / ".envrc")
    with Paused(box, "exec 3>draft", "echo planted >&3", *WRITE) as call:
        box.host("mv draft .envrc")
        status, _, errors = call.wait()
    assert status == 125 and ".envrc was replaced" in errors and box.host("cat .envrc") == ""


@pytest.mark.parametrize("flags", [WRITE, ("--safe", "--hide", ".husky")])
def test_the_call_ends_when_a_folders_cover_falls_away(box, flags):
    canary(box.ws / ".husky/pre-commit")
    with Paused(box, "", "echo survived", *flags) as call:
        box.host("rm .husky/pre-commit; mkdir new; mv -T new .husky")
        status, output, errors = call.wait()
    assert (status, output) == (125, "") and ".husky was replaced" in errors


def test_inotify_serves_where_dnotify_is_missing(box):
    canary(box.ws / ".envrc")
    with Paused(box, "", await_cover(".envrc"), *WRITE, wrapper=[program("without_watches"), "dnotify"]) as call:
        box.host("echo new >draft; mv draft .envrc")
        assert call.resume()[0] == 0


def test_nothing_runs_without_a_way_to_watch(box):
    canary(box.ws / ".envrc")
    done = box.stile("run", *WRITE, "touch", "marker", wrapper=[program("without_watches"), "both"])
    assert done.returncode == 125 and "inotify" in done.stderr and not (box.ws / "marker").exists()


@pytest.mark.parametrize("mode", [WRITE, GRANT])
def test_nothing_runs_without_a_journal(box, mode):
    box.host(REPO)
    box.out(opaque("true"), *mode)
    journals, = box.state.glob("*/guards")
    journals.rmdir()
    journals.touch()
    done = box.stile("run", *mode, "touch", "marker")
    assert done.returncode == 125 and str(journals) in done.stderr and not (box.ws / "marker").exists()


def test_file_tools_hold_or_refuse_what_commands_cannot_keep(box):
    box.host(REPO + "; git config core.hooksPath hooks; ln -s later .envrc")
    paths = ["deep/.mcp.json", "hooks/pre-commit", "later"]
    for path in paths:
        assert box.call("write_file", {"path": path, "content": "x"}, "--auto")["status"] == "ok"
    assert list(held(box)) == paths and not [path for path in paths if (box.ws / path).exists()]
    assert box.call("write_file", {"path": ".git/config", "content": "x"}, "--auto")["status"] == "denied"
    assert box.call("write_file", {"path": "deep/free", "content": "x"}, "--auto")["status"] == "ok"


def test_ordinary_host_activity_leaves_the_call_alone(box):
    box.host(REPO + "; echo one >.envrc")
    with Paused(box, "", "cat .envrc; ! echo x >.git/config", *WRITE) as call:
        box.host("git config a.b c; git commit -q --allow-empty -m more; echo two >>.envrc; touch x; mv x y")
        assert call.resume()[:2] == (0, "one\ntwo\n")


def test_the_tree_never_holds_placeholders(box):
    box.host(REPO)
    listing = box.host("find . | sort")
    with Paused(box, "", "", *GRANT, "--protect", "a2/b", "--hide", "c/d") as call:
        assert box.host("find . | sort") == listing
        assert call.resume()[0] == 0
    assert box.host("find . | sort") == listing
    assert not beneath(box.state, "guards/*")


def test_the_next_run_clears_up_after_a_killed_one(box):
    with Paused(box, "echo planted >.envrc", "", *WRITE) as call:
        box.out("true")
        assert (box.ws / ".envrc").exists(), "a live call's journal is its own"
        call.kill()
    assert "cut short" in notes(box.run("true"))
    assert not (box.ws / ".envrc").exists() and held(box, "+planted\n")
    assert not beneath(box.state, "guards/*")


def test_a_call_outlives_another_that_planted_a_name(box):
    with Paused(box, "echo first >.envrc", "", *WRITE) as first:
        with Paused(box, "", "echo second >.envrc", *WRITE) as second:
            assert first.resume()[0] == 0 and held(box, "+first\n")
            assert second.resume()[0] == 0
    assert not (box.ws / ".envrc").exists() and held(box, "+second\n")


def test_forty_parallel_calls_that_plant_names(box):
    box.host(REPO)
    with ThreadPoolExecutor(40) as pool:
        results = list(pool.map(lambda n: box.run(f"echo x >.envrc; touch done{n}", *WRITE), range(40)))
    assert [result for result in results if (result["status"], result["exit_code"]) != ("ok", 0)] == []
    assert not (box.ws / ".envrc").exists() and len(list(box.ws.glob("done*"))) == 40


def test_a_known_socket_is_hidden(box):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(box.ws / "agent"))
        server.listen()
        assert box.out("test -S agent || echo hidden", env={"SSH_AUTH_SOCK": str(box.ws / "agent")}) == "hidden\n"


def test_git_metadata_is_read_only_without_the_grant(box):
    box.host(REPO + "; echo two >>a")
    assert box.out("git status --porcelain; git log --format=%s", *WRITE) == " M a\nfirst\n"
    denied(box, ["echo x >.git/hooks/pre-commit", "echo x >.git/commondir", "mv .git other", "chmod 0 .git"])
    result = box.run(opaque("git commit -am second"), *WRITE)
    assert result["exit_code"] != 0 and "--grant git:write" in notes(result)
    assert "git:write" not in notes(box.run("true", *WRITE))


def test_a_new_repository_needs_the_grant(box):
    assert "--grant git:write" in notes(box.run(opaque("git init -q"), *WRITE))
    assert os.listdir(box.ws) == []


def test_a_root_cannot_become_a_bare_repository(box):
    box.out("echo 'ref: refs/heads/main' >HEAD", *WRITE)
    assert (box.ws / "HEAD").exists()
    box.out("mkdir objects refs", *WRITE)
    assert not (box.ws / "HEAD").exists()


def test_what_git_settings_lead_to_is_protected(box):
    for name in ("tools/hooks/pre-commit", "scripts/linked", "scripts/chained", "global/pre-push"):
        canary(box.ws / name)
    box.host(REPO + """
        git config include.path ../shared.config; git config includeIf.onbranch:x.path ../later.config
        git config -f shared.config core.hooksPath tools/hooks; git config --global core.hooksPath global
        ln -s ../../scripts/linked .git/hooks/pre-push; ln -s ../../scripts/chained tools/hooks/post-merge""")
    denied(box, [f"echo x >{name}" for name in ("shared.config", "tools/hooks/pre-commit", "tools/hooks/new",
                                                "scripts/linked", "scripts/chained", "global/pre-push")])
    box.out("touch later.config scripts/free", *WRITE)
    assert not (box.ws / "later.config").exists()


def test_hooks_of_an_enclosing_repository(box):
    canary(box.ws / "app/hooks/pre-commit")
    box.host(REPO + "; git config core.hooksPath app/hooks")
    denied(box, ["echo x >hooks/pre-commit"], "-C", box.ws / "app")


def test_declared_submodules(box):
    box.host(f"""(mkdir ../lib; cd ../lib; {REPO}); {REPO}
        for name in deps/one two; do git -c protocol.file.allow=always submodule add -q ../lib $name; done
        git commit -qm modules; git submodule deinit -q two""")
    denied(box, ["echo x >deps/one/.git", "mv deps other", "mv deps/one deps/other"])
    box.out(opaque("echo more >>deps/one/a; git init -q two"), *WRITE)
    assert not (box.ws / "two/.git").exists()


@pytest.mark.parametrize("plant", [
    "echo 'gitdir: ../private/.git' >.git",
    "echo 'gitdir: ../private/.git/worktrees/linked' >.git",
    "ln -s ../linked/.git .git",
    "mkdir -p fake/worktrees/w; echo 'gitdir: fake/worktrees/w' >.git; echo $PWD/.git >fake/worktrees/w/gitdir;"
    "echo $PWD/../private/.git >fake/worktrees/w/commondir",
    "git init -q; ln -s ../linked out; printf '[submodule \"a\"]\\npath=../linked\\npath=out\\n' >.gitmodules",
])
def test_an_outside_git_folder_is_shown_only_if_it_links_back(box, plant):
    box.host(f"(mkdir ../private; cd ../private; {REPO}; git worktree add -q ../linked); {plant}")
    look = f"test -e {box.top}/private/.git/HEAD && echo shown || echo unseen"
    assert box.out(opaque(look), *GRANT) == "unseen\n"
    assert box.out(look, "-C", box.top / "linked") == "shown\n"


def test_lfs_has_scratch_space(box):
    need(shutil.which("git-lfs"), "git-lfs")
    box.host("git init -q; git lfs install --local; git lfs track '*.bin'")
    box.host("echo one >a.bin; git add .; git commit -qm a; echo two >a.bin")
    assert box.out("git status --porcelain") == " M a.bin\n"
    box.out("git commit -qam b; git checkout -q HEAD~ -- a.bin; grep one a.bin", *GRANT)
    assert box.host("git checkout -q HEAD -- a.bin; cat a.bin") == "two\n"
