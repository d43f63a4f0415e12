"""A workspace that the user reaches through a symlink has that path inside too."""
import json
import re
import tempfile

import pytest

from guarded import notes
from mcp_client import Mcp


@pytest.fixture(params=["home/projects", "elsewhere"])
def way(box, request):
    """The workspace's path through a link to the folder above it, from which the test then works."""
    (box.top / "disk").mkdir()
    box.ws = box.ws.rename(box.top / "disk/app")
    (box.top / "disk/other").write_text("fake-neighbour\n")
    (box.top / request.param).symlink_to(box.top / "disk")
    box.env["PWD"] = str(box.top / request.param / "app")
    return box.env["PWD"]


@pytest.fixture
def session(box, way):
    """One that was started by the real path."""
    assert box.stile("session", "start", "work", "--auto", env={"PWD": str(box.ws)}).returncode == 0
    yield "--session", "work"
    box.stile("session", "stop", "work")


def test_a_build_that_holds_that_path_writes_into_the_project(box, way):
    (box.ws / "build").write_text(f"mkdir -p {way}/out && echo built >{way}/out/x")
    box.out("sh build", "--auto")
    assert (box.ws / "out/x").read_text() == "built\n"


@pytest.mark.parametrize("flags", [(), ("--auto",)])
def test_a_command_is_where_it_would_be_outside(box, way, flags):
    script = "pwd; pwd -P; printenv PWD"
    assert box.out(script, *flags) == box.host(script) == f"{way}\n{box.ws}\n{way}\n"


def test_a_path_in_the_command_is_judged_as_the_workspaces(box, way):
    result = box.run(f"echo 1 >{way}/f; cat {way}/f", "--auto")
    assert (result["stdout"], notes(result), (box.ws / "f").read_text()) == ("1\n", "", "1\n")
    assert box.run(f"echo 2 >{way}/f", "--safe")["status"] == "denied"


def test_it_shows_nothing_beside_the_workspace(box, way):
    assert box.out("cd ..; ls", "--auto") == "app\n"


def test_git_picks_the_identity_for_that_path(box, way):
    box.host(f"""git init -q; git config -f ~/work user.email work@example.invalid
        git config --global includeIf.gitdir:{way}/.path '~/work'""")
    script = "git commit -q --allow-empty -m one; git log -1 --format=%ae"
    assert box.out(script, "--auto") == box.host(script) == "work@example.invalid\n"


def test_dash_c_may_name_it_or_a_folder_in_it(box, way):
    (box.ws / "sub").mkdir()
    assert box.out("pwd", "-C", way, cwd="/", env={"PWD": "/"}) == f"{way}\n"
    assert box.out("pwd", "-C", "sub") == f"{way}/sub\n"


def test_the_tools_take_it(box, way):
    (box.ws / "sub").mkdir()
    with Mcp(box, "--auto") as mcp:
        assert mcp.out("cd sub; pwd") == mcp.out("pwd") == f"{way}/sub\n"
        assert mcp.call("write_file", {"path": f"{way}/sub/f", "content": "1"})["status"] == "ok"
    assert (box.ws / "sub/f").read_text() == "1"


def test_a_sessions_client_brings_its_own(box, way, session):
    assert box.out(f"pwd; echo 1 >{way}/f", *session) == f"{way}\n" and (box.ws / "f").exists()
    assert box.out("pwd", *session, env={"PWD": str(box.ws)}) == f"{box.ws}\n"


@pytest.mark.parametrize("written", ["/proc/self/cwd", "{top}/missing/app", "app", "{top}/disk/app/again"])
def test_a_pwd_that_is_stale_or_leads_through_a_link_of_the_workspace_is_not_used(box, way, written):
    (box.ws / "again").symlink_to(".")
    assert box.out("printenv PWD", env={"PWD": written.format(top=box.top)}) == f"{box.ws}\n"


