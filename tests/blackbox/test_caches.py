"""What the user has installed works inside, offline. Downloads go to a private layer, and logins stay outside."""
import json
import os
import shutil
import subprocess

import pytest

from harness import IS_ROOT, beneath, in_mount_namespace, need
from mcp_client import Mcp
from networked import net_fixture  # noqa: F401
from registrylab import CLIENTS, LOGIN, MANAGERS, NPMRC, SITE, publish
from secretlab import TOKEN, Forge, forge_fixture  # noqa: F401

ALLOWED = ("--auto", "--allow-host", "a.lab.test")
SEARCH = f"grep -rlsaE '{TOKEN[:9]}(){TOKEN[9:]}' /etc /.cargo /run /tmp /proc/[0-9]*/environ ~ . || true"
CACHE = ".npm/_cacache"
STATE_ON_OVERLAY = "mkdir -p ~/{l,u,w,.local/state}; mount -t overlay -o " \
    "lowerdir=$HOME/l,upperdir=$HOME/u,workdir=$HOME/w x ~/.local/state"


def plant(box, files):
    for path, text in files.items():
        (box.home / path).parent.mkdir(parents=True, exist_ok=True)
        (box.home / path).write_text(text)


def content(box):
    return {path: path.read_bytes() for path in beneath(box.home) if path.is_file() and box.state not in path.parents}


@pytest.fixture(name="registry")
def registry_fixture(net, forge):
    del net.env["TOKEN"]
    net.env.update(dict.fromkeys(("NODE_EXTRA_CA_CERTS", "PIP_CERT", "npm_config_cafile"), str(net.lab.certificate)))
    publish(forge)
    return forge


@pytest.mark.heavy
@pytest.mark.parametrize("name", CLIENTS)
def test_the_hosts_cache_serves_offline_and_the_login_works_from_outside(net, registry, name):
    client = CLIENTS[name]
    client.set_up(net)
    if name == "cargo":
        net.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
        version = net.host("cargo --version").split()[1].split(".")
        need(int(version[1]) >= 74, "cargo 1.74, for a private sparse registry")
    trust = ""
    if name == "maven":
        net.host(f"keytool -importcert -noprompt -file $SSL_CERT_FILE -keystore {net.top}/store -storepass secret")
        trust = f"export MAVEN_OPTS='-Djavax.net.ssl.trustStore={net.top}/store " \
            "-Djavax.net.ssl.trustStorePassword=secret';"
    assert net.in_lab(trust + client.command("one")) == "one"
    net.host("rm -rf tmp.*")
    before = content(net)
    assert net.out(client.command("one", offline=True), "--auto") == "one"
    assert net.out(f"({client.command('two')}); {SEARCH}", *ALLOWED) == "two"
    assert net.out(client.command("two", offline=True), "--auto") == "two"
    assert content(net) == before
    assert net.run(client.command("one", offline=True), "--auto", "--no-host-caches")["exit_code"] != 0


@pytest.mark.heavy
def test_gradle(net):
    need((MANAGERS / "bin/gradle").exists(), "Gradle")
    forge = Forge(net, 80, tls=False)
    forge.is_known = lambda _: True
    publish(forge)
    plant(net, {".gradle/gradle.properties": f"org.gradle.workers.max=1\npassword={TOKEN}\n"})
    (net.ws / "settings.gradle").touch()
    (net.ws / "build.gradle").write_text("""configurations { used }; dependencies { used 'corp:one:1@jar' }
        repositories { maven { url = 'http://a.lab.test/maven'; allowInsecureProtocol = true } }
        print(configurations.used.singleFile.text + gradle.startParameter.maxWorkerCount); tasks.register('x')""")
    net.env["PATH"] += f":{MANAGERS}/bin"
    script = "GRADLE_USER_HOME=~/.gradle gradle -q --no-daemon x"
    assert net.in_lab(script) == "one1"
    assert net.out(f"{script} --offline; {SEARCH}", "--auto") == "one1"


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["pnpm", "pnpm9"])
def test_a_pnpm_install_from_either_side_works_on_the_other(box, name):
    CLIENTS[name].set_up(box)
    pnpm = CLIENTS[name].script.split("; ")[1].split(" add")[0]
    box.host("""for p in a b c; do mkdir -p package; echo '{"name":"'$p'","version":"1.0.0"}' >package/package.json
             tar czf $p.tgz package; done; rm -r package; echo {} >package.json""")
    box.out(f"{pnpm} add --offline ./a.tgz", "--auto")
    box.host(f"{pnpm} add --offline ./b.tgz")
    box.out(f"{pnpm} add --offline ./c.tgz", "--auto")
    assert box.host("ls node_modules; test ! -e .pnpm-store").split() == ["a", "b", "c"]


