"""The programs on PATH work, and bring along nothing but the parts of their installs."""
import json
import shutil
import subprocess

import pytest

from guarded import REPO
from harness import need
from mcp_client import Mcp

KEY = "FAKE-KEY\n"
TOP = '"$(dirname "$(readlink -f "$0")")/.."'


def plant(top, *names, text=KEY, mode=0o644):
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
        (top / name).chmod(mode)
    return top / names[0]


def script(top, name, body="echo works"):
    return plant(top, name, text=f"#!/bin/sh\n{body}\n", mode=0o755)


def link(place, target):
    place.parent.mkdir(parents=True, exist_ok=True)
    place.symlink_to(target)


def on_path(box, *folders, **variables):
    return {"PATH": ":".join([*map(str, folders), box.env["PATH"]]), **variables}


def output_and_leaks(box, command, *folders, flags=(), **variables):
    """What the command prints, followed by the name of each file with a key in it that can be read."""
    plant(box.ws, "look.sh", text=f"{command}\ngrep -rsl FAKE-K[E]Y {box.top}; true\n")
    return box.out("bash look.sh", *flags, env=on_path(box, *folders, **variables))


@pytest.fixture(params=["in HOME", "outside HOME"])
def place(box, request):
    return box.home if request.param == "in HOME" else box.top / "elsewhere"


def test_a_bin_on_path_brings_only_the_usual_parts(box, place):
    parts = ["lib/a", "lib64/b", "libexec/c", "include/d", "share/tool/e", "bin/helper.sh"]
    plant(place / "corp", *parts, text="part\n")
    script(place, "corp/bin/tool", f"cd {TOP}; cat {' '.join(parts)}")
    plant(place / "corp", "ssh/key", "keystores/default", "other/src/main.c", "etc/tool.conf", "notes.txt", ".env")
    assert output_and_leaks(box, "tool", place / "corp/bin") == "part\n" * len(parts)


def test_what_looks_private_in_those_parts_is_hidden(box):
    script(box.home, "corp/bin/git-credential-tool")
    plant(box.home / "corp", "lib/auth.sh", "include/token.h", text="part\n")
    plant(box.home / "corp", "bin/.env", "bin/api-token", "bin/.git/config", "bin/sub/id_rsa", "share/keyrings/login",
          "lib/server.key")
    plant(box.home / "corp", "bin/odd", "share/odd", mode=0o600)
    plant(box.home / "corp", "bin/id_ed25519", mode=0o700)
    command = "git-credential-tool; cat ~/corp/lib/auth.sh ~/corp/include/token.h"
    assert output_and_leaks(box, command, box.home / "corp/bin") == "works\npart\npart\n"
    named = box.home / "corp/bin/odd"
    assert output_and_leaks(box, "", box.home / "corp/bin", flags=("--read", named)) == f"{named}\n"


def test_an_install_made_under_a_strict_umask_works(box):
    box.host("umask 077; mkdir -p ~/t/{bin,lib}; echo part >~/t/lib/a;"
             "echo 'cat ~/t/lib/a' >~/t/bin/t; chmod u+x ~/t/bin/t")
    assert output_and_leaks(box, "t", box.home / "t/bin") == "part\n"


def test_a_part_that_is_a_link_counts_only_within_the_install(box):
    script(box.home, "corp/bin/tool", f"cat {TOP}/lib64/a")
    plant(box.home, "corp/real/a", text="part\n")
    plant(box.home, "Documents/plan", "corp/notes")
    link(box.home / "corp/lib64", "real")
    link(box.home / "corp/share", "../Documents")
    link(box.home / "corp/include", ".")
    assert output_and_leaks(box, "tool", box.home / "corp/bin") == "part\n"


def test_a_linked_script_brings_only_what_it_needs(box, place):
    script(place, "dotfiles/bin/tool", f'. {TOP}/lib/common.sh; "$(dirname "$(readlink -f "$0")")/helper"')
    script(place, "dotfiles/bin/helper")
    plant(place, "dotfiles/lib/common.sh", text="echo part\n")
    script(place, "dotfiles/bin/deploy", f"TOKEN={KEY}")
    plant(place / "dotfiles", "ssh/id_rsa", "etc/wifi.conf", "netrc", ".git/config")
    link(box.home / ".local/bin/tool", place / "dotfiles/bin/tool")
    assert output_and_leaks(box, "tool", box.home / ".local/bin") == "part\nworks\n"


