"""The user's registries, git identity, certificates, proxy and host names hold inside, without their secrets."""
import json
import re
import shutil
import subprocess

import pytest

from harness import IS_ROOT, need
from mcp_client import Mcp
from netlab import PRIVATE, PUBLIC
from networked import greet, net_fixture, python  # noqa: F401
from registrylab import MANAGERS

TOKEN = "fake-registry-login"
LOGIN = f"https://me:{TOKEN}@corp.test"
SETTINGS = {
    ".npmrc": f"; {TOKEN}\n@corp:registry={LOGIN}/npm/ ; {TOKEN}\n//corp.test/npm/:_authToken={TOKEN}\nother={TOKEN}\n",
    ".config/pip/pip.conf": f"[global]\nproxy = {LOGIN}\n  {TOKEN}\nindex-url = {LOGIN}/simple\nextra-index-url =\n"
                            f"    {LOGIN}/one\n    https://corp.test/two\n[install]\nno-index: true\n",
    ".config/uv/uv.toml": f'extra-index-url = [\n  "{LOGIN}/one",\n]\nnote = """\nindex-url = "{TOKEN}"\n"""\n'
                          f'[[index]]\nurl = "{LOGIN}/a"\n[[index]]\nurl = "https://corp.test/b"\n',
    ".cargo/config.toml": f'[registries.corp]\nindex = "sparse+{LOGIN}/index/"#{TOKEN}\ntoken = "{TOKEN}"\n'
                          '[source.crates-io]\nreplace-with = "kept"\n[source.kept]\ndirectory = "/nowhere/vendor"\n',
    ".config/go/env": f"GOPROXY={LOGIN}/go,direct\nGOPRIVATE=corp.test/*\nGOAUTH={TOKEN}\n",
}


def plant(box, change=lambda text: text):
    for path, text in SETTINGS.items():
        (box.home / path).parent.mkdir(parents=True, exist_ok=True)
        (box.home / path).write_bytes(change(text).encode())


@pytest.mark.parametrize("change", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip()],
                         ids=["plain", "windows"])
def test_package_managers_know_the_users_registries(box, change):
    need(all(map(shutil.which, ("npm", "go", "cargo"))), "npm, go and cargo")
    plant(box, change)
    box.env["PATH"] += ":" + shutil.which("npm").rpartition("/")[0]
    assert box.out("npm config get @corp:registry; go env GOPROXY GOPRIVATE").split() == [
        "https://corp.test/npm/", "https://corp.test/go,direct", "corp.test/*"]
    assert box.out("/usr/bin/python3 -m pip config list | grep -v ^:env:").splitlines() == [
        r"global.extra-index-url='\nhttps://corp.test/one\nhttps://corp.test/two'",
        "global.index-url='https://corp.test/simple'", "install.no-index='true'"]
    read = "import json, tomllib; print(json.dumps(tomllib.load(open('/etc/uv/uv.toml', 'rb'))))"
    assert json.loads(box.out(f'/usr/bin/python3 -c "{read}"')) == {
        "extra-index-url": ["https://corp.test/one"],
        "index": [{"url": "https://corp.test/a"}, {"url": "https://corp.test/b"}]}
    built = box.run("cargo init -q --vcs none --name x; echo 'a = \"1\"' >>Cargo.toml; cargo build", "--auto")
    assert "/nowhere/vendor" in built["stderr"]


def test_no_login_of_a_registry_is_inside(box):
    plant(box)
    box.env.update(PIP_INDEX_URL=f"{LOGIN}/variable", UV_INDEX=f"https://corp.test/?token={TOKEN}")
    seen = box.out("env; grep -rsh '' /etc/stile /etc/xdg /etc/pip.conf /etc/uv /.cargo ~; true")
    assert "PIP_INDEX_URL=https://corp.test/variable" in seen and "@corp:registry" in seen and TOKEN not in seen
    listed = json.loads(box.stile("doctor", "--json").stdout)["home"]
    assert {one["path"] for one in listed if one["kind"] == "registry-settings"} == {
        str(box.home / path) for path in SETTINGS}