@pytest.mark.heavy
def test_pre_commit_finds_hooks_that_the_host_installed_later_too(box):
    need(shutil.which("pre-commit"), "pre-commit")
    box.env["XDG_CACHE_HOME"] = str(box.home / "elsewhere")
    box.host("git init -q; touch a; git add a")
    for word in "first", "second":
        box.host(f"""git init -q ../{word}; cd ../{word}
            echo '- {{id: t, name: {word}, entry: echo, language: system}}' >.pre-commit-hooks.yaml
            git add .; git commit -qm x; git tag v1.0; cd ../ws
            echo 'repos: [{{repo: {box.top}/{word}, rev: v1.0, hooks: [{{id: t}}]}}]' >.pre-commit-config.yaml
            git add .; pre-commit install-hooks; rm -rf ../{word}""")
        assert box.out("pre-commit run -a", "--auto").startswith(word)


def test_no_token_in_or_beside_a_cache_is_inside(box):
    clone = f'[remote "origin"]\nurl = {LOGIN}/r.git\n'
    for client in CLIENTS.values():
        plant(box, client.settings)
    kept = [".cargo/registry/cache/a", ".cargo/git/db/b/config", "go/pkg/mod/a", ".cache/pip/wheels/a", ".cache/uv/a",
            ".cache/pre-commit/repo2/a", CACHE + "/a", ".local/share/pnpm/store/a", ".cache/pnpm/a", ".m2/repository/a",
            ".gradle/caches/modules-2/a", ".local/lib/python3.11/site-packages/a"]
    plant(box, dict.fromkeys(kept, "ssh://git@host/mark"))
    plant(box, dict.fromkeys([
        ".cargo/git/db/a/config", ".cargo/git/db/a/FETCH_HEAD", ".cargo/registry/index/a/config.json",
        ".npm/_logs/a.log",
        "go/pkg/mod/cache/vcs/1/config", "go/pkg/mod/cache/vcs/1.info", ".cache/uv/git-v0/db/1/.git/config", ".netrc",
        ".cache/pre-commit/repo1/.git/config", ".cache/pre-commit/pre-commit.log", ".cache/pip/.netrc", ".pypirc",
        ".local/share/uv/credentials/credentials.toml", ".config/pnpm/rc", ".config/pnpm/auth.ini",
        ".m2/settings-security.xml", ".gradle/gradle.properties", ".gradle/init.d/a.gradle", ".gradle/daemon/a.log",
        ".gradle/caches/9/cc-keystore/a", ".cache/other/a", ".m2/repository/credentials"], clone))
    plant(box, {".config/mise/config.toml": f'[tools]\nnode = "20"\n[env]\nKEY = "{TOKEN}"\n'})
    for mode in "--safe", "--auto":
        assert box.out(SEARCH, mode) == ""
        assert sorted(box.out("cd; grep -rl host/mark .", mode).split()) == sorted("./" + path for path in kept)
    listed = [one["path"] for one in json.loads(box.stile("doctor", "--json").stdout)["home"] if one["kind"] == "cache"]
    assert len(listed) == len(kept) and all(any(str(box.home / path).startswith(one) for one in listed)
                                            for path in kept)
    assert box.out("grep -rl host/mark ~; true", "--no-host-caches") == ""
    assert "cache" not in box.stile("doctor", "--no-host-caches").stdout


@pytest.mark.parametrize("flags", [(), ("--mediate",)])
@pytest.mark.parametrize("setup", ["", "mkdir -p ~/mounted; mount -t tmpfs none ~/mounted"],
                         ids=["plain", "mount in HOME"])
def test_changes_stay_in_the_layer_and_a_read_only_calls_end_with_it(box, setup, flags):
    plant(box, {f"{CACHE}/a": "host\n", f"{CACHE}/b": "host\n", "go/pkg/mod/c": "host\n"})
    before, options = content(box), {"wrapper": in_mount_namespace(setup)}
    box.out(f"cd ~/{CACHE}; echo own >>a; rm b; echo own >~/go/pkg/mod/d; touch ~/go/x", "--auto", *flags, **options)
    look = f"cd ~/{CACHE}; cat * ~/go/pkg/mod/*"
    assert box.out(f"{look}; awk 'BEGIN {{ system(\"echo lost | tee a >z\") }}'", **options).split() == ["host", "own",
                                                                                                         "host", "own"]
    assert box.out(look, "--auto", **options).split() == ["host", "own", "host", "own"]
    assert content(box) == before