def test_a_linked_compiler_brings_its_neighbours(box):
    script(box.home, "cc/bin/as")
    plant(box.home, "cc/lib/a", text="")
    plant(box.home, "cc/license")
    shutil.copy("/usr/bin/env", box.home / "cc/bin/env")
    link(box.home / "bin/driver", box.home / "cc/bin/env")
    assert output_and_leaks(box, "~/cc/bin/env ~/cc/bin/as", box.home / "bin") == "works\n"


@pytest.mark.parametrize("sign", [".env", ".git/config", "other/.git/config", "credentials"])
def test_a_project_on_path_shows_only_its_programs(box, place, sign):
    script(place, "project/run", '. "$(dirname "$0")/common.sh"')
    plant(place, "project/common.sh", text="echo works\n")
    plant(place / "project", sign, "settings.yml", "src/main.py", "unused.sh")
    link(place / "project/alias", "run")
    assert output_and_leaks(box, "run; alias=1 env alias", place / "project") == "works\nworks\n"


def test_a_plain_folder_of_tools_outside_home_is_shown_with_its_data(box):
    script(box.top, "tools/run", 'cd "$(dirname "$0")"; cat table.txt data/more')
    plant(box.top / "tools", "table.txt", "data/more", text="part\n")
    plant(box.top / "tools", "ssh/id_rsa", "secrets.yml")
    assert output_and_leaks(box, "run", box.top / "tools") == "part\npart\n"


@pytest.mark.parametrize("name", ["code", "dotfiles", "bin", ".local/bin", "corp/bin"])
def test_a_folder_of_home_on_path_shows_only_its_programs(box, name):
    folder = box.home / name
    script(folder, "run", 'dir=$(dirname "$0"); . $dir/common.sh; . $dir/lib/a; : $dir/secrets.sh $dir/netrc $dir/shop')
    plant(folder, "common.sh", "lib/a", text="echo works\n")
    script(folder, "unpacked-1.0/bin/tool")
    link(folder / "tool", "unpacked-1.0/bin/tool")
    plant(folder, "shop/src/main.c", "ssh/work", "netrc", "secrets.sh", "unpacked-1.0/notes")
    assert output_and_leaks(box, "run; tool", folder) == "works\n" * 3


def test_a_bin_without_subfolders_keeps_its_data_but_no_private_key(box):
    script(box.home, "bin/run", "cat ~/bin/table")
    plant(box.home, "bin/table", text="part\n")
    plant(box.home, "bin/deploy", text=f"-----BEGIN OPENSSH PRIVATE KEY-----\n{KEY}")
    assert output_and_leaks(box, "run", box.home / "bin") == "part\n"


def test_a_link_that_a_call_wrote_in_another_workspace_is_not_followed(box):
    other = box.home / "other"
    script(other, "scripts/own")
    script(box.home, "private/bin/deploy", f"TOKEN={KEY}")
    plant(box.home, "private/lib/a", "Documents/plan", "Pictures/bin/a")
    box.out("mkdir bin conda-meta; ln -s ../scripts/own ~/private/bin/deploy bin; ln -s ~/Documents ssl;"
            "ln -s ~/Pictures/bin sbin", "--auto", cwd=other)
    assert output_and_leaks(box, "own", other / "bin", other / "sbin") == "works\n"


def test_a_toolchain_may_go_in_mid_session(box):
    for name in "removed", "linked", "kept":
        script(box.home, f"{name}/bin/{name}")
        plant(box.home, f"{name}/bin/api-token")
    env = on_path(box, *(box.home / name / "bin" for name in ("removed", "linked", "kept")))
    with Mcp(box, "--auto", env=env) as mcp:
        assert mcp.out("removed; linked; kept") == "works\n" * 3
        shutil.rmtree(box.home / "removed")
        (box.home / "linked").rename(box.home / "moved")
        link(box.home / "linked", "moved")
        (box.home / "kept/bin/api-token").unlink()
        for _ in range(5):
            assert mcp.out("kept; cat ~/*/bin/api-token; true") == "works\n"


@pytest.mark.parametrize("replace", ["echo FAKE-KEY > ~/new; mv ~/new {0}", "rm {0}; echo FAKE-KEY > {0}"])
def test_a_secret_that_is_replaced_in_mid_session_stays_hidden(box, replace):
    script(box.home, "corp/bin/tool")
    token = plant(box.home, "corp/bin/api-token")
    with Mcp(box, "--auto", env=on_path(box, box.home / "corp/bin")) as mcp:
        for _ in range(4):
            assert "FAKE-KEY" not in mcp.call("read_file", {"path": str(token)})["text"]
            assert mcp.out(f"cat {token}") == ""
            box.host(replace.format(token))


