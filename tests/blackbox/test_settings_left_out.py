"""Settings that cannot be copied as they are: those in the workspace, behind a call's link, or with a secret."""
import shlex
import shutil

import pytest

from guarded import notes, opaque
from harness import IS_ROOT, WITHOUT_NAMESPACES, need

DOTFILES = """git init -q; mv ~/.gitconfig gitconfig; ln -s $PWD/gitconfig ~/.gitconfig"""
LEFT_OUT = "Commands do not get your"


@pytest.mark.parametrize("link", [True, False])
def test_git_settings_in_the_workspace_hold(box, link):
    box.host(DOTFILES if link else f"{DOTFILES}; rm ~/.gitconfig; git config --global include.path $PWD/gitconfig")
    box.host("""mkdir hooks; echo 'echo hooked' >hooks/pre-commit; chmod +x hooks/*; echo junk >ignore; touch junk
        ln -s $PWD/hooks ~/.hooks; ln -s $PWD/ignore ~/.ignore
        git config -f gitconfig core.hooksPath '~/.hooks'; git config -f gitconfig core.excludesFile '~/.ignore'""")
    result = box.run("git add -A; git commit -qm one 2>&1", "--auto")
    assert result["stdout"] == "hooked\n" and LEFT_OUT not in notes(result)
    assert box.host("git log --format=%ae; git ls-files junk") == "dev@example.invalid\n"


def test_a_signature_that_they_ask_for_is_not_left_out(box):
    box.host(f"{DOTFILES}; git config --global commit.gpgsign true; git config user.name A; git config user.email a@b")
    result = box.run("git commit --allow-empty -m one", "--auto")
    assert result["exit_code"] and "--sign-commits" in notes(result)


@pytest.mark.parametrize("setting, named", [
    ("core.excludesFile", "private/file"), ("core.attributesFile", "private/file"), ("mailmap.file", "private/file"),
    ("include.path", "private/file"), ("core.hooksPath", "private"), ("init.templateDir", "private")])
def test_they_show_nothing_from_outside_and_a_note_says_so(box, setting, named):
    box.host(f"""{DOTFILES}; mkdir ~/private; printf '[user]\\nname=fake-diary\\n' >~/private/file
        git config --global {setting} '~/{named}'""")
    result = box.run("git status -s >/dev/null; grep -Rs fake-diary ~ /etc/git* /etc/stile; true", "--auto")
    assert result["stdout"] == "" and f"{LEFT_OUT} {box.home}/{named}:" in notes(result)
    assert LEFT_OUT not in notes(box.run("ls", "--auto"))


def test_no_note_tells_what_a_credential_store_has(box):
    box.host(f"{DOTFILES}; git config --global include.path '~/.gitconfig.local'")
    assert LEFT_OUT not in notes(box.run("git status", "--auto"))
    box.host("git config --global include.path '~/.ssh/id_fake'")
    without = notes(box.run("git status", "--auto"))
    box.host("mkdir ~/.ssh; touch ~/.ssh/id_fake")
    assert notes(box.run("git status", "--auto")) == without


def test_hidden_settings_in_the_workspace_stay_hidden(box):
    box.host(DOTFILES)
    result = box.run("git config user.email", "--hide", "gitconfig")
    assert result["stdout"] == "" and LEFT_OUT not in notes(result)


def test_registry_settings_in_the_workspace_are_named(box):
    need(shutil.which("npm"), "npm")
    box.host("echo @corp:registry=https://corp.test >npmrc; ln -s $PWD/npmrc ~/.npmrc")
    said = f"{LEFT_OUT} {box.home}/.npmrc"
    assert said in notes(box.run("npm init -y", "--auto")) and said in box.stile("doctor").stdout
    assert said not in notes(box.run("touch npm", "--auto"))
    result = box.run("npm config get @corp:registry", "--auto", "--read", box.home / ".npmrc")
    assert "corp.test" in result["stdout"] and said not in notes(result)


def test_a_linter_reads_its_settings_in_the_workspace(box):
    box.host("echo one >rc; ln -s $PWD/rc ~/.pylintrc")
    assert box.out("echo two >rc; cat ~/.pylintrc", "--auto") == "two\n"