def test_settings_that_are_hidden_or_in_the_workspace_are_not_copied(box):
    plant(box)
    assert "corp.test" not in box.out("cat /etc/stile/npmrc; true", "--hide", box.home / ".npmrc")
    (box.home / ".npmrc").rename(box.ws / "npmrc")
    (box.home / ".npmrc").symlink_to(box.ws / "npmrc")
    assert "corp.test" not in box.out("cat /etc/stile/npmrc; true")


def test_build_variables_pass_and_the_operators_flag_wins(box):
    box.env.update(CI="1", NODE_ENV="test", PYTHONPATH="src", RUSTFLAGS="-g", GOPROXY="off")
    assert box.out("echo $CI $NODE_ENV $PYTHONPATH $RUSTFLAGS $GOPROXY", "--env", "GOPROXY=direct") == (
        "1 test src -g direct\n")


@pytest.mark.parametrize("condition", ["gitdir:**/ws/inner/", "gitdir/i:**/WS/INNER/", "onbranch:work",
                                       "hasconfig:remote.*.url:https://corp.test/**"])
def test_git_picks_the_identity_for_each_repository(box, condition):
    (box.home / "work").write_text(f"[user]\nemail = work@example.invalid\n[http]\nextraHeader = {TOKEN}\n")
    with open(box.home / ".gitconfig", "a") as file:
        file.write(f'[includeIf "{condition}"]\npath = work\n')
    box.host("git init -q; git init -q -b work inner; git -C inner remote add origin https://corp.test/a.git")
    script = "git config user.email; git -C inner config user.email"
    assert box.out(script) == box.host(script) == "dev@example.invalid\nwork@example.invalid\n"
    assert TOKEN not in box.out("git -C inner config -l; cat /etc/stile/*")


def test_a_commit_that_should_be_signed_is_refused_without_a_key(box):
    box.host("git init -q; git commit -q --allow-empty -m one; git config --global commit.gpgsign true")
    result = box.run("git commit -q --allow-empty -m two", "--auto")
    assert result["exit_code"] == 128 and "--sign-commits" in " ".join(result["notes"])
    box.out("git commit -q --allow-empty --no-gpg-sign -m three", "--auto")
    assert box.host("git log --format=%s") == "three\none\n"


def test_the_operators_certificates_hold_without_the_key_beside_them(net):
    both = net.home / "corp.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-days", "2", "-subj", "/CN=corp.test", "-keyout", net.top / "key", "-out", net.top / "cert"],
                   check=True, capture_output=True)
    with open("/etc/ssl/certs/ca-certificates.crt") as system:
        both.write_text(system.read() + (net.top / "key").read_text() + (net.top / "cert").read_text())
    net.env.update(SSL_CERT_FILE=str(both), NODE_EXTRA_CA_CERTS=str(both))
    seen = net.out(f"openssl verify --no-CApath <<E\n{(net.top / 'cert').read_text()}E\n"
                   "cat $NODE_EXTRA_CA_CERTS >/tmp/all; tail -n 40 /tmp/all; grep -c PRIVATE /tmp/all; true")
    assert seen.startswith("stdin: OK") and (net.top / "cert").read_text() in seen and seen.endswith("\n0\n")


def test_certificates_that_a_folder_or_a_setting_names_hold_too(box):
    box.host("""cd; mkdir certs; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \\
            -subj /CN=corp.test -keyout key -out certs/corp.pem 2>/dev/null
        cp certs/corp.pem "$OLDPWD"; cat key >>certs/corp.pem; openssl rehash certs
        git config --global http.https://corp.test.sslCAInfo '~/certs/corp.pem'
        echo 'cafile=${HOME}/certs/corp.pem' >.npmrc
        mkdir .pip; printf '[global]\\ncert = %s\\n' ~/certs/corp.pem >.pip/pip.conf""")
    box.env["SSL_CERT_DIR"] = f"/etc/ssl/certs:{box.home}/certs"
    script = """openssl verify corp.pem
        gits=$(git config http.https://corp.test.sslCAInfo)
        for file in $NODE_EXTRA_CA_CERTS $PIP_CERT $gits ${SSL_CERT_DIR#*:}/*; do
            cmp $file corp.pem && echo same
        done"""
    assert box.out(script).split() == ["corp.pem:", "OK"] + ["same"] * 4