def test_a_program_that_is_replaced_in_mid_session_is_the_one_that_runs(box):
    link(box.home / "bin/tool", script(box.home, "dotfiles/tool"))
    with Mcp(box, "--auto", env=on_path(box, box.home / "bin")) as mcp:
        for version in range(6):
            script(box.home, "new", f"echo {version}").rename(box.home / "dotfiles/tool")
            assert [mcp.out("tool") for _ in range(3)] == [f"{version}\n"] * 3


def test_the_top_of_a_linked_node_modules_is_screened(box):
    link(box.home / "bin/tool", script(box.home, "app/node_modules/tool/cli"))
    plant(box.home / "app/node_modules", ".npmrc", ".env")
    assert output_and_leaks(box, "tool", box.home / "bin") == "works\n"


def test_a_folder_on_path_above_the_workspace_shows_no_other_project(box):
    script(box.top, "code/run")
    plant(box.top, "code/other/main.c")
    project = plant(box.top, "code/mine/file", text="mine\n").parent
    out = box.out("run; cat file ../other/main.c; true", "--auto", cwd=project, env=on_path(box, box.top / "code"))
    assert out == "works\nmine\n"


def test_local_brings_its_lib_but_never_its_share(box, place):
    script(place, ".local/bin/tool", f"cat {TOP}/lib/python3/a")
    plant(place, ".local/lib/python3/a", text="part\n")
    plant(place, ".local/share/app/session", ".local/state/app/log")
    plant(box.home, "share/plan", "lib/notes")
    script(box.home, "bin/other")
    assert output_and_leaks(box, "tool; other", place / ".local/bin", box.home / "bin") == "part\nworks\n"


@pytest.mark.parametrize("folder, needed, private", [
    (".pyenv/shims", "../versions/3/lib/a ../libexec/pyenv ../version ../pyenv.d/a",
     "../.git/config ../versions/3/pip.conf"),
    (".asdf/shims", "../installs/a/1/bin/a ../plugins/a/bin/x", "../downloads/a ../tmp/a"),
    (".nvm/versions/node/v1/bin", "../../v2/bin/node ../../../../alias/default", "../etc/npmrc ../../../../.cache/a"),
    ("conda/bin", "../conda-meta/a.json ../ssl/cacert.pem ../etc/profile.d/conda.sh",
     "../.condarc ../conda-meta/state ../etc/conda/activate.d/vars.sh ../pkgs/urls.txt"),
    ("jdk/bin", "../lib/jvm.cfg ../conf/security/java.security ../release ../jmods/a", "../notes"),
    ("maven/bin", "m2.conf ../boot/a.jar", "../conf/settings.xml"),
    ("sdk/go/bin", "../src/runtime/runtime.go ../pkg/tool/a ../go.env ../VERSION", "../notes"),
    ("go/bin", "", "../src/corp/main.go ../pkg/corp/a.go"),
    ("flutter/bin", "cache/a ../packages/flutter_tools/a ../.git/HEAD", "../.pub-cache/credentials.json"),
    (".gem/ruby/3/bin", "../specifications/a.gemspec ../gems/a/lib/a.rb", "../../../credentials"),
    ("project/bin", "", "../specifications/plan.md ../gems/a ../extensions/a"),
    ("venv/bin", "../pyvenv.cfg ../lib/a", ".env api-token ../lib/server.key ../share/.netrc"),
    (".cargo/bin", "", "api-token ../credentials.toml"),
    (".sdkman/candidates/gradle/8/bin", "../lib/a ../../../java/21/conf/net.properties",
     "../init.d/corp.gradle ../gradle.properties ../../../java/21/conf/management/jmxremote.password"),
    (".local/share/mise/shims", "../installs/maven/3/apache-maven-3/lib/a",
     "../installs/maven/3/apache-maven-3/conf/settings.xml ../installs/python/3/pip.conf"),
    (".local/share/pnpm", "global/5/a", "../keyrings/login"),
])
def test_known_layouts(box, place, folder, needed, private):
    script(place, f"{folder}/tool", f'cd "$(dirname "$0")"; cat /dev/null {needed}')
    if needed:
        plant(place / folder, *needed.split(), text="part\n")
    plant(place / folder, *private.split())
    assert output_and_leaks(box, "tool", place / folder) == "part\n" * len(needed.split())


