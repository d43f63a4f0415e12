"""What stile obeys or runs unconfined must lie where no call can write."""
import json
import resource
import shutil
import subprocess

import pytest

from harness import BUILD, PATIENCE, need
from mcp_client import Mcp


def plant_policy(box, folder):
    (box.home / "secret").write_text("canary")
    (folder / "stile").mkdir(parents=True)
    (folder / "stile/policy.json").write_text(json.dumps({"version": 1, "read": ["~/secret"], "protect": ["."]}))


def refusal(box, *flags, **options):
    done = box.stile("run", *flags, "-c", "echo ran; cat ~/secret", **options)
    assert (done.returncode, done.stdout) == (125, "")
    return done.stderr


@pytest.mark.parametrize("way", ["directly", "link in", "link out", "add-dir"])
def test_a_default_policy_in_a_root_is_refused(box, way):
    place = box.top / "outside" if way in ("link out", "add-dir") else box.ws / "settings"
    named = {"link in": box.top / "link", "link out": box.ws / "link"}.get(way, place)
    plant_policy(box, place)
    if named != place:
        named.symlink_to(place)
    flags = ["--add-dir", place] if way == "add-dir" else []
    assert "XDG_CONFIG_HOME" in refusal(box, *flags, env={"XDG_CONFIG_HOME": str(named)})


def test_a_default_policy_elsewhere_or_a_named_one_is_obeyed(box):
    plant_policy(box, box.ws / "settings")
    assert box.out("cat ~/secret", "--policy", "settings/stile/policy.json") == "canary"
    plant_policy(box, box.home / ".config")
    assert box.out("cat ~/secret") == "canary"
    assert box.stile("tools", cwd=box.home).returncode == 0


@pytest.mark.parametrize("variable", ["HOME", "XDG_STATE_HOME"])
def test_state_behind_a_link_in_a_root_is_refused(box, variable):
    (box.top / "outside").mkdir()
    (box.ws / "link").symlink_to(box.top / "outside")
    assert f"Point {variable} outside" in refusal(box, env={variable: str(box.ws / "link")})
    assert not list((box.top / "outside").iterdir())


def install(programs, helpers):
    built = [path.name for path in BUILD.glob("stile-*") if path.is_file()]
    for folder, names in (programs, ["stile"]), (helpers, built):
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            shutil.copy(BUILD / name, folder)
    return programs / "stile"


def run_with(box, stile, *flags, script="true"):
    return subprocess.run([stile, "run", *map(str, flags), "-c", script], cwd=box.ws, env=box.env, text=True,
                          stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE, start_new_session=True)


def test_helpers_that_a_call_could_write_are_refused(box):
    stile = install(box.ws / "out/build", box.ws / "out/build")
    (box.ws / "src").mkdir()
    for flags in ["--auto"], ["--ask"], ["--grant", "workspace:write"], ["--auto", "--protect", "out/build/stile"]:
        done = run_with(box, stile, *flags)
        assert done.returncode == 125 and "--protect out/build," in done.stderr
    (box.ws / "attempts").write_text("! touch out/build/stile-fetch && ! mv out/build out/old && ! mv out old")
    for flags in ["--safe"], ["--auto", "--writable", "src"], ["--auto", "--protect", "out/build"]:
        done = run_with(box, stile, *flags, script="sh attempts")
        assert done.returncode == 0, done.stderr


def test_a_link_on_the_way_to_a_helper_is_refused(box):
    stile = install(box.top / "prefix/bin", box.top / "real/stile")
    (box.top / "prefix/libexec").symlink_to(box.top / "real")
    assert run_with(box, stile, "--auto").returncode == 0
    assert "could write" in run_with(box, stile, "--auto", "--add-dir", box.top / "real").stderr
    (box.ws / "hop").symlink_to(box.top / "real")
    (box.top / "prefix/libexec").unlink()
    (box.top / "prefix/libexec").symlink_to(box.ws / "hop")
    assert "could write" in run_with(box, stile, "--auto").stderr


@pytest.mark.parametrize("limit", ["300", "none"])
def test_a_low_soft_descriptor_limit_fails_no_call(box, limit):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    need(hard >= 4096, "a hard limit of 4096 descriptors")
    with Mcp(box, "--auto", "--nofile", limit, wrapper=["prlimit", f"--nofile=128:{hard}"]) as mcp:
        for _ in range(16):
            assert mcp.call("terminal", command="touch started; sleep 600", background=True)["status"] == "ok"
        assert mcp.out("ulimit -Sn; ulimit -Hn") == (f"128\n{hard}\n" if limit == "none" else "300\n300\n")