def test_a_link_in_a_hidden_folder_stays_unseen(box, way):
    (box.top / "private").mkdir()
    (box.top / "private/fake-name").symlink_to(box.ws)
    result = box.run("env; ls -R /var/tmp", "--hide", box.top / "private", env={"PWD": f"{box.top}/private/fake-name"})
    assert result["exit_code"] == 0 and "fake-name" not in json.dumps(result)


def test_a_neighbour_is_still_outside_the_view(box, way):
    other = f"{way.removesuffix('app')}other"
    assert "outside the sandbox's view" in notes(box.run(f"cat {other}", "--auto"))
    assert box.out(f"cat {other}; ls {way.removesuffix('app')}", "--auto", "--grant", "host:read").split() == [
        "fake-neighbour", "app", "other"]


def test_a_folder_of_the_private_homes_gives_way_in_a_read_only_call_too(box, way):
    box.out("mkdir -p ~/projects/old", "--auto", env={"PWD": str(box.ws)})
    assert box.out("pwd", "--safe") == f"{way}\n"


def test_a_link_that_needs_an_unseen_folder_is_not_used(box):
    box.host("mkdir ../other; ln -s other/../ws ../link")
    assert box.stile("run", "printenv", "PWD", env={"PWD": f"{box.top}/link"}).stdout == f"{box.ws}\n"


def test_a_home_that_is_a_link_is_spelled_as_pwd_is(box):
    box.ws = box.ws.rename(box.home / "app")
    (box.top / "linked").symlink_to("home")
    box.env.update(HOME=f"{box.top}/linked", PWD=f"{box.top}/linked/app")
    script = "echo ~ ${PWD#~}; echo 1 >~/app/f"
    assert box.out(script, "--auto") == f"{box.top}/linked /app\n" and (box.ws / "f").exists()


def test_a_held_edit_is_found_by_that_path(box, way):
    box.out("echo 1 >.envrc", "--auto", "--mediate")
    assert box.stile("held", "drop", f"{way}/.envrc").returncode == 0


@pytest.mark.parametrize("setting, made", [("core.hooksPath {}/hooks", "hooks"), ("include.path {}/more", "settings")])
def test_a_note_tells_of_what_git_would_reach_by_a_link_that_is_not_shown(box, way, setting, made):
    box.host(f"""git init -q; mkdir hooks; echo 'exit 1' >hooks/pre-commit; chmod +x hooks/*
        git config -f more commit.cleanup broken; git config {setting.format(way)}""")
    commit, real = "git commit -q --allow-empty -m one", {"PWD": str(box.ws)}
    told = notes(box.run(commit, "--auto", env=real))
    assert f"{made} that are outside" in told
    for result in (box.run(commit, "--auto", "--read", re.search(r"--read (\S+)", told)[1], env=real),
                   box.run(commit, "--auto")):
        assert result["exit_code"] != 0 and "git skips" not in notes(result)


def test_a_note_tells_of_a_repositorys_included_file_outside(box):
    box.host("git init -q; git config -f ~/work user.name Work; git config include.path '~/work'")
    assert f"--read {box.home}/work would" in notes(box.run("git commit -q --allow-empty -m one", "--auto"))


def test_a_link_in_scratch_space_that_any_call_could_change_is_not_used(box):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        box.host(f"ln -s {box.top} {folder}/link")
        spelled = {"HOME": f"{folder}/link/home", "PWD": f"{folder}/link/ws"}
        assert box.out("printenv HOME PWD", env=spelled) == f"{box.home}\n{box.ws}\n"


def test_a_folder_gives_way_however_often_one_has_before(box, way):
    box.out("mkdir -p ~/projects{,.displaced-{a..z}}; echo 1 >~/projects/f", "--auto", env={"PWD": str(box.ws)})
    assert box.out("pwd; cat ~/projects*/f", "--auto") == f"{way}\n1\n"


def test_a_dot_folder_that_is_a_link_stays_the_private_homes(box):
    box.host(f"ln -s {box.top} ~/.config")
    assert box.out("touch ~/.config/f; pwd", "--auto", env={"PWD": f"{box.home}/.config/ws"}) == f"{box.ws}\n"
