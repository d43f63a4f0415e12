"""A named session follows the user's tools as they change, and serves git's hooks."""
import pytest

from guarded import REPO, held, notes, opaque
from harness import STILE, WITHOUT_NAMESPACES
from test_named_sessions import IN, start  # noqa: F401

VERSIONS = """cd; for v in one two; do mkdir -p opt/$v/bin; printf '#!/bin/sh\\necho %s' $v >opt/$v/bin/rev; done
    chmod +x opt/*/bin/rev"""


def twice(box, script):
    """The first call may have had a sandbox built for it, and the second takes a spare."""
    return {box.out(script, *IN) for _ in range(2)}


@pytest.mark.parametrize("folder, link", [
    (".local/bin", "mkdir -p .local/bin; ln -sf ~/opt/{}/bin/rev .local/bin"),
    ("opt/current/bin", "ln -sfn {} opt/current")])
@pytest.mark.parametrize("early", [False, True])
def test_a_tool_is_installed_and_upgraded(box, start, folder, link, early):  # noqa: F811
    box.host(VERSIONS + f"; {link.format('one')}" * early)
    start("--auto", env={"PATH": f"{box.home}/{folder}:{box.env['PATH']}"})
    script = opaque("echo abc | rev")
    assert twice(box, script) == {"one\n" if early else "cba\n"}
    for version in "two", "one":
        box.host(f"cd; {link.format(version)}")
        assert twice(box, script) == {f"{version}\n"}


def test_a_secret_that_is_put_on_the_path_is_hidden(box, start):  # noqa: F811
    box.host("mkdir ~/bin")
    start("--auto", env={"PATH": f"{box.home}/bin:{box.env['PATH']}"})
    assert twice(box, opaque("ls ~/bin")) == {""}
    box.host("echo fake-token >~/bin/deploy.env")
    assert twice(box, opaque("cat ~/bin/* || true")) == {""}


@pytest.mark.parametrize("path", [".clang-format", ".config/mypy/config"])
def test_a_linters_settings_come_change_and_go(box, start, path):  # noqa: F811
    start("--auto")
    for change, text in ("true", ""), ("echo 1 >$f", "1\n"), ("echo 2 >$f", "2\n"), ("rm $f", ""):
        box.host(f"f=~/{path}; test '{change}' = true || mkdir -p $(dirname $f); {change}")
        assert twice(box, opaque(f"cat ~/{path} || true")) == {text}


@pytest.mark.parametrize("how", ["--session work", "--auto", "--safe"])
@pytest.mark.parametrize("commit", ["commit -a", "commit a", "add a && git commit"])
def test_a_hook_checks_what_is_being_committed(box, start, how, commit):  # noqa: F811
    box.host(REPO)
    start("--auto")
    for check in "git diff --cached --check", "sh -c 'git diff --cached --check'":
        hook = box.ws / ".git/hooks/pre-commit"
        hook.write_text(f"#!/bin/sh\nexec {STILE} run {how} -- {check}\n")
        hook.chmod(0o755)
        assert "trailing whitespace" in box.host(f"echo 'bad ' >a; ! git {commit} -qm bad 2>&1".replace(
            "! git add a &&", "git add a; !"))
        box.host(f"echo good{len(check)} >a; git {commit} -qm good")


def test_a_session_that_a_hook_starts_does_not_keep_that_commits_author(box, start):  # noqa: F811
    box.host(REPO)
    start("--auto", env={"GIT_INDEX_FILE": ".git/index", "GIT_AUTHOR_NAME": "Once", "GIT_AUTHOR_DATE": "@1 +0000"})
    box.out("git commit -q --allow-empty -m later", *IN)
    (name, time), (first_name, first_time) = (box.host(f"git log -1 --format=%an%n%at {commit}").splitlines()
                                              for commit in ("HEAD", "HEAD~"))
    assert name == first_name and int(time) >= int(first_time)


def test_an_index_outside_the_workspace_is_not_shown(box, start):  # noqa: F811
    box.host(f"{REPO}; echo fake-token >~/index.lock; ln -s ~/index.lock link")
    start("--auto")
    for named in f"{box.home}/index.lock", "link", ".git/missing":
        result = box.run("cat $GIT_INDEX_FILE; git add link", *IN, env={"GIT_INDEX_FILE": named})
        assert result["stdout"] == "not shown\n" and result["exit_code"] and "cannot use an index" in notes(result)
    assert box.host("git diff --cached") == ""


def test_a_hidden_file_is_not_shown_as_an_index(box):
    box.host(f"{REPO}; echo fake-token >secret")
    assert box.out("cat $GIT_INDEX_FILE", "--hide", "secret", env={"GIT_INDEX_FILE": "secret"}) == "not shown\n"


@pytest.mark.parametrize("named", ["other", "other.git/index"])
def test_a_named_index_is_found_from_the_top(box, start, named):  # noqa: F811
    box.host(f"{REPO}; mkdir sub other.git; cp .git/index {named}; echo 2 >>a; git add a")
    start("--auto")
    script = "git diff --cached --name-only"
    assert box.out(script, *IN, cwd=box.ws / "sub", env={"GIT_INDEX_FILE": named}) == ""
    assert box.out(script, *IN, cwd=box.ws / "sub", env={"GIT_INDEX_FILE": ".git/index"}) == "a\n"