@pytest.mark.parametrize("variable, inside, path", [
    ("SSL_CERT_FILE", "SSL_CERT_FILE", "corp.pem"), ("SSL_CERT_FILE", "SSL_CERT_FILE", "../home/corp.pem"),
    ("CURL_CA_BUNDLE", "CURL_CA_BUNDLE", "{home}/trusted.pem"),
    ("CARGO_HTTP_CAINFO", "CARGO_HTTP_CAINFO", "{home}/corp.pem"),
    ("npm_config_cafile", "NODE_EXTRA_CA_CERTS", "{home}/corp.pem")])
def test_certificates_hold_in_other_forms(box, variable, inside, path):
    box.host("""cd; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \\
            -subj /CN=corp.test -keyout key -out corp.pem 2>/dev/null; cp corp.pem "$OLDPWD"
        openssl x509 -in corp.pem -trustout -addtrust serverAuth | cat key - >trusted.pem""")
    box.env[variable] = path.format(home=box.home)
    script = f"! grep PRIVATE ${inside} && openssl verify -purpose sslserver -CAfile ${inside} corp.pem"
    assert box.out(script) == "corp.pem: OK\n"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_a_link_in_the_workspace_to_certificates_tells_nothing_of_the_host(box, variable):
    box.host("mkdir ~/there")
    for folder in ("there", "missing"):
        box.host(f"ln -sfn {box.home}/{folder}/{'../' * 9}etc/ssl/certs link")
        assert box.out(f"echo ${variable}", env={variable: f"{box.ws}/link"}) == f"{box.ws}/link\n"


def test_cargos_own_certificates_give_way_to_a_sessions(box):
    (box.ws / "corp.pem").touch()
    box.env.update(CARGO_HTTP_CAINFO=str(box.ws / "corp.pem"), FAKE="fake-0123456789")
    for flags, shown in (((), f"{box.ws}/corp.pem\n"), (("--secret", "FAKE@a.lab.test"), "\n")):
        assert box.out("echo $CARGO_HTTP_CAINFO", "--auto", *flags) == shown


def test_npm_has_no_cafile_of_its_own_that_would_win_over_the_users(box):
    need(shutil.which("npm"), "npm")
    box.host("echo cafile=/etc/ssl/certs/ca-certificates.crt >~/.npmrc")
    assert box.out("printenv NPM_CONFIG_GLOBALCONFIG; npm config get cafile", "--auto") == "/etc/stile/npmrc\nnull\n"


def test_a_variable_passes_if_its_setting_would_and_a_login_never_does(box):
    passed = dict(PIP_REQUIRE_HASHES="1", PIP_PRE="1", npm_config_legacy_peer_deps="true", NPM_CONFIG_PREFIX="/opt/a",
                  UV_NO_INDEX="1", UV_FROZEN="1", UV_PYTHON="pypy@3.9", CARGO_PROFILE_RELEASE_LTO="true",
                  MISE_JQ_VERSION="1.7", CMAKE_BUILD_TYPE="Release", CROSS_COMPILE="arm-", CARGO_TARGET_DIR="out",
                  CARGO_ENCODED_RUSTFLAGS="--cfg=mine", PIP_DRY_RUN="1", PIP_TARGET="libs", SKIP="flake8",
                  pnpm_config_ignore_scripts="true", npm_config_fetch_retries="0", PIP_ROOT="stage",
                  PIP_PREFIX="/opt/app")
    kept_out = dict(UV_INDEX_CORP_PASSWORD=TOKEN, CARGO_REGISTRIES_CORP_TOKEN=TOKEN, npm_config__auth=TOKEN,
                    PIP_PROXY=LOGIN, MISE_GITHUB_TOKEN=TOKEN, GOBIN=f"{box.home}/bin")
    box.env.update(passed, **kept_out)
    seen = dict(line.split("=", 1) for line in box.out("env").splitlines())
    assert {name: seen.get(name) for name in passed} == passed and not kept_out.keys() & seen.keys()


def test_a_prefix_passes_only_if_the_install_would_reach_the_host(box):
    for prefix, more, passes in [(box.home / "opt", {}, False), (box.ws / "opt", {}, True),
                                 ("/usr", {"DESTDIR": "stage"}, True), ("/usr", {"DESTDIR": str(box.home)}, False)]:
        box.env.update(more, PREFIX=str(prefix))
        assert box.out('echo "$PREFIX"') == (f"{prefix}\n" if passes else "\n")