@pytest.mark.parametrize("setup", ["", "mkdir -p ~/mounted; mount -t tmpfs none ~/mounted"],
                         ids=["plain", "mount in HOME"])
def test_a_read_only_call_leaves_nothing_in_a_layer_that_is_still_empty(box, setup):
    plant(box, {f"{CACHE}/a": "host\n"})
    before, options = content(box), {"wrapper": in_mount_namespace(setup)}
    write = f"cd ~/{CACHE}; cat a; awk 'BEGIN {{ system(\"echo lost | tee a >z\") }}'; cat a z"
    for _ in range(2):
        assert box.out(write, **options).split() == ["host", "lost", "lost"]
    assert box.out(f"cd ~/{CACHE}; cat *; touch y", "--auto", **options) == "host\n"
    assert box.out(f"ls ~/{CACHE}", **options) == "a\ny\n"
    assert content(box) == before


@pytest.mark.parametrize("then, own", [("true", []), ("mkdir c; echo own >c/own", ["own"])])
def test_a_cleaned_cache_stays_so_until_the_host_fills_its_own_again(box, then, own):
    plant(box, {f"{CACHE}/{name}/file": "old\n" for name in "abc"})
    look = f"cat ~/{CACHE}/*/*; true"
    box.host("sleep 0.02")
    box.out(f"cd ~/{CACHE}; rm -r *; {then}", "--auto")
    assert box.out(look, "--auto").split() == own
    box.host(f"rm -r ~/{CACHE}/*; sleep 0.02")
    plant(box, {f"{CACHE}/{name}/file": name + "\n" for name in "abc"})
    box.host("sleep 0.02")
    assert box.out(look).split() == box.out(look, "--auto").split() == [*"abc", *own]


def test_what_an_overlay_worked_in_does_not_pile_up(box):
    plant(box, {f"{CACHE}/a": "host\n"})
    counts = []
    for number in range(4):
        box.out(f"touch ~/{CACHE}/{number}", "--auto")
        counts.append(sum(1 + len(folders) for _, folders, _ in os.walk(next(box.state.glob("*/layers.v1/0/work")))))
    assert len(set(counts)) == 1 and not list(box.state.glob("*/layers.v1/0/work/*/spent"))


def test_a_session_shares_one_layer_and_sees_what_the_host_adds(box):
    plant(box, {f"{CACHE}/a": "host\n"})
    with Mcp(box, "--auto") as mcp:
        mcp.out(f"bash -c 'echo own >~/{CACHE}/b; ! cat ~/{CACHE}/later'")
        plant(box, {f"{CACHE}/later": "later\n"})
        assert mcp.out(f"bash -c 'cat ~/{CACHE}/{{a,b,later}}'").split() == ["host", "own", "later"]
        assert mcp.call("read_file", path=f"~/{CACHE}/b")["status"] == "ok"
        # Another stile cannot share the layer.
        assert box.out(f"cd ~/{CACHE}; touch beside; echo *", "--auto") == "a beside later\n"
    assert box.out(f"cd ~/{CACHE}; echo *") == "a b later\n"


def test_earlier_downloads_survive_when_the_host_gets_that_cache(box):
    box.out(f"mkdir -p ~/{CACHE}; echo own >~/{CACHE}/a", "--auto")
    plant(box, {f"{CACHE}/b": "host\n"})
    assert box.out(f"cat ~/{CACHE}/*") == "own\nhost\n"


@pytest.mark.skipif(not IS_ROOT, reason="only root can give a folder to any group")
def test_a_cache_in_a_folder_of_another_group_takes_downloads(box):
    """An ordinary user's sandbox knows one group, as this one does."""
    plant(box, {f"{CACHE}/a": "host\n"})
    box.host(f"chgrp 4242 ~/.npm ~/{CACHE}")
    assert box.out(f"echo own >~/{CACHE}/b; cat ~/{CACHE}/*", "--auto",
                   wrapper=["unshare", "--map-root-user"]) == "host\nown\n"


def test_a_cache_that_a_variable_moves_is_found_and_can_be_hidden_in_part(box):
    plant(box, {"data/mod/open": "x", "data/mod/private/a": TOKEN})
    box.env["GOMODCACHE"] = str(box.home / "data/mod")
    assert box.out(f"ls ~/go/pkg/mod; {SEARCH}", "--hide", box.home / "data/mod/private") == "open\nprivate\n"
    assert box.out("ls ~/go/pkg/mod; true", "--hide", box.home / "data") == ""


