"""Each name in docs/protected-names.md is protected, and ordinary files and packages are not."""
import os
import re
import shutil

import pytest

from guarded import TOOLS, WRITE, Paused, denied, held, notes, opaque
from harness import SOURCE, need
from mcp_client import Mcp

PAGE = (SOURCE / "docs/protected-names.md").read_text()
ROWS = re.findall(r"^\| (.+?) \| `(.+?)` \| (.+?) \|$", PAGE.split("## The table")[1], re.M)
KINDS = {"SETTINGS": "Settings that start programs", "HOOKS": "Git hooks", "SCRIPT": "A script",
         "PLUGINS": "Code that it loads", "VARIABLES": "Variables"}
ORDINARY = ["package.json", "Makefile", ".env", "CLAUDE.md", "AGENTS.md", ".github/workflows/ci.yml", ".cursor/rules/a",
            ".vscode/extensions.json", ".config/other", "lefthook.go", "src/mise/main.rs", ".hg/store/data",
            ".hgignore", ".jj/repo/op_store/a", ".devcontainer/Dockerfile", ".idea/misc.xml"]


def spell(pattern):
    choice = re.search(r"\{(.*?)\}", pattern)
    if not choice:
        return [pattern.replace("*", "x")]
    return [name for word in choice[1].split(",") for name in spell(pattern.replace(choice[0], word, 1))]


NAMES = sorted({name for _, pattern, _ in ROWS if pattern not in (".git", ".stile.json", ".jj/repo")
                for name in spell(pattern)})


def making(names, top="."):
    folders = " ".join({os.path.dirname(f"{top}/{name}") for name in names})
    return f"mkdir -p {folders}; cd {top}; for name in {' '.join(names)}; do echo planted >$name; done; cd - >/dev/null"


def present(top, names):
    return [name for name in names if os.path.lexists(top / name)]


def test_the_page_lists_what_the_code_does():
    table = (SOURCE / "src/protect/name_table.c").read_text()
    rows = re.findall(r'^    ([A-Z]*)[({]"(.+?)",\s+"(.+?)"', table, re.M)
    assert len(rows) == len(re.findall(r"^    \S", table, re.M)) > 100
    assert sorted((tool, pattern) for _, pattern, tool in rows) == sorted(row[:2] for row in ROWS)
    assert {(tool, pattern, KINDS[kind]) for kind, pattern, tool in rows if kind} <= set(ROWS)
    code = (SOURCE / "src/protect/match.c").read_text()
    folders = re.search(r"is_dependency_folder\(.*?= \{(.*?)\};", code, re.S)[1]
    listed = PAGE.split("paths are protected:\n\n")[1].split("\n\n")[0]
    assert re.findall(r'"(.+?)"', folders) == re.findall(r"`(.+?)`", listed)


def test_every_name_that_a_command_makes_is_moved_aside(box):
    box.out(making(NAMES + ORDINARY), *WRITE)
    assert present(box.ws, NAMES + ORDINARY) == ORDINARY
    assert len(held(box, "+planted\n")) == len(NAMES)


def test_every_name_that_exists_is_read_only_and_stays(box):
    box.host(making(NAMES + ORDINARY))
    script = f"for name in {' '.join(NAMES + ORDINARY)}; do echo x >$name && echo $name; done; true"
    assert box.out(script, *WRITE).split() == ORDINARY
    assert {(box.ws / name).read_text() for name in NAMES} == {"planted\n"}


def test_names_deeper_down_are_reverted_but_a_package_keeps_its_own(box):
    shipped = [".envrc", ".vscode/settings.json", ".claude/skills/a/SKILL.md", "lefthook.yml"]
    packages = ["node_modules/a", "app/.venv/lib/a", "vendor/a", "target/debug/a"]
    with Mcp(box, "--auto", "--protect", "*.pem") as mcp:
        mcp.call("terminal", command=making(NAMES + ORDINARY, "deep/er"))
        assert present(box.ws / "deep/er", NAMES + ORDINARY) == ORDINARY
        result = mcp.call("terminal", command="; ".join(making(shipped, top) for top in packages))
        assert "held" not in notes(result)
        assert [present(box.ws / top, shipped) for top in packages] == [shipped] * len(packages)
        assert mcp.call("write_file", path="vendor/b/.mcp.json", content="x")["status"] == "ok"
        assert "are held" in mcp.call("write_file", path="vendor/b/key.pem", content="x")["text"]
        assert mcp.call("write_file", path="vendor/b/.git/config", content="x")["status"] == "denied"
        mcp.call("terminal", command="mv vendor/a moved")
        assert (box.ws / "moved").exists() and present(box.ws / "moved", shipped) == []