def test_npm_finds_its_global_packages(box):
    need(shutil.which("npm"), "npm")
    box.env["PATH"] += f":{shutil.which('npm').rpartition('/')[0]}:{box.home}/.npm-global/bin"
    box.host("""cd; echo 'prefix=${HOME}/.npm-global' >.npmrc; mkdir -p .npm-global/{bin,lib/node_modules/mine}
        echo '{"name": "mine", "version": "1.2.3"}' >.npm-global/lib/node_modules/mine/package.json""")
    assert box.out("npm ls -g") == box.host("npm ls -g") and "mine@1.2.3" in box.out("npm ls -g")


def test_no_proxy_names_the_hosts_that_are_dialled_directly(net):
    net.lab.names["proxy.test"] = PRIVATE
    net.lab.serve(3128, lambda stream: (stream.recv(4096), stream.sendall(b"HTTP/1.1 200 OK\r\n\r\nproxied")), PRIVATE)
    net.lab.serve(2222, lambda stream: stream.sendall(b"direct"), PUBLIC)
    net.env["NO_PROXY"] = "other.test, .in.lab.test,port.lab.test:1"
    script = "for h in in a.in kin port; do cat </dev/tcp/$h.lab.test/2222; echo; done"
    assert net.out(script, "--auto", "--allow-host", "*.lab.test:2222", "--proxy", "proxy.test:3128").split() == [
        "direct", "direct", "proxied", "proxied"]


def test_a_failed_connection_names_the_proxy_that_was_not_used(net):
    net.env["HTTPS_PROXY"] = "http://proxy.test:3128"
    notes = net.run("cat </dev/tcp/a.lab.test/2222", "--auto", "--allow-host", "a.lab.test:2222")["notes"]
    assert "HTTPS_PROXY is not used" in " ".join(notes)


def test_loopback_names_lead_to_the_sandbox_unless_they_are_allowed_hosts(net):
    (net.lab.folder / "hosts").write_text(f"127.0.0.1 localhost App.test\tdb.test # gone.test\r\n{PRIVATE} far.test\n")
    script = "for h in app db gone far; do getent hosts $h.test | cut -d' ' -f1; done"
    assert net.out(script).split() == ["127.0.0.1", "127.0.0.1"]
    found = net.out(script, "--auto", "--allow-host", "db.test", "--allow-address", "127.0.0.1/32").split()
    assert len(found) == 2 and found[0] == "127.0.0.1" != found[1]


@pytest.mark.parametrize("script", [".venv/bin/python", "cat .venv/bin/python", "cat data/3"])
def test_a_link_that_leads_out_of_the_view_is_named(box, script):
    box.host("mkdir -p ~/pythons .venv/bin; cp /bin/true ~/pythons/3; ln -s ~/pythons/3 .venv/bin/python3;"
             "ln -s python3 .venv/bin/python; ln -s ../home/pythons data")
    assert f"--read {box.home}/pythons/3" in " ".join(box.run(script, "--auto")["notes"])


def test_the_identity_holds_without_the_systems_settings_and_global_ones_can_be_set(box):
    script = "GIT_CONFIG_NOSYSTEM=1 git config user.email"
    assert box.out(script) == box.out(script, "--auto") == "dev@example.invalid\n"
    box.out("git config --global user.email own@example.invalid", "--auto")
    assert box.out(script) == "own@example.invalid\n"


def test_the_folders_that_build_variables_name_are_shown_without_their_secrets(box):
    box.host(f"""cd; mkdir -p py sdk/{{lib/pkgconfig,include,etc}} terms/x .terminfo/y; echo 'print(7)' >py/mine.py
        echo {TOKEN} | tee py/.env sdk/etc/login; echo 'int a;' >sdk/include/mine.h
        printf 'Name: m\\nDescription: m\\nVersion: 1\\nCflags: -I%s/sdk/include\\n' ~ >sdk/lib/pkgconfig/mine.pc
        echo 'xmine|x,cols#11,' | tic -o terms -; echo 'ymine|y,cols#12,' | tic -o .terminfo -""")
    box.env.update(PYTHONPATH=f"src:{box.home}/py:{box.home}:{box.home}/.ssh", TERMINFO_DIRS=f"{box.home}/terms",
                   PKG_CONFIG_PATH=f"{box.home}/sdk/lib/pkgconfig")
    script = """python3 -m mine; echo '#include <mine.h>' | cc $(pkg-config --cflags mine) -xc -fsyntax-only - &&
        tput -T xmine cols; tput -T ymine cols"""
    assert box.out(f"{script}; grep -rs {TOKEN} ~; true") == box.host(script) == "7\n11\n12\n"