@pytest.mark.parametrize("place", ["~", "~/.ssh", "~/.local/state", "{top}", "{top}/ws/link"])
def test_a_variable_or_link_cannot_make_a_cache_of_something_else(box, place):
    plant(box, {".ssh/key": TOKEN, "other/key": TOKEN})
    (box.ws / "link").symlink_to(box.home / "other")
    box.env["UV_CACHE_DIR"] = place.format(top=box.top).replace("~", str(box.home))
    assert box.out("ls -A ~/.cache/uv; true") == ""


def test_the_layers_count_towards_the_budget_of_the_private_home(box):
    plant(box, {f"{CACHE}/a": "host\n"})
    box.out(f"head -c 1M /dev/zero >~/{CACHE}/large", "--auto", *box.policy(home_budget="256K"))
    assert box.stile("state", "prune").returncode == 0
    assert box.out(f"ls ~/{CACHE}") == "a\n"


def test_pip_installs_for_the_user_inside(net, registry):
    CLIENTS["pip"].set_up(net)
    install = "/usr/bin/python3 -m pip install -q --disable-pip-version-check --break-system-packages --user"
    net.in_lab(f"mkdir -p ~/.local/bin; {install} one")
    net.env["PATH"] += f":{net.home}/.local/bin"
    net.out(f"{install} two; touch ~/.local/bin/new", *ALLOWED)
    assert net.out("cat ~/.local/lib/*/*/{one,two}.py; ls ~/.local/bin") == "onetwonew\n"
    assert net.host("cat ~/.local/lib/*/*/*.py; ls ~/.local/bin") == "one"


def test_a_login_may_only_download_from_its_registry(net, registry):
    plant(net, NPMRC)
    send = 'curl -sS -o /dev/null -w "%{http_code} " -H "Authorization: Bearer $(sed -n s/.*Token=//p ' \
        '/etc/stile/npmrc)"'
    script = f"{send} {SITE}/npm/one.tgz; {send} -X PUT {SITE}/npm/one; {send} {SITE}/api/keys"
    assert net.out(script, *ALLOWED) == "200 403 403 "
    assert [one.path for one in registry.seen] == ["/npm/one.tgz"]
    assert "earned" not in net.out(f"{send} -D- {SITE}/npm/one.tgz", *ALLOWED)


def test_other_requests_to_a_registrys_host_pass_as_without_a_login(net, registry):
    plant(net, NPMRC)
    registry.tokens.append("another")
    assert net.out(f"curl -sS -d x -H 'Authorization: Bearer another' {SITE}/api/issues", *ALLOWED) == "ok"


@pytest.mark.parametrize("flags", [("--auto",), ("--allow-host", "a.lab.test"),
                                   ("--auto", "--allow-host", "b.lab.test"),
                                   (*ALLOWED, "--revoke", "secrets"), (*ALLOWED, "--no-network")])
def test_a_login_is_left_out_unless_its_host_is_allowed(net, flags):
    plant(net, NPMRC)
    assert net.out("cat /etc/stile/npmrc", *flags) == f"@team:registry={SITE}/npm/\n"


def test_a_login_that_the_operator_passes_or_binds_is_left_to_them(net, registry):
    plant(net, {".npmrc": "//a.lab.test/npm/:_authToken=${NPM_TOKEN}\n"})
    net.env["NPM_TOKEN"] = TOKEN
    assert "authToken" in net.out("cat /etc/stile/npmrc", *ALLOWED)
    assert net.out("echo $NPM_TOKEN", *ALLOWED, "--env", "NPM_TOKEN") == TOKEN + "\n"
    assert net.out(f'curl -sS -H "Authorization: $NPM_TOKEN" -X PUT {SITE}/x', "--auto", "--secret",
                   "NPM_TOKEN@a.lab.test") == "ok"


def test_doctor_says_when_the_caches_cannot_be_layered(box):
    need(IS_ROOT or subprocess.run(["unshare", "-rm", "true"], check=False).returncode == 0, "a mount namespace")
    plant(box, {f"{CACHE}/a": "host\n"})
    wrapper = in_mount_namespace(STATE_ON_OVERLAY)
    done = box.stile("doctor", wrapper=wrapper)
    assert "notice  caches" in done.stdout and "notice  caches" not in box.stile("doctor").stdout
    assert box.out(f"ls ~/{CACHE}; true", wrapper=wrapper) == ""
    assert box.out(f"touch ~/{CACHE}/own; ls ~/{CACHE}", "--auto", wrapper=wrapper) == "own\n"


