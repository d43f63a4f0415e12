"""libstile and its examples. The scenarios are in tests/library/library_host.c."""
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, IS_ROOT, PATIENCE, SOURCE, STILE, beneath, eventually, need
from processes import children

LIBRARY = BUILD / "src/library/libstile.so.0"
HOST = BUILD / "tests/library/library_host"


def run(box, *command, input="", **env):
    return subprocess.run(command, cwd=box.ws, env={**box.env, **env}, input=input, capture_output=True, text=True,
                          timeout=PATIENCE, start_new_session=True)


def sanitizer_variables(box):
    """What lets a program that was built without sanitizers load a library that was built with them."""
    if "__asan_init" not in box.host(f"nm -D {LIBRARY}"):
        return {}
    runtime = re.search(r"/\S+/libasan\S+", box.host(f"ldd {LIBRARY}"))
    if not runtime:
        pytest.skip("clang links the sanitizers into programs only; the other builds run this test")
    return {"LD_PRELOAD": runtime[0], "ASAN_OPTIONS": "detect_leaks=0"}


@pytest.mark.parametrize("scenario", [
    "results", "bad_input", "threads", "cancel", "approval", "opener_exits", "signals", "leaves_nothing",
    "closed_streams", "forks", "out_of_memory", "operations"])
def test_host(box, scenario):
    done = run(box, HOST, scenario)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def start_host_with_a_long_call(box):
    host = subprocess.Popen([HOST, "keeper_dies"], cwd=box.ws, env=box.env, stderr=subprocess.PIPE, text=True)
    eventually((box.ws / "up").exists)
    (keeper,) = children(host.pid)
    return host, os.pidfd_open(keeper)


def test_the_keeper_dying_fails_the_calls_and_spares_the_host(box):
    host, keeper = start_host_with_a_long_call(box)
    signal.pidfd_send_signal(keeper, signal.SIGKILL)
    os.close(keeper)
    assert (host.communicate(timeout=PATIENCE)[1], host.returncode) == ("", 0)
    box.out("true")  # which clears away what the keeper could not


def test_the_host_dying_ends_the_keeper(box):
    host, keeper = start_host_with_a_long_call(box)
    host.kill()
    host.communicate()
    assert select.select([keeper], [], [], PATIENCE)[0]
    os.close(keeper)


def test_exactly_the_header_is_exported_and_nothing_that_prints_or_exits_is_imported(box):
    declared = set(re.findall(r"\b(stile_\w+)\(", (SOURCE / "include/stile.h").read_text()))
    exported = set(re.findall(r" [A-Z] (\S+)", box.host(f"nm -D --defined-only {LIBRARY}")))
    later = {"stile_operation_new", "stile_call_set_input", "stile_call_set_receiver", "stile_call_output"}
    assert exported == {f"{name}@@STILE_0.{1 + (name in later)}" for name in declared} | {"STILE_0.1", "STILE_0.2"}
    imported = set(re.findall(r" U (\w+)", box.host(f"nm -D {LIBRARY}")))
    assert "posix_spawn" in imported
    assert not imported & {"abort", "exit", "_exit", "stdout", "stderr", "puts", "perror", "signal", "sigaction",
                           "fork", "pthread_create", "__assert_fail"}


def test_the_header_stands_alone_in_old_c(box):
    box.host(f"cc -std=c89 -Wall -Wextra -pedantic -Werror -fsyntax-only {SOURCE}/include/stile.h")


@pytest.mark.parametrize("answer, status", [("y\n", 0), ("n\n", 1), ("", 1)])
def test_the_c_example_and_that_a_stile_in_the_workspace_is_not_the_keeper(box, answer, status):
    (box.ws / "stile").write_text("#!/bin/sh\nexit 1\n")
    (box.ws / "stile").chmod(0o755)
    done = run(box, BUILD / "examples/call_tool", "terminal", '{"command": "touch made && ls"}', input=answer,
               PATH=f"{box.ws}:.:{box.env['PATH']}")
    assert done.returncode == status and "touch made && ls" in done.stderr
    assert (box.ws / "made").exists() == (status == 0) and ("made\nstile" in done.stdout) == (status == 0)