def test_mise_picks_the_users_version(box):
    need((MANAGERS / "bin/mise").exists(), "mise")
    box.host(f"""cd; mkdir -p .local/bin .config/mise .local/share/mise/installs/node/20.0.0/bin
        ln -s {MANAGERS}/bin/mise .local/bin; printf '[tools]\\nnode = "20.0.0"\\n' >.config/mise/config.toml
        cd .local/share/mise/installs/node/20.0.0/bin; printf '#!/bin/sh\\necho mine' >node; chmod +x node""")
    box.env["PATH"] = f"{box.home}/.local/share/mise/shims:{box.home}/.local/bin:{box.env['PATH']}"
    box.host("mise reshim")
    assert box.out("node", "--auto") == box.out("node") == "mine\n"
    box.host("printf '[env]\\nA = \"{{cwd}}\"\\n' >mise.toml; mise trust -q")
    assert box.out("node", "--auto") == box.host("node")
    box.host("cd ~/.local/share/mise/installs/node; cp -r 20.0.0 22.0.0; sed -i s/mine/later/ 22.0.0/bin/node")
    box.host("""printf '[tools]\\nnode = "22.0.0"\\n' >~/.config/mise/config.local.toml""")
    box.host("mkdir ~/project")
    assert box.out("node", "--auto", "-C", box.home / "project") == box.host("cd ~/project; node") == "later\n"
    box.host("cd ~/.config/mise; mkdir conf.d; mv config.local.toml conf.d/b.toml; cp config.toml conf.d/a.toml")
    for change in "true", "rm ~/.config/mise/config.toml":
        expected = box.host(f"{change}; cd ~/project; node")
        assert box.out("node", "-C", box.home / "project") == expected
    assert expected == "later\n"
    box.env["MISE_NODE_VERSION"] = "20.0.0"
    assert box.out("node") == box.host("node") == "mine\n"


def test_system_programs_find_their_data_and_the_machine_id_is_not_the_hosts(box):
    assert box.out("dpkg -s bash") == box.host("dpkg -s bash")
    own = box.out("cat /etc/machine-id")
    assert re.fullmatch("[0-9a-f]{32}\n", own) and own == box.out("cat /etc/machine-id")
    assert own != box.host("cat /etc/machine-id; true")


def test_the_pids_of_a_sessions_calls_do_not_overlap(box):
    script = "echo $$; for i in 1 2 3 4 5; do sh -c 'echo $$'; done"
    with Mcp(box, "--auto") as mcp:
        pids = [pid for _ in range(20) for pid in mcp.out(script).split()]
        mcp.out("echo $$ >pid")
        assert mcp.call("terminal", command="kill $(cat pid)")["exit_code"] == 1
    assert len(set(pids)) == len(pids) == 120


def test_one_private_address_can_be_allowed(net):
    for port in 80, 2222, 2223:
        net.lab.serve(port, greet, PRIVATE)
    net.lab.serve(2222, greet, PUBLIC)
    script = python(f"for place in {[(PRIVATE, 80), (PRIVATE, 2222), (PRIVATE, 2223), (PUBLIC, 2222)]}: "
                    "print(exchange(*place) == 'hello')")
    assert net.out(script, "--auto", "--allow-host", f"{PRIVATE}:2222").split() == ["False", "True", "False", "False"]
    assert net.out(script, "--auto", "--allow-host", PRIVATE).split() == ["True", "False", "False", "False"]
    assert [(one["host"], one["port"]) for one in net.records("net.connected")] == [(PRIVATE, 2222), (PRIVATE, 80)]
    assert "--host-port" in net.stile("run", "--allow-host", "127.0.0.1:80", "true").stderr


