"""The host's git runs no hook or program that a call wrote, wherever its settings or its index lead."""
import os
import pwd

import pytest

from guarded import GRANT, REPO, WRITE, denied, held, notes, opaque, plant, trips, use_current_git
from mcp_client import Mcp

HOOK = "mkdir -p h; echo '#!/bin/sh' >h/pre-commit; chmod +x h/pre-commit"
COMMIT = "git commit -q --allow-empty -m x"


def assert_out_of_reach(box, path, use):
    box.run(opaque(plant(box, path)), *WRITE)
    assert not trips(box, use)
    result = box.call("write_file", {"path": path, "content": "x"}, "--auto")
    assert result["status"] == "denied" or "are held" in result["text"]
    assert not (box.ws / path).exists() or (box.ws / path).read_text() != "x"
    box.host(plant(box, path))
    assert trips(box, use), "the host's git does run it"


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("settings, use", [
    ("core.hooksPath ':(optional)h'", COMMIT),
    ('core.hooksPath "%(prefix)/$PWD/h"', COMMIT),
    ('core.hooksPath "~/../ws/h"', COMMIT),
    ('core.hooksPath "~root/..$PWD/h"', COMMIT),
    ("hook.lint.event pre-commit; git config hook.lint.command ./h/pre-commit", COMMIT),
    ("hook.lint.event pre-commit; git config hook.lint.command 'true && A=1 exec \"h/pre-commit\" --all'", COMMIT),
    ("hook.a.event pre-commit; git config hook.a.command '\"$(git rev-parse --show-toplevel)\"/h/pre-commit'", COMMIT),
    ("hook.lint.event pre-commit; git config hook.lint.command \"sh -c 'h/pre-commit x'\"", COMMIT),
    ("core.fsmonitor 'h/pre-commit --fast'", "git status"),
    ("core.fsmonitor 'sh h/pre-commit'", "git status"),
    ("filter.f.clean 'h/pre-commit %f'; echo '* filter=f' >.git/info/attributes", "touch a; git add a"),
    ("core.sshCommand h/pre-commit", "git ls-remote host.invalid:r"),
    ("-f ../more core.hooksPath h; git config include.path ~root/..$PWD/../more", COMMIT),
])
def test_what_a_setting_names_is_protected(box, settings, use, exists):
    if "~root" in settings and not os.access(pwd.getpwnam("root").pw_dir, os.X_OK):
        pytest.skip("git cannot pass through root's HOME as this user")
    use_current_git(box)
    box.host(f"{REPO}; {HOOK if exists else ':'}; git config {settings}")
    assert_out_of_reach(box, "h/pre-commit", use)


def test_a_script_that_an_interpreter_is_given_is_protected_and_a_folder_is_not(box):
    box.host(f"{REPO}; mkdir src; touch 'my check'; git config core.fsmonitor \"sh 'my check' src\"")
    denied(box, ["echo x >'my check'"])
    assert box.run("touch src/new", *WRITE)["exit_code"] == 0


@pytest.mark.parametrize("variables", [
    {"GIT_CONFIG_SYSTEM": "{top}/settings"},
    {"GIT_CONFIG_GLOBAL": "../settings"},
    {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "Core.HooksPath", "GIT_CONFIG_VALUE_0": "h"},
])
def test_settings_that_the_environment_names_count(box, variables):
    box.host(f"{REPO}; {HOOK}; cp ~/.gitconfig ../settings; git config -f ../settings core.hooksPath h")
    box.env.update({name: value.format(top=box.top) for name, value in variables.items()})
    assert_out_of_reach(box, "h/pre-commit", COMMIT)


@pytest.mark.parametrize("url", [
    "git remote add o backup.git",
    "git remote add o ./backup/",
    "git remote add o file://$PWD/b%61ckup.git",
    "git remote add o ../elsewhere; git remote set-url --push o $PWD/backup.git",
    "git remote add o short:backup; git config --global url.$PWD/.insteadOf short:",
])
def test_a_bare_remote_in_the_workspace_is_protected(box, url):
    box.host(f"{REPO}; git clone -q --bare . backup.git; {url}")
    denied(box, ["echo x >>backup.git/config", "touch backup.git/objects/x", "mv backup.git other"])
    assert_out_of_reach(box, "backup.git/hooks/pre-receive", f"{COMMIT}; git push -q o main")