def test_a_link_in_a_layer_does_not_lead_stile_out_of_its_state(box):
    (box.top / "outside").mkdir()
    box.out("mkdir -p ~/.cargo/registry; touch ~/.cargo/registry/planted", "--auto")
    plant(box, {"cache/a": "host\n"})
    box.out(f"ln -s {box.top}/outside ~/.cache/pip/cargo", "--auto", env={"PIP_CACHE_DIR": str(box.home / "cache")})
    plant(box, {"cache/cargo/registry/b": "host\n"})
    box.out("true", "--auto", env={"CARGO_HOME": str(box.home / "cache/cargo")})
    assert not list((box.top / "outside").iterdir())


def test_a_read_path_in_a_cache_is_shown_though_a_command_removed_it(box):
    plant(box, {".m2/repository/org/corp/a": "host\n"})
    shown = box.home / ".m2/repository/org/corp"
    box.out("rm -r ~/.m2/repository/org", "--auto")
    for mode in "--safe", "--auto":
        assert box.out(f"cat {shown}/a", mode, "--read", shown) == "host\n"


def test_a_toolchain_and_a_read_path_in_a_cache_are_shown_without_a_layer(box):
    need(IS_ROOT or subprocess.run(["unshare", "-rm", "true"], check=False).returncode == 0, "a mount namespace")
    plant(box, {".m2/wrapper/dists/a/bin/tool": "echo tool\n", ".m2/repository/org/a": "host\n"})
    (box.home / ".m2/wrapper/dists/a/bin/tool").chmod(0o755)
    box.env["PATH"] += f":{box.home}/.m2/wrapper/dists/a/bin"
    options = {"wrapper": in_mount_namespace(STATE_ON_OVERLAY)}
    assert box.out("tool", "--auto", **options) == "tool\n"
    assert box.out("cat ~/.m2/repository/org/a", "--read", box.home / ".m2/repository/org", **options) == "host\n"


@pytest.mark.parametrize("put", ["touch", "ln -s /usr"])
def test_what_a_command_left_in_the_way_of_a_cover_does_not_stop_later_calls(box, put):
    plant(box, {".cargo/git/db/a/HEAD": "x"})
    box.out(f"rm -r ~/.cargo/git/db; {put} ~/.cargo/git/db", "--auto")
    plant(box, {".cargo/git/db/a/config": f"url = {LOGIN}/r.git"})
    assert box.out(SEARCH) == ""


def test_a_cache_that_holds_another_tools_is_not_shown(box):
    plant(box, {"all/cargo/credentials.toml": TOKEN, "all/cargo/git/db/a/config": f"url = {LOGIN}/r.git"})
    box.env.update(PIP_CACHE_DIR=str(box.home / "all"), CARGO_HOME=str(box.home / "all/cargo"))
    assert box.out(f"ls ~/.cargo/git; {SEARCH}") == "db\n"


@pytest.mark.parametrize("cache, record", [(CACHE, ".npmrc"), (".local/share/pnpm/store", ".npmrc"),
                                           (".cache/pre-commit", ".cache/pre-commit/db.db")])
def test_a_cache_whose_index_records_a_login_is_not_shown(box, cache, record):
    plant(box, {f"{cache}/a": "mark", record: "\0registry=https://corp.test/"})
    assert box.out(f"cat ~/{cache}/a") == "mark"
    plant(box, {record: f"\0registry=https://me:{TOKEN}@corp.test/"})
    assert box.out(f"ls ~/{cache}; true") == ""


def test_a_layer_is_made_when_the_launcher_is_slower_than_its_clone(box):
    need(shutil.which("strace"), "strace")
    plant(box, {f"{CACHE}/a": "host\n"})
    late = ["strace", "-fqq", "-o", "/dev/null", "-e", "trace=clone3", "-e", "inject=clone3:delay_exit=200ms"]
    result = box.call("terminal", {"command": f"cat ~/{CACHE}/a"}, wrapper=late, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert (result["status"], result["stdout"]) == ("ok", "host\n"), result


@pytest.mark.parametrize("on_path", [False, True])
def test_a_user_package_is_not_mixed_with_the_hosts_later_version(box, on_path):
    site = ".local/lib/python3.11/site-packages"
    plant(box, {f"{site}/other.py": "", ".local/bin/other": ""})
    if on_path:
        box.env["PATH"] = f"{box.home}/.local/bin:{box.env['PATH']}"
    box.out(f"bash -c 'cd ~/{site}; mkdir p p-1.dist-info; echo 1 >p/version'", "--auto")
    plant(box, {f"{site}/p/__pycache__/a.pyc": ""})
    assert box.out(f"cat ~/{site}/p/version", "--auto") == "1\n"
    plant(box, {f"{site}/p/version": "2\n", f"{site}/p-2.dist-info/RECORD": ""})
    assert box.out(f"cd ~/{site}; ls; cat p/version", "--auto") == "other.py\np\np-2.dist-info\n2\n"
