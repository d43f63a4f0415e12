"""What the user's compiler flags and package settings tell a tool to read is there inside, and nothing else."""
import shutil
from pathlib import Path

import pytest

from harness import need
from registrylab import MANAGERS, zipped

TOKEN = "fake-named-token"
LIBRARY = """cd; mkdir -p "$SDK"/{include,lib}; cd "$SDK"; echo '#define SEVEN 7' >include/mine.h
    echo 'int seven(void) { return 7; }' | cc -xc -c - -o seven.o; ar rc lib/libmine.a seven.o"""
PROGRAM = "#include <mine.h>\nint seven(void);\nint main(void) { return seven() - SEVEN; }\n"
INSTALL = "/usr/bin/python3 -m pip install -q --target got one; cat got/one.py; rm -r got"


def make_wheels(folder, script=""):
    folder.mkdir()
    for version in "1.0", "2.0":
        about = f"one-{version}.dist-info"
        (folder / f"one-{version}-py3-none-any.whl").write_bytes(zipped({
            "one.py": f"def main(): print({version})\n", f"{about}/RECORD": "", f"{about}/entry_points.txt": script,
            f"{about}/METADATA": f"Metadata-Version: 2.1\nName: one\nVersion: {version}\n",
            f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"}))


@pytest.mark.parametrize("sdk, cflags, ldlibs", [
    ("sdk", "-O2 -I{}/include", "-L{}/lib -lmine"),
    ("sdk", "-isystem {}/include -Wall", "{}/lib/libmine.a"),
    ("sdk", "-I /nowhere -I {}/include", "-Wl,-L,{}/lib,-lmine"),
    ("my sdk", '-I"{}/include"', "-L '{}/lib' -lmine")])
def test_a_build_finds_what_its_flags_name(box, sdk, cflags, ldlibs):
    box.host(f"SDK='{sdk}'; {LIBRARY}")
    (box.ws / "main.c").write_text(PROGRAM)
    box.env.update(CFLAGS=cflags.format(box.home / sdk), LDLIBS=ldlibs.format(box.home / sdk))
    assert box.out("make -s main && ./main && ls ~/*sdk", "--auto") == "include\nlib\n"


def test_cargos_encoded_flags_name_folders_too(box):
    box.host("mkdir ~/lib; echo mine >~/lib/libmine.a")
    box.env["CARGO_ENCODED_RUSTFLAGS"] = f"--cfg=a\x1f-L\x1fnative={box.home}/lib\x1f-g"
    assert box.out("cat ~/lib/libmine.a") == "mine\n"


def test_other_paths_in_flags_stay_unseen(box):
    box.host(f"cd; mkdir a b c d e; echo {TOKEN} | tee {{a,b,c,d}}/file e/.env my.key secret.h.in")
    box.env["CFLAGS"] = ("-I~/e -DDATA=~/a -ffile-prefix-map=~/b=~/c -I/usr/include ~/d -I~ -I~/.. -include ~/my.key "
                         "-include ~/secret.h.in").replace("~", str(box.home))
    box.env["CPPFLAGS"] = f"-DDATA_DIRECTORY={box.home}/a"
    assert box.out(f"grep -rs {TOKEN} ~; ls ~") == "e\n"


@pytest.mark.parametrize("variable", ["CFLAGS", "PYTHONPATH"])
def test_a_named_folder_keeps_its_code_and_loses_its_secrets(box, variable):
    box.host(f"""cd; mkdir -p src/{{p/.git,{{p,q}}/credentials,token}}; cd src
        echo {TOKEN} | tee p/.env p/.git/config client_secret.json prod.env token.txt q/credentials/a
        echo '{TOKEN} PRIVATE KEY' >account.json
        echo code | tee token/a tokens.def auth.py p/credentials/__init__.py""")
    box.env[variable] = f"{'-I' if variable == 'CFLAGS' else ''}{box.home}/src"
    assert box.out(f"grep -rsh -e {TOKEN} -e code ~; true") == "code\n" * 4


def test_of_a_folder_of_downloads_only_the_packages_are_shown(box):
    make_wheels(box.home / "my downloads")
    box.host(f"cd; mkdir -p my .config/uv; echo {TOKEN} | tee my/a 'my downloads/tax.pdf'")
    (box.home / ".config/uv/uv.toml").write_text(f'find-links = ["file://{box.home}/my downloads"]\n')
    assert box.out(f"grep -rs {TOKEN} ~; ls ~/my\\ downloads | cut -c1-7") == "one-1.0\none-2.0\n"


def test_too_many_packages_among_downloads_are_not_shown_in_part(box):
    box.host("mkdir ~/wheels; cd ~/wheels; touch README one-{1..512}-py3-none-any.whl")
    box.env["PIP_FIND_LINKS"] = f"{box.home}/wheels"
    script = "find ~ -name '*.whl' | wc -l"
    assert box.out(script) == "512\n"
    box.host("touch ~/wheels/one-513-py3-none-any.whl")
    assert box.out(script) == "0\n"


def test_constraints_that_cannot_be_screened_are_not_shown(box):
    (box.home / "pins.lock").write_text(f"--index-url https://me:{TOKEN}@corp.test\n", encoding="utf-16")
    box.env["PIP_CONSTRAINT"] = f"{box.home}/pins.lock"
    assert box.out("ls ~") == ""


def test_settings_that_a_call_could_have_written_show_nothing(box):
    box.host(f"""cd; mkdir -p .pip dotfiles private; echo {TOKEN} >private/a.txt; echo '[global]' >dotfiles/pip.conf
        ln -s ../dotfiles/pip.conf .pip""")
    box.out(f"echo 'constraint = {box.home}/private' >>pip.conf", "--auto", "-C", box.home / "dotfiles")
    assert box.out(f"grep -c private ~/.pip/pip.conf /etc/pip.conf -hs; grep -rs {TOKEN} ~; true") == "1\n"


@pytest.mark.parametrize("pointer, text", [
    ("mine.pth", "{}\nimport os\n"),
    ("__editable___mine_finder.py", "MAPPING = {{'mine': '{}/mine'}}\n")])
def test_an_editable_install_brings_its_sources(box, pointer, text):
    site = box.host("/usr/bin/python3 -m site --user-site || true").strip()
    box.host(f"mkdir -p {site} ~/code/deploy; cd ~/code; echo 'print(7)' >mine.py; touch pyproject.toml")
    box.host(f"echo {TOKEN} >~/code/deploy/state")
    Path(site, pointer).write_text(text.format(box.home / "code"))
    script = f"cat ~/c*/m*.py; grep -rs {TOKEN} ~; true"
    assert box.out(script) == "print(7)\n"
    assert box.out(script, "--no-host-caches") == ""


def test_cmake_finds_a_package_in_the_local_prefix(box):
    box.host(f"""cd; mkdir -p .local/{{share/{{cmake/Foo,app}},include}}; touch .local/share/cmake/Foo/FooConfig.cmake
        echo {TOKEN} >.local/share/app/login""")
    box.env["CMAKE_PREFIX_PATH"] = f"{box.home}/.local"
    assert box.out(f"cd; ls .local/share/cmake/Foo; ls -d .local/i*; grep -rs {TOKEN} ~; true") == (
        "FooConfig.cmake\n.local/include\n")


@pytest.mark.parametrize("settings, variables", [
    ("find-links = ~/wheels\nconstraint = ~/pins.lock", {}),
    ("find-links =\n    /nowhere\n    file://~/wheels\nconstraint = ~/pins.lock", {}),
    ("", {"PIP_FIND_LINKS": "./none ~/wheels", "PIP_CONSTRAINT": "~/pins.lock"})])
def test_pip_finds_its_wheels_and_constraints(box, settings, variables):
    make_wheels(box.home / "wheels")
    box.host("cd; mkdir .pip; echo 'one<2' >pins.lock")
    (box.home / ".pip/pip.conf").write_text(f"[global]\nno-index = true\n{settings}\n".replace("~", str(box.home)))
    box.env.update({name: value.replace("~", str(box.home)) for name, value in variables.items()})
    assert box.out(INSTALL, "--auto") == box.host(INSTALL) == "def main(): print(1.0)\n"
    assert "wheels" in box.stile("doctor").stdout
    box.host(f"echo '--index-url https://me:{TOKEN}@corp.test' >>~/pins.lock")
    assert box.run("cat ~/pins.lock | cat", "--auto", "--revoke", "host:read")["stdout"] == ""


def test_cargo_finds_its_vendored_sources(box):
    need(shutil.which("cargo"), "cargo")
    box.host(r"""cargo init -q --vcs none --name x; echo 'a = "0.1"' >>Cargo.toml
        cd; cargo new -q --lib --vcs none vendor/a; echo '{"files":{}}' >vendor/a/.cargo-checksum.json; mkdir -p .cargo
        printf '[source.crates-io]\nreplace-with = "v"\n[source.v]\ndirectory = "%s/vendor"\n' ~ >.cargo/config.toml""")
    box.out("cargo check -q", "--auto")


def test_uv_lists_its_tools_unless_one_records_a_login(box):
    need((MANAGERS / "bin/uv").exists(), "uv")
    make_wheels(box.home / "wheels", "[console_scripts]\none = one:main\n")
    box.env["PATH"] = f"{box.home}/.local/bin:{MANAGERS}/bin:{box.env['PATH']}"
    box.host("uv tool install -q --python /usr/bin/python3 --no-index --find-links ~/wheels one")
    assert box.out("one; uv tool list", "--auto") == box.host("one; uv tool list") == "2.0\none v2.0\n- one\n"
    box.host(f"echo '# https://me:{TOKEN}@corp.test' >>~/.local/share/uv/tools/one/uv-receipt.toml")
    assert box.out(f"one; grep -rs {TOKEN} ~; true", "--auto") == "2.0\n"