def test_a_linters_settings_with_a_login_are_named(box):
    box.host("echo one >~/.rubocop.yml; echo 'cat ~/.rubocop.yml' >rubocop; chmod +x rubocop")
    assert box.out("./rubocop", "--auto") == "one\n"
    box.host("echo 'inherit_from: https://me:fake-login@corp.test/a' >~/.rubocop.yml")
    assert f"{LEFT_OUT} {box.home}/.rubocop.yml" in notes(box.run("./rubocop", "--auto"))
    result = box.run("./rubocop", "--auto", "--read", box.home / ".rubocop.yml")
    assert "fake-login" in result["stdout"] and LEFT_OUT not in notes(result)


def test_read_lets_what_they_name_count(box):
    box.host(f"""{DOTFILES}; cd; mkdir hooks; echo 'echo hooked' >hooks/pre-commit; chmod +x hooks/*
        git config -f work user.email work@example.invalid; git config --global include.path '~/work'
        git config --global core.hooksPath '~/hooks'""")
    result = box.run("git commit -q --allow-empty -m one 2>&1; git log --format=%ae", "--auto",
                     "--read", box.home / "work", "--read", box.home / "hooks")
    assert result["stdout"] == "hooked\nwork@example.invalid\n" and LEFT_OUT not in notes(result)


def test_harmless_settings_give_the_same_commit_and_version(box):
    need(shutil.which("npm"), "npm")
    box.host("""git init -q; git config --global trailer.s.key Signed-off-by; git config --global core.editor true
        printf 'tag-version-prefix=rel-\\nmessage=Release %%s\\ninit-version=0.1.0\\n' >~/.npmrc""")
    box.out("""npm init -y >/dev/null; git add .; git commit -qm one --trailer s=Ada; npm version patch""", "--auto")
    assert box.host("git tag; git log --format=%B").split() == "rel-0.1.1 Release 0.1.1 one Signed-off-by: Ada".split()
    assert box.out("git config core.editor") == "true\n"


def test_a_folder_that_read_shows_brings_no_linked_program_as_hooks(box):
    box.host(f"""{DOTFILES}; cd; mkdir shown private; echo fake-diary >private/run; chmod +x private/run
        ln -s ~/private/run shown/pre-commit; git config --global core.hooksPath '~/shown'""")
    assert box.out("cat ~/private/run 2>/dev/null; true", "--read", box.home / "shown") == ""


@pytest.mark.skipif(not IS_ROOT, reason="only root works for another user")
def test_root_copies_no_settings_that_the_command_could_not_read(box):
    box.host(f"""{DOTFILES}; git config --global include.path $PWD/closed/more; chown -R 12345 .
        mkdir -m 700 closed; git config -f closed/more user.name fake-diary""")
    assert "fake-diary" not in box.out("cat /etc/gitconfig")


def test_doctor_names_the_keys_that_are_not_copied(box):
    box.host("""mkdir -p ~/.cargo; printf '[alias]\\nb = "build"\\n[net]\\noffline = true\\n' >~/.cargo/config.toml
        printf 'registry=https://a.test\\nnode-options=x\\n_authToken=fake\\nZmFrZWRpYXJ5==\\n' >~/.npmrc""")
    said = box.stile("doctor").stdout
    assert f"{box.home}/.npmrc, commands do not get node-options." in " ".join(said.split())
    assert "config.toml, commands do not get alias.b." in " ".join(said.split())


@pytest.mark.parametrize("name, command", [("PIP_TARGET", "pip install a"), ("GOBIN", "go install ."),
                                           ("DESTDIR", "make install")])
def test_a_note_says_that_a_place_to_install_in_is_left_out(box, name, command):
    program = command.split()[0]
    box.host(f"echo true >{program}; chmod +x {program}; mkdir ../out")
    box.env[name] = str(box.top / "out")
    said = f"{name} leads out of the roots"
    assert said in notes(box.run(f"./{command}", "--auto"))
    assert said not in notes(box.run(f"./{program} list", "--auto"))
    assert said not in notes(box.run(f"./{command}", "--auto", "--add-dir", box.top / "out"))


