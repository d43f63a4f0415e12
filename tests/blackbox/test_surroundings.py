"""What lies above and beside the workspace, and decides what a tool does, holds inside or gets a note."""
import re
import shutil

import pytest

from guarded import notes
from harness import need
from mcp_client import Mcp

# As pyenv's shims choose: the nearest file, even an empty one.
SHIM = """#!/bin/bash
for ((;;)); do [ ! -f .python-version ] || exec cat .python-version; [ "$PWD" != / ] || exec echo global; cd ..; done
"""


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def put_on_path(box, folder):
    box.env["PATH"] = f"{folder}:{box.env['PATH']}"


@pytest.fixture
def mono(box):
    """The top of a monorepo in HOME, of which the workspace is a package."""
    top = box.home / "mono"
    (top / "packages").mkdir(parents=True)
    box.ws = box.ws.rename(top / "packages/app")
    write_program(box.home / ".pyenv/shims/python", SHIM)
    put_on_path(box, box.home / ".pyenv/shims")
    return top


@pytest.mark.parametrize("folder", ["mono/packages", "mono", "."])
def test_a_version_file_above_the_workspace_holds_while_it_exists(box, mono, folder):
    chosen = box.home / folder / ".python-version"
    with Mcp(box, "--auto") as mcp:
        assert mcp.out("python") == "global\n"
        for version in ("3.10\n", "3.11.1\n"):
            chosen.write_text(version)
            assert mcp.out("python") == box.out("python", "--auto") == box.host("python") == version
        assert box.out("python", "--auto", "--hide", chosen) == "global\n"
        chosen.unlink()
        assert mcp.out("python") == box.out("python", "--auto") == "global\n"


def test_a_version_file_with_a_login_is_not_copied(box, mono):
    (mono / ".python-version").write_text("https://u:fake-one@a.test/3.9\n")
    assert box.out("python", "--auto") == "global\n"


def test_a_version_file_that_is_a_link_counts_only_in_home(box, mono):
    (box.home / "diary").write_text("fake-diary\n")
    (mono / ".python-version").symlink_to(box.home / "diary")
    assert box.out("python", "--auto") == "global\n"
    box.host("cd; echo 3.9 >stowed; ln -s stowed .python-version")
    assert box.out("python", "--auto") == "3.9\n"


@pytest.mark.parametrize("place", [".pyenv/versions", ".rustup/toolchains"])
def test_a_managers_version_may_be_a_link_to_an_install(box, place):
    write_program(box.top / "built/bin/tool", '#!/bin/sh\ncat "$(dirname "$0")/../lib/data"\n')
    write_program(box.home / ".pyenv/shims/rustup", "")
    put_on_path(box, box.home / ".pyenv/shims")
    box.host(f"""cd ../built; mkdir -p lib ~/{place}; echo data >lib/data; echo fake-one >notes
        ln -s $PWD ~/{place}/own""")
    assert box.out(f"~/{place}/own/bin/tool; ! cat ~/{place}/own/notes", "--auto") == "data\n"


@pytest.mark.parametrize("program, name, member, other", [
    ("npm", "package.json", '{"workspaces": ["packages/*"]}', '{"name": "a"}'),
    ("cargo", "Cargo.toml", "[workspace]", "[package]"),
    ("uv", "pyproject.toml", "[tool.uv.workspace]", "[tool.uv]"),
    ("pnpm", "pnpm-workspace.yaml", "packages: []", "")])
def test_a_note_names_the_top_of_a_monorepo(box, mono, program, name, member, other):
    write_program(box.ws / program, "")
    for text in (member, other):
        (mono / name).write_text(text)
        told = notes(box.run(f"./{program} install", "--auto"))
        assert (f"ran without {mono / name}" in told and "start stile in its top" in told) == (text == member)


def test_a_note_names_mises_settings_for_its_shims_alone(box, mono):
    write_program(box.home / "bin/mise", "#!/bin/sh\n")
    box.host("ln -s ~/bin/mise ~/.pyenv/shims/node; touch ~/mono/mise.toml")
    assert "mise.toml" in notes(box.run("node -v", "--auto"))
    assert "mise.toml" not in notes(box.run("python", "--auto"))


@pytest.fixture
def install(box):
    """An interpreter that is not on PATH, and that the workspace's activated environment links to."""
    write_program(box.home / "opt/py/bin/perl", '#!/bin/sh\ncat ~/opt/py/lib/data\n')
    box.host("mkdir -p ~/opt/py/lib .venv/bin; echo own >~/opt/py/lib/data; ln -s ~/opt/py/bin/perl .venv/bin")
    return box.home / "opt/py"


def test_a_program_on_path_that_is_passed_over_gets_advice_that_works(box, install):
    put_on_path(box, box.ws / ".venv/bin")
    result = box.run("perl -e 1", "--auto")
    assert result["exit_code"] == 0 and "first on PATH could not be used" in notes(result)
    result = box.run("perl -e 1", "--auto", "--read", re.search(r"--read (\S+)", notes(result))[1])
    assert (result["stdout"], notes(result)) == ("own\n", "")
    assert notes(box.run("/usr/bin/perl -e 1", "--auto")) == ""


