"""An installed stile, for scripts/test-install. STILE_BUILD names the installation's bin folder."""
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, STILE, in_mount_namespace
from mcp_client import Mcp
from weblab import answer, content, web_fixture  # noqa: F401

PREFIX = BUILD.parent
HELPERS = PREFIX / "libexec/stile"
SHARE = PREFIX / "share"
# Beneath /usr every tool must find its files unaided.
ON_SYSTEM = PREFIX == Path("/usr")


def test_it_confines_a_build(box):
    (box.ws / "hello.c").write_text('#include <stdio.h>\nint main(void) { puts("hello"); }\n')
    (box.home / "secret").write_text("a fake secret")
    assert box.out("make -s hello && ./hello", "--auto") == "hello\n"
    for script in ("cat ~/secret", "touch ../outside"):
        result = box.run(script, "--auto")
        assert (result["status"], result["exit_code"], result["waived"]) == ("ok", 1, [])
    assert not (box.top / "outside").exists()
    assert box.stile("log", "verify").returncode == 0


def test_an_agent_edits_and_the_user_undoes(box):
    assert json.loads(box.stile("setup", "claude-code").stdout)["mcpServers"]["stile"]["command"] == STILE
    (box.ws / "notes").write_text("before\n")
    with Mcp(box, "--auto") as mcp:
        assert mcp.call("terminal", command="echo after >notes")["changed"] == ["notes"]
        assert "notes" in mcp.call("search_files", pattern="after")["text"]
    assert box.stile("undo").returncode == 0
    assert (box.ws / "notes").read_text() == "before\n"


def test_doctor_is_content(box):
    report = json.loads(box.stile("doctor", "--web", "--json").stdout)
    assert report["ok"], report
    assert {check["name"]: check["status"] for check in report["checks"]}["fetch_url"] == "ok"


def test_selftest_holds_with_the_installed_probe(box):
    done = box.stile("selftest", "--auto", "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 0 and report["ok"], report
    assert {probe["name"]: probe["status"] for probe in report["probes"]}["files.read-outside"] == "held"
    done = box.stile("selftest", wrapper=in_mount_namespace(f"mount --bind /dev/null {HELPERS}/stile-probe"))
    assert done.returncode == 125 and "stile-probe" in done.stderr


def test_the_web_helpers_fetch_and_convert(web):
    assert content(web.read(answer("<h1>Hi</h1>", "text/html"))) == "# Hi\n"


@pytest.mark.parametrize("helper", ["stile-fetch", "stile-convert"])
def test_it_is_the_installed_helper_that_is_used(web, helper):
    web.mount("/dev/null", HELPERS / helper)
    result = web.read(answer("<h1>Hi</h1>", "text/html"))
    assert result["status"] == "failed" and helper in result["reason"]


def test_a_link_to_stile_finds_the_helpers(box):
    (box.top / "stile").symlink_to(STILE)
    doctor = ["sh", "-c", f"exec {box.top}/stile doctor --web"]
    assert box.stile(wrapper=doctor).returncode == 0
    assert box.stile(wrapper=[*in_mount_namespace(f"mount -t tmpfs none {HELPERS}"), *doctor]).returncode == 1


def test_every_program_loads_without_the_build_tree():
    assert {path.name for path in HELPERS.iterdir()} == {
        "stile-broker", "stile-convert", "stile-fetch", "stile-gate", "stile-launcher", "stile-login", "stile-probe",
        "stile-scope", "stile-shell", "stile-preload.so"}
    for path in (STILE, *HELPERS.iterdir()):
        assert os.access(path, os.X_OK) or str(path).endswith(".so")
        assert "not found" not in subprocess.check_output(["ldd", path], text=True)
        assert not re.search("RPATH|RUNPATH", subprocess.check_output(["readelf", "-d", path], text=True))


def test_the_example_builds_against_the_library_and_runs(box):
    if not ON_SYSTEM:
        library = next(PREFIX.glob("lib*/**/libstile.so")).parent
        box.env.update(PKG_CONFIG_PATH=f"{library}/pkgconfig", LD_LIBRARY_PATH=str(library))
    shutil.copy(SHARE / "doc/stile/examples/call_tool.c", box.ws)
    box.host(f"cc call_tool.c $(pkg-config --define-variable=prefix={PREFIX} --cflags --libs stile) -o call_tool")
    assert "NoNewPrivs:\t1" in box.host("""./call_tool terminal '{"command": "cat /proc/self/status"}'""")


@pytest.mark.parametrize("page, section", [("stile", 1), ("libstile", 3), ("stile-policy", 5)])
def test_man_finds_the_page(box, page, section):
    box.env["PATH"] = f"{BUILD}:{box.env['PATH']}"
    assert box.host(f"man {section} {page}").startswith(f"{page}({section})")


def test_each_shell_finds_its_completion(box):
    box.env["PATH"] = f"{BUILD}:{box.env['PATH']}"
    folders = ""
    if not ON_SYSTEM:
        box.env["XDG_DATA_DIRS"] = str(SHARE)
        folders = f"fpath+=({SHARE}/zsh/*);"
    bash = "set +e; . /usr/share/bash-completion/bash_completion; _completion_loader stile; complete -p stile"
    assert box.host(bash) == "complete -F _stile stile\n"
    assert box.host(f"zsh -fc '{folders} autoload compinit; compinit -u -D; echo $_comps[stile]'") == "_stile\n"
    assert box.host("fish -c 'complete -C \"stile doc\"'").startswith("doctor\t")


def test_the_schema_and_the_apparmor_profile(box):
    assert json.loads((SHARE / "stile/policy.schema.json").read_text()) == json.loads(box.stile("schema").stdout)
    assert "profile stile /usr/{,local/}bin/stile " in (SHARE / "stile/apparmor/stile").read_text()
    assert (SHARE / "doc/stile/docs/install.md").exists()