def test_a_dependency_folder_that_is_a_root_is_protected(box):
    box.host("mkdir -p vendor/mine")
    box.out("touch vendor/mine/.envrc vendor/.envrc", *WRITE, "--add-dir", "vendor/mine")
    assert present(box.ws, ["vendor/mine/.envrc", "vendor/.envrc"]) == ["vendor/.envrc"]


def test_a_refusal_names_the_tool(box):
    box.host("mkdir .hg part")
    result = box.call("write_file", {"path": ".hg/hgrc", "content": "x"}, "--auto", "--writable", "part")
    assert result["status"] == "denied" and "Mercurial" in result["reason"]


@pytest.mark.parametrize("top, flags", [(".", WRITE), ("deep", ("--auto", "--checkpoint"))])
@pytest.mark.parametrize("script, name", [
    ("ln -s real .config", ".config"), ("mkdir .jj; ln -s ../real .jj/repo", ".jj/repo"),
    ("mkdir .jj; echo ../real >.jj/repo", ".jj/repo")])
def test_a_file_or_link_in_the_place_of_a_folder_is_moved(box, top, flags, script, name):
    box.out(f"mkdir -p {top}/real; cd {top}; {script}; touch mise", *flags)
    assert present(box.ws / top, [name, "mise"]) == ["mise"]


def test_names_count_in_the_target_of_a_linked_folder(box):
    box.host("mkdir settings; touch settings/mise.toml; ln -s settings .config; ln -s later/editor .vscode")
    denied(box, ["echo x >settings/mise.toml", "rm .config"])
    box.out("touch settings/{hk.pkl,free}; mkdir -p real/editor; touch real/editor/tasks.json; ln -s real later",
            *WRITE)
    assert present(box.ws, ["settings/hk.pkl", "settings/free", "later"]) == ["settings/free"]
    box.call("write_file", {"path": "later/editor/tasks.json", "content": "x"}, "--auto")
    assert "later/editor/tasks.json" in held(box) and not (box.ws / "later").exists()


def test_what_the_call_could_not_write_is_left_to_the_host(box):
    box.host("mkdir .vscode .claude")
    with Paused(box, "", "", *WRITE, "--protect", ".vscode", "--hide", ".claude") as call:
        box.host("touch .vscode/tasks.json .claude/settings.json")
        assert call.resume()[0] == 0
    assert os.listdir(box.ws / ".vscode") + os.listdir(box.ws / ".claude") == ["tasks.json", "settings.json"]


def test_a_name_that_the_host_adds_between_calls_is_covered(box):
    with Mcp(box, "--auto") as mcp:
        for name in ("mise.one.toml", "mise.two.toml"):
            mcp.call("terminal", command="touch free")
            box.host(f"echo mine >{name}")
            assert "Read-only" in mcp.call("terminal", command=opaque(f"echo x >{name}"))["stderr"]
            assert (box.ws / name).read_text() == "mine\n"


@pytest.mark.parametrize("mode", ["111", "444"])
def test_a_folder_that_a_command_closes_is_searched_all_the_same(box, mode):
    script = f"mkdir -p .config/mise; touch .config/mise/config.toml; chmod {mode} .config/mise .config"
    box.out(opaque(script), *WRITE)
    assert not (box.ws / ".config/mise/config.toml").exists()


def test_a_journal_of_the_first_release_is_finished(box):
    box.out("touch free", *WRITE)
    (box.ws / ".envrc").write_text("planted\n")
    journals, = box.state.glob("*/guards")
    (journals / "1-1").write_bytes(f"#stile guard 1\0a{box.ws}/.envrc\0c{box.ws}\0g{box.ws}\0".encode())
    assert "cut short" in notes(box.run("true")) and held(box, "+planted\n")


@pytest.mark.parametrize("tool, start, work, settings", [
    ("hg", "hg init; printf '[ui]\\nusername=a\\n' >.hg/hgrc", "hg commit -qAm one; hg log -T '{desc}'", ".hg/hgrc"),
    ("jj", "jj git init --no-colocate; jj config set --repo user.name a",
     "jj commit -m one; jj log --no-graph -T description", ".jj/repo/store/git/config")])
def test_other_version_control_works_with_its_settings_protected(box, tool, start, work, settings):
    env = {"PATH": f"{box.env['PATH']}:{TOOLS}"}
    need(shutil.which(tool, path=env["PATH"]), f"{tool}, from scripts/setup")
    box.host(start, env=env)
    assert box.out(opaque(f"echo 1 >file; {work}; ! echo x >>{settings}"), *WRITE, env=env).strip() == "one"