def test_the_settings_of_a_managed_maven_are_missing_and_not_empty(box):
    """Maven refuses to start with an empty settings.xml."""
    maven = box.home / ".sdkman/candidates/maven"
    script(maven, "3/bin/mvn", f"cd {maven}/current; ls conf; cat conf/logging/a ../2/lib/a")
    plant(maven, "3/conf/logging/a", "2/lib/a", text="part\n")
    plant(maven, "3/conf/settings.xml", "2/conf/settings.xml")
    link(maven / "current", "3")
    assert output_and_leaks(box, "mvn", maven / "current/bin") == "logging\npart\npart\n"


def test_a_manager_is_found_by_its_variable_and_through_links(box):
    plant(box.top, "disk/pythons/3/a", "disk/rb/versions/3/a", text="part\n")
    script(box.top, "py/shims/python", f"cat {TOP}/versions/3/a")
    script(box.top, "disk/rb/shims/ruby", "cat ~/.rbenv/versions/3/a")
    plant(box.top, "py/notes", "disk/notes", "disk/rb/notes")
    link(box.top / "py/versions", "../disk/pythons")
    link(box.home / ".rbenv", box.top / "disk/rb")
    assert output_and_leaks(box, "python; ruby", box.top / "py/shims", box.home / ".rbenv/shims",
                            PYENV_ROOT=str(box.top / "py")) == "part\npart\n"


def test_a_tool_in_a_real_virtual_environment(box):
    """As pipx and uv install them, and in a project that is its own environment."""
    venv = box.home / ".local/share/pipx/venvs/tool"
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", venv], check=True)
    plant(next(venv.glob("lib/*/site-packages")), "tool.py", text="print('works')\n")
    plant(venv, "bin/tool", text=f"#!{venv}/bin/python\nimport tool\n", mode=0o755)
    plant(venv, "pip.conf", "pipx_metadata.json", "src/main.py")
    link(box.home / ".local/bin/tool", venv / "bin/tool")
    assert output_and_leaks(box, "tool", box.home / ".local/bin") == "works\n"


def test_a_linked_node_package(box):
    need(shutil.which("node", path=box.env["PATH"]), "node")
    top = box.home / "src/cli"
    plant(top, "bin/cli.js", text="#!/usr/bin/env node\nconsole.log(require('dep') + require('../package.json').name)",
          mode=0o755)
    plant(top, "package.json", text='{"name": "ks"}')
    plant(top, "node_modules/dep/index.js", text="module.exports = 'wor'")
    plant(top, ".npmrc", "test/fixture")
    link(box.home / "bin/cli", top / "bin/cli.js")
    assert output_and_leaks(box, "cli", box.home / "bin") == "works\n"


def test_doctor_lists_every_path_of_home_that_a_command_sees(box):
    plant(box.home, "corp/lib/a", "shown/a", "extra/a", "corp/ssh/key", "notes/a", "corp/share/a")
    script(box.home, "corp/bin/tool")
    script(box.home, "odd\x1b[2J/bin/x")
    link(box.home / "current", "odd\x1b[2J")
    box.host(f"mkdir ~/main; cd ~/main; {REPO}; git worktree add -q ../tree")
    flags = ("-C", box.home / "tree", "--read", box.home / "shown", "--add-dir", box.home / "extra",
             "--hide", box.home / "corp/share")
    env = on_path(box, box.home / "corp/bin", box.home / "current/bin")
    listed = json.loads(box.stile("doctor", "--json", *flags, env=env).stdout)["home"]
    assert {item["path"].removeprefix(f"{box.home}/"): item["kind"] for item in listed} == {
        "tree": "root", "extra": "root", "shown": "read", "corp/bin": "toolchain", "corp/lib": "toolchain",
        "odd\x1b[2J/bin": "toolchain", "current": "link", "main/.git": "git-folder", ".gitconfig": "git-settings"}
    seen = box.out("find ~ ! -type d ! -lname /etc/gitconfig -printf '%p\\n' | base64", *flags, env=env)
    seen = box.host("base64 -d", input=seen).splitlines()
    assert len(seen) > 5
    assert [path for path in seen if not any(f"{path}/".startswith(item["path"] + "/") for item in listed)] == []
    text = box.stile("doctor", *flags, env=env).stdout
    assert "\x1b" not in text and all(item["why"].replace("\x1b", "\\x1b") in text for item in listed)
    assert f"part of an install, for {box.home}/corp/bin" in text