def test_an_installed_copy_builds_with_pkg_config_and_runs_its_own_keeper(box):
    need(shutil.which("meson") and shutil.which("pkg-config"), "meson and pkg-config")
    # `meson install` writes a log in the build folder, which an ordinary user may not: follow its plan instead.
    root = box.top / "root"
    for source, target in json.loads((BUILD / "meson-info/intro-installed.json").read_text()).items():
        if os.path.isfile(source):
            Path(f"{root}{target}").parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, f"{root}{target}")
    library = beneath(root, "libstile.so.0.*")[0]
    for name in "libstile.so", "libstile.so.0":
        library.with_name(name).unlink(missing_ok=True)
        library.with_name(name).symlink_to(library.name)
    variables = {"LD_LIBRARY_PATH": str(library.parent), **sanitizer_variables(box)}
    box.host(f"cc {SOURCE}/examples/call_tool.c $(pkg-config --cflags --libs stile) -o ../call_tool",
             env={"PKG_CONFIG_LIBDIR": str(beneath(root, "stile.pc")[0].parent), "PKG_CONFIG_SYSROOT_DIR": str(root)})
    command = (box.top / "call_tool", "terminal", '{"command": "echo $((6 * 7))"}')
    assert "42" in run(box, *command, input="y\n", **variables).stdout

    beneath(root, "bin/stile")[0].write_text("#!/bin/sh\necho 'stile: not today' >&2\n")
    assert run(box, *command, **variables).stderr == "call_tool: not today\n"


def run_agent(box, replies, *flags, input=""):
    (box.top / "script").write_text(json.dumps(replies))
    namespace = ["unshare", "--net", *([] if IS_ROOT else ["--map-current-user", "--keep-caps"])]
    done = run(box, *namespace, sys.executable, Path(__file__).with_name("scripted_model.py"), box.top / "script",
               box.top / "log", SOURCE / "examples/agent.py", "scripted", "Greet the world", *flags, input=input,
               PYTHONPATH=str(SOURCE / "sdk/python"), PYTHONDONTWRITEBYTECODE="1", STILE_PROGRAM=STILE,
               OPENAI_API_KEY="fake-key")
    assert (box.top / "log").exists(), done.stderr
    return done, json.loads((box.top / "log").read_text())


def asks_for(*calls):
    return {"role": "assistant", "content": None, "tool_calls": [
        {"id": f"call{i}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for i, (name, arguments) in enumerate(calls)]}


def test_the_python_agent(box):
    done, requests = run_agent(box, [
        asks_for(("write_file", '{"path": "greeting", "content": "héllo"}'), ("terminal", '{"command": ')),
        asks_for(("terminal", '{"command": "cat greeting; printenv OPENAI_API_KEY"}'),
                 ("delete_file", '{"path": "greeting"}')),
        {"role": "assistant", "content": "Done."}], "--ask", input="y\n")
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert (box.ws / "greeting").read_text() == "héllo"
    last = requests[-1]
    assert (last["path"], last["model"]) == ("/v1/chat/completions", "scripted")
    assert last["authorization"] == "Bearer fake-key"
    assert last["tools"] == json.loads(box.stile("tools", "--ask", "--format", "openai").stdout)
    answers = [message for message in last["messages"] if message["role"] == "tool"]
    assert [answer["tool_call_id"] for answer in answers] == ["call0", "call1"] * 2
    _, broken, shown, refused = (answer["content"] for answer in answers)
    assert "not valid JSON" in broken and "héllo" in shown and "fake-key" not in shown and "denied" in refused


@pytest.mark.parametrize("flags, why", [((), "500"), (("--atuo",), "--atuo")])
def test_the_python_agent_reports_a_failing_endpoint_or_a_bad_flag(box, flags, why):
    done, _ = run_agent(box, [], *flags)
    assert done.returncode == 1 and done.stderr.startswith("agent: ") and why in done.stderr