def test_a_push_to_a_bare_remote_lands_without_hooks_or_settings(box):
    box.host(f"{REPO}; git clone -q --bare . backup.git; git remote add o backup.git")
    result = box.run(f"{COMMIT}; git push -q o main", *GRANT)
    assert (result["exit_code"], result["notes"]) == (0, [])
    box.run(f"{plant(box, 'h/pre-receive')}; git -C backup.git config core.hooksPath $PWD/h", *GRANT)
    assert box.host("git -C backup.git log --format=%s") == "x\nfirst\n"
    assert not trips(box, f"{COMMIT}; git push -q o main")


@pytest.mark.parametrize("setup, made", [(":", "backup"), (":", "backup.git"), ("mkdir backup", "backup"),
                                         ("git clone -q --bare . backup.git", "backup")])
def test_a_remote_cannot_be_made_where_a_push_would_look(box, setup, made):
    box.host(f"{REPO}; git remote add o backup; {setup}")
    script = f"git init -q --bare {made}; {plant(box, made + '/hooks/pre-receive')}"
    assert box.run(script, *GRANT)["notes"] and not trips(box, f"{COMMIT}; git push -q o main")
    box.host(f"rm -rf {made}; {script}")
    assert trips(box, f"{COMMIT}; git push -q o main")


def test_a_bare_workspace_fetches_and_keeps_its_objects(box):
    box.host(f"mkdir ../up; cd ../up; {REPO}; git clone -q --bare . ../ws; {COMMIT}")
    denied(box, ["rm -r objects/??", "touch hooks/new"])
    result = box.run("git fetch -q origin main:main", *GRANT, "--read", box.top / "up")
    assert (result["exit_code"], result["notes"]) == (0, []) and box.host("git log --format=%s") == "x\nfirst\n"


@pytest.mark.parametrize("format_", ["git init -q", "git init -q --object-format=sha256",
                                     "git init -q; git config core.splitIndex true",
                                     "git init -q; git config index.version 4"])
def test_a_tracked_nested_repository_is_protected(box, format_):
    box.host(f"{format_}; {REPO}")
    box.out("true", *WRITE)
    box.host(f"mkdir -p d/n; (cd d/n; {format_}; {COMMIT}; mkdir in; cd in; {format_}; {COMMIT}; cd ..; git add in)\n"
             "git add d/n; git commit -qm nested; git update-index --refresh")
    for _ in range(2):
        denied(box, ["echo x >>d/n/.git/config", "echo x >>d/n/in/.git/config", "mv d/n d/m"])


def test_the_hooks_of_an_existing_worktree_are_protected(box):
    box.host(f"{REPO}; {HOOK}; touch lefthook.yml; git add .; git commit -qm hook; git config core.hooksPath h\n"
             "git worktree add -q trees/t")
    denied(box, ["echo x >trees/t/lefthook.yml", "echo x >trees/t/.git"])
    assert_out_of_reach(box, "trees/t/h/pre-commit", f"cd trees/t; {COMMIT}")


@pytest.mark.parametrize("flags", [(), ("--checkpoint",)])
def test_a_new_worktree_keeps_only_the_hooks_that_the_user_has(box, flags):
    box.host(f"{REPO}; {HOOK}; touch lefthook.yml; git add .; git commit -qm hook; git config core.hooksPath h")
    assert box.run("git worktree add -q clean", *GRANT, *flags)["notes"] == []
    assert box.host("git -C clean status -s") == ""
    result = box.run(f"git worktree add -q t; {plant(box, 't/h/pre-commit')}; {plant(box, 't/h/post-commit')}\n"
                     "echo planted >t/lefthook.yml", *GRANT, *flags)
    assert "t/h/pre-commit" in notes(result) and len(held(box, "tripped")) == 2
    assert not trips(box, f"cd t; {COMMIT}") and box.host("cat t/lefthook.yml || true") == ""