def test_a_lost_acl_gets_a_note(box):
    box.host("echo a | tee f >g; setfacl -m g:61778:rw f")
    notes = " ".join(box.run("sed -i s/a/b/ f g", "--auto")["notes"])
    assert ("61778" in box.host("getfacl -cn f")) == IS_ROOT == ("f has lost a group or an ACL" not in notes)
    assert "/g " not in notes


def test_the_folder_of_global_hooks_is_shown_without_its_secrets(box):
    box.host(f"""mkdir -p ~/hooks/.git ~/.config; echo {TOKEN} | tee ~/hooks/.git/config ~/hooks/.env ~/.config/a
             echo hook >~/hooks/pre-commit; git config --global core.hooksPath '~/hooks'""")
    assert box.out("grep -rh '' ~/hooks") == "hook\n"
    box.host("git config --global core.hooksPath '~/.config'")
    assert TOKEN not in box.out("cat ~/.config/a; true")


def test_a_login_without_a_scheme_is_left_out(box):
    plant(box, lambda text: text.replace("GOPROXY=https://", "GOPROXY=https://a.test/@b|"))
    box.env["PIP_TRUSTED_HOST"] = f"a.test me:{TOKEN}@corp.test"
    assert box.out("printenv GOPROXY PIP_TRUSTED_HOST") == "https://a.test/@b|corp.test/go,direct\na.test corp.test\n"


def test_settings_hold_in_each_form_that_their_tool_takes(box):
    need(all(map(shutil.which, ("npm", "go"))), "npm and go")
    box.env["PATH"] += ":" + shutil.which("npm").rpartition("/")[0]
    box.env["npm_config_omit"] = "dev"
    box.host(f"""cd; mkdir -p .pip .config/{{pip,go,uv,pnpm}} .cargo; printf 'ignore-scripts\\n' >.npmrc
        printf '[global]\\nindex-url = https://old.test\\npre = true\\n' >.pip/pip.conf
        printf '[global]\\nindex-url = https://new.test\\n' >.config/pip/pip.conf
        go env -w CGO_ENABLED=0 GOFLAGS=-tags=a@b
        printf 'registry: {LOGIN}/\\nkey: {TOKEN}\\nignoreScripts: true\\n' >.config/pnpm/config.yaml
        echo 'index = [{{ name = "a", url = "{LOGIN}/a" }}]' >.config/uv/uv.toml
        echo 'registries = {{ a = {{ token = "x, {TOKEN}", index = "https://a.test/" }} }}
              build = {{ rustflags = ["-C", "a,b"], other = 1 }}' >.cargo/config.toml""")
    script = """npm config get ignore-scripts omit; go env CGO_ENABLED GOFLAGS
        /usr/bin/python3 -m pip config list | grep -E 'index-url|pre='"""
    assert box.out(script) == box.host(script)
    read = "import json, sys, tomllib; print(json.dumps(tomllib.load(sys.stdin.buffer)))"
    assert json.loads(box.out(f'cat /.cargo/config.toml /etc/uv/uv.toml | /usr/bin/python3 -c "{read}"')) == {
        "registries": {"a": {"index": "https://a.test/"}}, "build": {"rustflags": ["-C", "a,b"]},
        "index": [{"name": "a", "url": "https://corp.test/a"}]}
    assert box.out("cat ~/.config/pnpm/config.yaml") == "registry: https://corp.test/\nignoreScripts: true\n"


@pytest.mark.parametrize("variables", [
    {"GIT_AUTHOR_NAME": "Other", "GIT_COMMITTER_EMAIL": "other@example.invalid"},
    {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": TOKEN,
     "GIT_CONFIG_KEY_1": "User.Name", "GIT_CONFIG_VALUE_1": "Other"},
    {"GIT_CONFIG_GLOBAL": "{home}/other"}], ids=["names", "settings", "file"])
def test_variables_choose_the_identity_as_on_the_host(box, variables):
    (box.home / "other").write_text("[user]\nname = Other\nemail = other@example.invalid\n")
    box.env.update({name: value.format(home=box.home) for name, value in variables.items()})
    script = "for who in AUTHOR COMMITTER; do git var GIT_${who}_IDENT | cut -d'>' -f1; done"
    assert "Other" in box.out(script) == box.host(script)
    assert TOKEN not in box.out("env")