def test_so_does_one_on_a_clients_path(box, install):
    assert box.stile("session", "start", "work", "--auto").returncode == 0
    try:
        put_on_path(box, box.ws / ".venv/bin")
        assert f"--read {install} " in notes(box.run("perl -e 1", "--session", "work"))
    finally:
        box.stile("session", "stop", "work")


def test_no_advice_names_home_as_an_install(box):
    write_program(box.home / "bin/tool", "")
    box.host("ln -s ~/bin/tool tool")
    assert f"--read {box.home}/bin/tool " in notes(box.run("./tool", "--auto"))


@pytest.mark.parametrize("name", ["library", "@scope/library"])
def test_a_linked_package_is_named_after_a_failure(box, name):
    write_program(box.ws / "node", "#!/bin/sh\nexit $1\n")
    box.host(f"mkdir -p ../library node_modules/@scope; ln -sr ../library node_modules/{name}")
    assert f"--read {box.top}/library " in notes(box.run("./node 1", "--auto"))
    assert notes(box.run("./node 0", "--auto")) == notes(box.run("false", "--auto")) == ""


def test_a_write_through_a_link_is_advised_add_dir(box):
    box.host("mkdir ../disk; ln -s ../disk out")
    assert "--add-dir" in notes(box.run("echo 1 >out/x", "--auto"))


def test_a_build_folder_beside_the_workspace_is_advised_add_dir(box):
    write_program(box.ws / "configure", '#!/bin/sh\nmkdir "$2"\n')
    assert "--add-dir" in notes(box.run("./configure -B ../build", "--auto"))


@pytest.mark.parametrize("marker, programs, name, text", [
    ("env/pyvenv.cfg", "env/bin", "env/bin/activate", "export API_TOKEN=fake-0123456789abcdef"),
    ("env/conda-meta/a.json", "env/bin", "env/conda-meta/history", "# cmd: -c https://u:fake-one@c.test"),
    (".local/share/pnpm/a", ".local/share/pnpm", ".local/share/pnpm/global/5/.npmrc", "//r.test/:_authToken=fake-one"),
    ("env/a", "env/bin", "env/lib/terraform.tfvars", 'key = "fake-one"')])
def test_a_token_in_an_install_is_not_shown(box, marker, programs, name, text):
    write_program(box.home / programs / "tool", "")
    for path, content in ((marker, ""), (name, text), (f"{name}.beside", "shown")):
        (box.home / path).parent.mkdir(parents=True, exist_ok=True)
        (box.home / path).write_text(content)
    put_on_path(box, box.home / programs)
    assert box.out(f"cat ~/{name} ~/{name}.beside") == "shown"


def test_an_ordinary_activate_script_is_shown(box):
    box.host("/usr/bin/python3 -m venv --without-pip ~/env")
    put_on_path(box, box.home / "env/bin")
    assert box.out("cat ~/env/bin/activate") == (box.home / "env/bin/activate").read_text()


def test_no_note_quotes_a_hidden_script(box):
    write_program(box.home / "fake-name", "")
    write_program(box.ws / "bin/tool", f"#!{box.home}/fake-name\n")
    put_on_path(box, box.ws / "bin")
    assert "fake-name" in notes(box.run("tool", "--auto"))
    assert "fake-name" not in notes(box.run("tool", "--auto", "--hide", "bin"))


def test_a_link_that_takes_long_to_walk_is_not_walked(box):
    write_program(box.ws / "node", "#!/bin/sh\nexit 1\n")
    box.host(f"mkdir ../library node_modules; ln -s {'./' * 100}../../library node_modules/library")
    assert notes(box.run("./node", "--auto")) == ""


def test_the_version_file_in_home_holds_for_a_project_on_another_disk(box, mono):
    box.ws = box.ws.rename(box.top / "app")
    box.host("ln -s $PWD ~/app; echo 3.9 >~/.python-version")
    assert box.out("python", "--auto", env={"PWD": f"{box.home}/app"}) == "3.9\n"


@pytest.mark.parametrize("program, name, is_told", [("go", "go.work", True), ("clang-format", ".clang-format", False)])
def test_a_note_names_settings_at_the_top_of_home_unless_they_are_copied(box, mono, program, name, is_told):
    write_program(box.ws / program, "")
    (box.home / name).write_text("a\n")
    assert (name in notes(box.run(f"./{program}", "--auto"))) == is_told


def test_ripgrep_has_the_users_settings(box):
    need(shutil.which("rg"), "ripgrep")
    box.host("echo --ignore-case >~/.ripgreprc; echo WORD >f")
    box.env["RIPGREP_CONFIG_PATH"] = str(box.home / ".ripgreprc")
    assert box.out("rg word f") == box.host("rg word f") == "WORD\n"