@pytest.mark.parametrize("command", ["npm version patch", "make release", "sh commit.sh"])
def test_a_program_that_fails_to_sign_gets_the_note_too(box, command):
    need(shutil.which("npm"), "npm")
    box.host("""git init -q; echo '{"version": "1.0.0"}' >package.json; echo 'git commit --allow-empty -m b' >commit.sh
        printf 'release:\\n\\tsh commit.sh\\n' >Makefile; git add .; git commit -qm a
        git config --global commit.gpgsign true""")
    result = box.run(command, "--auto")
    assert result["exit_code"] and "--sign-commits" in notes(result)


def test_signatures_are_verified_as_they_are_outside(box):
    def host(script):
        """ssh-keygen wants an account, which the test's user may lack."""
        return box.host(f"unshare --map-root-user bash -ec {shlex.quote(script)}")

    need(shutil.which("ssh-keygen"), "ssh-keygen")
    host("""git init -q; mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/key
        echo "dev@example.invalid $(cat ~/.ssh/key.pub)" >~/.ssh/signers
        git config --global gpg.ssh.allowedSignersFile '~/.ssh/signers'
        git -c gpg.format=ssh commit -q --allow-empty -S$HOME/.ssh/key -m one""")
    look = "git log --format=%G?"
    assert box.out(look) == host(look) == "G\n"
    host("cp ~/.ssh/key.pub ~/revoked; git config --global gpg.ssh.revocationFile ~/revoked")
    assert box.out(look) == host(look) == "B\n"
    assert box.out(look, "--hide", box.home / "revoked") == "N\n"
    host("ssh-keygen -qkf ~/revoked ~/.ssh/key.pub")
    assert box.out(look) == host(look) == "B\n"
    host("ssh-keygen -qt ed25519 -N '' -f ~/other; ssh-keygen -qkf ~/revoked ~/other.pub")
    assert box.out(look) == host(look) == "G\n"
    host("mv ~/.gitconfig settings; ln -s $PWD/settings ~/.gitconfig; cp ~/.ssh/signers .; cp ~/.ssh/key.pub ~/revoked;"
         "git config --global gpg.ssh.allowedSignersFile $PWD/signers")
    assert (box.out(look), host(look)) == ("N\n", "B\n")


def test_a_client_that_tries_until_its_time_is_up_is_told_of_the_network(box):
    box.host("echo 'sleep 9' >npm; chmod +x npm")
    result = box.run("./npm install", "--auto", "--timeout", "0.3")
    assert result["status"] == "timeout" and "--allow-host" in notes(result)
    assert "--allow-host" not in notes(box.run("./npm test", "--auto", "--timeout", "0.3"))


def test_a_merge_that_must_be_signed_is_refused(box):
    box.host("""git init -qb main; git commit -q --allow-empty -m a; git switch -qc side
        git commit -q --allow-empty -m b; git switch -q main; git config --global merge.verifySignatures true""")
    assert box.run("git merge --ff-only side", "--auto")["exit_code"] == 128


def test_an_addition_to_the_global_ignore_list_is_not_passed_over(box):
    box.host("git init -q; mkdir -p ~/.config/git; echo a >~/.config/git/ignore; touch a b")
    assert box.out("cat ~/.config/git/ignore") == "a\n"
    assert box.run(opaque("echo b >>~/.config/git/ignore"), "--auto")["exit_code"] == 1


@pytest.mark.parametrize("folder, on_path", [("go/bin", False), (".cargo/bin", False), (".local/bin", True)])
def test_a_note_names_the_programs_that_land_in_the_private_home(box, folder, on_path):
    if on_path:
        box.host(f"mkdir -p ~/{folder}; cp /bin/true ~/{folder}/theirs")
        box.env["PATH"] += f":{box.home}/{folder}"
    result = box.run(opaque(f"sleep 0.03; mkdir -p ~/{folder}; cp /bin/true ~/{folder}/own; sleep 0.03"), "--auto")
    if on_path and WITHOUT_NAMESPACES:
        assert "Read-only" in result["stderr"] and "installed in" not in notes(result)
        return
    assert f"calls alone: {box.home}/{folder}/own. To have" in notes(result)
    assert box.run(opaque(f"~/{folder}/own"), "--auto")["notes"] == []