def test_a_global_filter_applies(box):
    box.host("""git init -q; git config --global filter.up.clean 'tr a-z A-Z'; echo '*.txt filter=up' >.gitattributes
             echo small >a.txt""")
    box.out("git add a.txt", "--auto")
    assert box.host("git show :a.txt") == "SMALL\n"


def test_settings_are_read_as_their_tools_read_them(box):
    box.host("""cd; mkdir -p .cargo .config/pip .config/go .config/uv .m2
        printf '[build]\\njobs = 3\\n' >.cargo/config; printf '[build]\\njobs = 4\\n' >.cargo/config.toml
        printf '[global]\\nIndex-URL = https://p.test/\\n--find-links = /wheels\\n' >.config/pip/pip.conf
        printf 'CGO_CPPFLAGS=-DV\\nGOAMD64=v2\\n' >.config/go/env; echo 'resolution = "lowest"' >.config/uv/uv.toml
        printf 'registry=https://a.test/;old fake\\n@s:registry=https://b.test/#fake\\n' >.npmrc
        echo '@t:registry=https://me:fake;x@c.test/' >>.npmrc
        echo '<settings><profiles><profile><activation><jdk>17</jdk></activation></profile></profiles></settings>' \\
            >.m2/settings.xml""")
    shown = box.out("cat /.cargo/config.toml /etc/stile/* /etc/uv/uv.toml; echo $CGO_CPPFLAGS $GOAMD64", "--auto")
    wanted = ["jobs = 3", "https://p.test/", "/wheels", "-DV v2", "lowest", "=https://a.test/\n", "=https://b.test/\n",
              "<jdk>17"]
    assert [text for text in wanted if text not in shown] == [] and "fake" not in shown
    assert "--read" not in box.stile("run", "--auto", "--explain", "--", "sh", "-c", "cat ~/.cargo/config").stderr


@pytest.mark.parametrize("parts, shown", [("<name>env</name><value>kept</value>", True),
                                          ("<name>deploy.password</name><value>kept</value>", False),
                                          ("<value>kept</value><name>deploy.password</name>", False)])
def test_a_maven_profile_shows_no_secret_that_activates_it(box, parts, shown):
    profile = f"<profile><activation><property>{parts}</property></activation></profile>"
    box.host(f"mkdir ~/.m2; echo '<settings><profiles>{profile}</profiles></settings>' >~/.m2/settings.xml")
    assert ("kept" in box.out("cat /etc/stile/maven.xml", "--auto")) == shown


def test_a_named_log_format_applies(box):
    box.host("""git config --global pretty.mine '[%s]'; git config --global format.pretty mine
        git init -q; git commit -q --allow-empty -m first""")
    assert box.out("git log -1").strip() == "[first]"


def test_a_forced_checkout_that_enters_submodules_says_how_to_go_on(box):
    box.host("""git config --global submodule.recurse true; git init -q ../lib; cd ../lib; echo 1 >f; git add f
        git commit -qm f; cd -; git init -q; git -c protocol.file.allow=always submodule -q add ../lib sub
        git commit -qm sub; echo 2 >sub/f""")
    flags = "--auto", "--grant", "git:write"
    assert "--no-recurse-submodules" in " ".join(box.run("git reset --hard", *flags)["notes"])
    box.out("git reset --hard --no-recurse-submodules && git submodule update --force", *flags)
    assert box.host("cat sub/f") == "1\n"


def test_global_settings_that_keep_history_hold(box):
    box.host("""git config --global gc.reflogExpire never; git config --global gc.reflogExpireUnreachable never
        git config --global notes.rewriteRef refs/notes/commits; git init -q; git commit -q --allow-empty -m first
        git notes add -m note; export GIT_COMMITTER_DATE=2020-01-01T00:00Z
        git commit -q --allow-empty -m precious; git reset -q HEAD~""")
    box.out("git gc -q; git commit -q --amend --allow-empty -m new", "--auto")
    box.out("git commit -q --allow-empty -m dated", "--auto", env={"GIT_AUTHOR_DATE": "2021-02-03T00:00Z"})
    shown = box.host("git reflog | grep -c precious; git notes show @~; git log -1 --format=%as")
    assert shown == "1\nnote\n2021-02-03\n"