@pytest.mark.parametrize("hook", [".git/hooks/pre-commit", "h/pre-commit"])
@pytest.mark.parametrize("folder, flags", [(".", GRANT), ("sub", GRANT), ("old/new/sub", WRITE),
                                           ("old/deep/sub", GRANT), ("old/deep/sub", (*GRANT, "--checkpoint"))])
def test_a_new_repository_has_no_hooks(box, hook, folder, flags):
    box.host(f"mkdir -p old/deep; {'git config --global core.hooksPath h' if hook[0] == 'h' else ':'}")
    script = f"git init -q {folder}; {plant(box, f'{folder}/{hook}')}"
    assert box.run(opaque(script), *flags)["notes"] and not trips(box, f"cd {folder}; {COMMIT}")
    assert box.host(f"git -C {folder} log --format=%s") == "x\n"
    box.host(script)
    assert trips(box, f"cd {folder}; {COMMIT}")


def test_the_users_own_nested_repository_keeps_its_hooks(box):
    box.host(f"{REPO}; git init -q n; touch n/.git/hooks/pre-commit; git -C n config core.pager odd; {COMMIT}")
    assert box.run(f"touch n/new; cd n; {COMMIT}", *GRANT)["notes"] == []
    assert box.host("ls n/.git/hooks/pre-commit; git -C n config core.pager") == "n/.git/hooks/pre-commit\nodd\n"


def test_a_session_follows_a_new_setting(box):
    box.host(f"{REPO}; {HOOK}")
    with Mcp(box, "--auto") as mcp:
        mcp.out("touch h/free")
        box.host("git config core.fsmonitor 'h/pre-commit --fast'")
        assert mcp.call("terminal", command=opaque("echo x >>h/pre-commit"))["exit_code"] != 0


@pytest.mark.parametrize("flags", [(), ("--checkpoint",)])
def test_linking_the_users_own_repository_never_alters_it(box, flags):
    box.host(f"{REPO}; git init -q n; cd n; {COMMIT}; git worktree add -q ../../t; touch .git/hooks/pre-push .git/own")
    state = "cd n; find .git -type f | sort; cat .git/config"
    before = box.host(state)
    assert box.run("git add -A", *GRANT, *flags)["status"] == "ok" and box.host(state) == before
    box.host("git reset -q; git -C n config core.fsmonitor odd")
    before = box.host(state)
    result = box.run("git add -A", *GRANT, *flags)
    assert result["status"] == "failed" and "core.fsmonitor" in notes(result)
    assert box.host(state) == before and box.host("git ls-files") == "a\n"


@pytest.mark.parametrize("scripts", [
    ["git init -q --bare old; git -C old config core.bare false; mkdir sub; mv old sub/.git; {plant}"],
    ["git init -q sub; {plant}; chmod 311 sub"],
    ["git init -q vendor/x; ln -s vendor/x sub; {plant}"],
    ["git init -q sub", "{plant}"],
    ["git init -q sub", "{plant}; mv sub/.git/hooks h; git -C sub config core.hooksPath $PWD/h"],
])
def test_a_new_repository_cannot_be_kept_out_of_sight(box, scripts):
    box.host("mkdir old vendor")
    for script in scripts:
        box.out(opaque(script.format(plant=plant(box, "sub/.git/hooks/pre-commit"))), *WRITE)
    assert not trips(box, f"cd sub; {COMMIT}")
    box.out("chmod 755 sub; rm -rf sub vendor", *WRITE)


@pytest.mark.parametrize("by_call", [True, False])
def test_a_relative_remote_does_not_lead_to_a_calls_hooks_from_a_new_worktree(box, by_call):
    remote = "git remote add o ../up"
    box.host(f"{REPO}; {':' if by_call else remote}")
    script = f"git worktree add -q t; git init -q --bare up; {plant(box, 'up/hooks/pre-receive')}"
    assert box.run(f"{remote if by_call else ':'}; {script}", *GRANT)["notes"]
    assert not trips(box, "git -C t push -q o t")


def test_a_clone_of_the_workspace_keeps_its_origin(box):
    box.host(REPO)
    assert box.run("git clone -q . copy", *GRANT)["notes"] == []
    assert box.host("cd copy; git fsck; git pull -q; git log --format=%s") == "first\n"