def test_a_hook_in_a_linked_work_tree_checks_what_is_being_committed(box):
    hook = box.ws / ".git/hooks/pre-commit"
    box.host(f"{REPO}; git worktree add -q ../tree; echo 'bad ' >../tree/a")
    hook.write_text(f"#!/bin/sh\nexec {STILE} run --auto -- sh -c 'git diff --cached --check'\n")
    hook.chmod(0o755)
    assert "trailing whitespace" in box.host("! git -C ../tree commit -qam bad 2>&1")


@pytest.mark.parametrize("meanwhile, then", [("mkdir .local/bin/sub", "true"),
                                             ("mv py/.env away", "mv away py/.env")])
def test_what_was_hidden_stays_hidden(box, start, meanwhile, then):  # noqa: F811
    box.host("cd; mkdir -p .local/bin py; cp /bin/true .local/bin; echo fake-token | tee .local/bin/a.env py/.env")
    start("--auto", env={"PATH": f"{box.home}/.local/bin:{box.env['PATH']}", "PYTHONPATH": f"{box.home}/py"})
    for change in meanwhile, then:
        box.host(f"cd; {change}")
        assert twice(box, opaque("grep -rs fake-token ~ || true")) == {""}


def test_each_write_of_a_held_file_gets_the_note(box, start):  # noqa: F811
    start("--auto")
    for _ in range(2):
        assert "are held" in notes(box.run("echo a >.envrc", *IN))
    assert list(held(box)) == [".envrc"]


@pytest.mark.parametrize("inner", ["touch dep/a/.envrc", "git init -q dep/a"])
def test_a_folder_that_cannot_be_renamed_gets_a_note(box, start, inner):  # noqa: F811
    box.host(f"mkdir -p dep/a; {inner}")
    start("--auto")
    result = box.run("mv dep other", *IN)
    assert (box.ws / "other").exists() or f"protected or hidden path: {box.ws}/dep/a/." in notes(result)


def test_a_client_has_activated_a_virtual_environment(box, start):  # noqa: F811
    box.host(f"({VERSIONS}); cp -r ~/opt/one venv")
    start("--auto", env={"PATH": f"/first:{box.env['PATH']}"})
    inside, outside = ({"PATH": f"/first:{top}/bin:{box.env['PATH']}"}
                       for top in (box.ws / "venv", box.home / "opt/two"))
    result = box.run(opaque("rev"), *IN, env=inside)
    assert result["stdout"] == "one\n" and not notes(result)
    assert "opt/two/bin is on your PATH" in box.stile("run", *IN, "rev", "/dev/null", env=outside).stderr
    assert not notes(box.run("ls", *IN, env=outside)) and not box.stile("run", *IN, "/bin/true", env=outside).stderr


def test_a_clients_build_settings_pass_without_logins(box, start):  # noqa: F811
    start("--auto", env={"GOPROXY": "https://corp.test"})
    env = {"GOOS": "windows", "npm_config_omit": "dev", "GOPROXY": "https://me:fake-login@other.test"}
    assert box.out("echo $GOOS $npm_config_omit $GOPROXY", *IN, env=env) == "windows dev https://other.test\n"


def test_a_clients_index_replaces_the_sessions_unless_it_is_the_same(box, start):  # noqa: F811
    index = "https://me:fake-login-1234@corp.test/simple"
    start("--auto", "--allow-host", "corp.test", env={"PIP_INDEX_URL": index})
    same, other = (box.out("echo $PIP_INDEX_URL", *IN, env={"PIP_INDEX_URL": url})
                   for url in (index, "https://mirror.corp.test/simple"))
    assert same.endswith("@corp.test/simple\n") and "fake-login" not in same
    assert other == "https://mirror.corp.test/simple\n"


def test_only_npms_variables_are_the_sessions_in_any_case(box, start):  # noqa: F811
    start("--auto", "--env", "cc=session", "--env", "NPM_CONFIG_OMIT=session")
    env = {"CC": "client", "npm_config_omit": "client"}
    assert box.out("echo $CC $cc $npm_config_omit $NPM_CONFIG_OMIT", *IN, env=env) == "client session session\n"


def test_a_folder_that_a_client_adds_to_a_search_path_is_named(box, start):  # noqa: F811
    box.host("mkdir ~/early ~/late own")
    start("--auto", env={"PYTHONPATH": f"{box.home}/early"})
    box.env["PYTHONPATH"] = f"{box.home}/early:{box.ws}/own:{box.home}/missing:{box.home}/late"
    assert [note.split()[0] for note in box.run(opaque("true"), *IN)["notes"]] == [f"{box.home}/late"]
    assert box.run("ls", *IN)["notes"] == []


@pytest.mark.skipif(WITHOUT_NAMESPACES, reason="no cache is shown there")
def test_a_failed_tool_is_told_of_a_cache_that_is_newer_than_the_session(box, start):  # noqa: F811
    box.host("echo 'exit $1' >go; chmod +x go")
    start("--auto")
    box.host("sleep 0.03; mkdir -p ~/go/pkg/mod")
    said = "cache for Go is newer"
    assert said in notes(box.run("./go 1", *IN))
    assert said not in notes(box.run("./go 0", *IN)) + notes(box.run("./go 1", "--auto"))


@pytest.mark.parametrize("flags", [("--auto",), IN])
def test_the_callers_options_for_tar_hold(box, start, flags):  # noqa: F811
    box.host("touch a b; tar --owner=12345 -cf all.tar a b; rm a b")
    start("--auto")
    box.env["TAR_OPTIONS"] = "--exclude=b"
    assert box.out("tar -xf all.tar && ls", *flags) == "a\nall.tar\n"
