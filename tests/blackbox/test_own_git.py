"""The user's global git settings give the same result inside as outside, also when they change during a session."""
import pytest

from guarded import REPO, held, notes, opaque
from mcp_client import Mcp


@pytest.mark.parametrize("setting", ["tag.gpgSign", "tag.forceSignAnnotated"])
@pytest.mark.parametrize("by_variable", [False, True])
def test_a_tag_that_should_be_signed_is_refused_without_a_key(box, setting, by_variable):
    box.host(REPO if by_variable else f"{REPO}; git config --global {setting} true")
    if by_variable:
        box.env.update(GIT_CONFIG_COUNT="1", GIT_CONFIG_KEY_0=setting, GIT_CONFIG_VALUE_0="true")
    result = box.run("git tag -m one v1", "--auto")
    assert result["exit_code"] != 0 and "--sign-commits" in notes(result) and box.host("git tag") == ""


def test_a_global_hook_that_is_a_link_runs_and_brings_nothing_beside_it(box):
    box.host(f"""{REPO}; cd; mkdir -p dotfiles/{{hooks,bin,lib}}; ln -s dotfiles/hooks .githooks
        printf '#!/bin/sh\\necho Checked >>"$1"\\n' >dotfiles/bin/trailer; chmod +x dotfiles/bin/trailer
        echo fake-token >dotfiles/lib/notes; ln -s ../bin/trailer dotfiles/hooks/commit-msg
        ln -s ../lib/notes dotfiles/hooks/pre-push; git config --global core.hooksPath '~/.githooks'""")
    assert box.out("git commit -q --allow-empty -m two; grep -Rs fake-token ~/dotfiles; true", "--auto") == ""
    assert "Checked" in box.host("git log -1 --format=%B")
    assert f"{box.home}/dotfiles/bin/trailer" in box.stile("doctor").stdout.replace("~", str(box.home))


def test_a_new_repository_starts_from_the_users_template(box):
    box.host(f"""{REPO}; cd; mkdir -p t/{{hooks,info}}; echo '*.secret' >t/info/exclude; cp /bin/false check
        ln -s ~/check t/hooks/pre-commit; echo fake-one >t/hooks/.env; git config --global init.templateDir '~/t'
        git config -f t/config github.token fake-two""")
    script = "git init -q $d; cd $d; touch a a.secret; git add .; git ls-files; git commit -qm one || echo refused"
    result = box.run(f"d=in; {script}; grep -rs fake- ~/t", "--auto")
    assert result["stdout"] == box.host(f"d=~/out; {script}") == "a\nrefused\n"
    assert "hooks/pre-commit" in notes(result) and not (box.ws / "in/.git/hooks/pre-commit").is_symlink()


def test_git_init_in_a_repository_holds_the_templates_hooks(box):
    box.host(f"{REPO}; mkdir -p ~/t/hooks; cp /bin/true ~/t/hooks/pre-commit; git config --global init.templateDir ~/t")
    box.out("git init", "--auto")
    assert list(held(box)) == [".git/hooks/pre-commit"]


def test_a_mailmap_applies(box):
    box.host(f"{REPO}; echo 'Other <dev@example.invalid>' >~/map; git config --global mailmap.file '~/map'")
    assert box.out("git log -1 --format=%aN") == "Other\n"


def test_the_drivers_that_global_attributes_name_apply(box):
    box.host(f"""{REPO}; git config --global merge.ours.driver true
        mkdir -p ~/.config/git; echo '*.lock merge=ours' >~/.config/git/attributes
        seq 20 >a.lock; git add .; git commit -qm lock; git switch -qc other; echo theirs >>a.lock; git commit -qam end
        git switch -q -; sed -i 1iours a.lock; git commit -qam start""")
    box.out("git merge -q --no-edit other", "--auto")
    assert "theirs" not in (box.ws / "a.lock").read_text()


def test_plain_aliases_work_and_others_are_left_out(box):
    box.host(f"""{REPO}; git config --global alias.last 'log -1 --format=%s'
        git config --global alias.a '!echo fake-one'; git config --global alias.b '-c x.y=fake-two log'
        git config --global alias.c 'fetch https://a.test/fake-three'""")
    assert box.out("git last; git config -l | grep fake-; true", "--auto") == "first\n"


def test_a_session_follows_the_settings(box):
    box.host(f"{REPO}; echo 1 >a.secret; git config --global include.path later")
    with Mcp(box, "--auto") as mcp:
        def say(script):
            return mcp.call("terminal", command=script)["stdout"]

        script = "git config user.email; git check-ignore a.secret"
        assert say(script) == say(script) == "dev@example.invalid\n"
        box.host("git config -f ~/later user.email new@example.invalid; git config -f ~/later include.path last")
        assert say(script) == say(script) == "new@example.invalid\n"
        box.host("git config -f ~/last core.excludesFile '~/ignored'; echo '*.secret' >~/ignored")
        assert say(script) == "new@example.invalid\na.secret\n"
        box.host("git config -f ~/last commit.gpgsign true")
        assert mcp.call("terminal", command="git commit --allow-empty -m two")["exit_code"] == 128


def test_a_session_follows_the_folder_of_hooks(box):
    box.host(REPO)
    with Mcp(box, "--auto") as mcp:
        def commit():
            return mcp.call("terminal", command="cat ~/hooks/.env; git commit -q --allow-empty -m two")

        box.host("cd; mkdir hooks; echo fake-one >hooks/.env; git config --global core.hooksPath '~/hooks'")
        for change, status in [("echo fake-two >new; mv new hooks/.env", 0),
                               ("cp /bin/false check; ln -s ../check hooks/pre-commit", 1),
                               ("cp /bin/true new; mv new check", 0)]:
            commit(), commit()
            box.host(f"cd; {change}")
            result = commit()
            assert (result["stdout"], result["exit_code"]) == ("", status)


def test_a_commit_is_no_refusal_to_explain(box):
    box.host(REPO)
    result = box.run(opaque("git commit -q --allow-empty -m two"), "--auto", "--explain")
    assert result["exit_code"] == 0 and ".git" not in notes(result)


def test_the_next_call_reads_a_global_setting_that_a_call_has_set(box):
    with Mcp(box, "--auto") as mcp:
        for number in range(4):
            mcp.call("terminal", command=f"git config --global user.email {number}@example.invalid")
            for _ in range(3):
                assert mcp.call("terminal", command="git config user.email")["stdout"] == f"{number}@example.invalid\n"


def test_read_does_not_switch_a_linked_hook_off(box):
    box.host(f"""{REPO}; cd; mkdir -p dot/hooks tools; echo 'echo hooked; exit 1' >tools/check; chmod +x tools/check
        ln -s ~/tools/check dot/hooks/pre-commit; git config --global core.hooksPath '~/dot/hooks'""")
    assert "hooked" in box.run("git commit --allow-empty -m two", "--auto", "--read", box.home / "dot")["stderr"]


def test_an_editor_with_a_login_is_not_copied(box):
    box.host("git config --global core.editor 'edit https://me:fake-login@corp.test'")
    assert "fake-login" not in box.out("git config -l")
