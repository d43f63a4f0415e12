"""In a bare repository that a call made, the host's git runs nothing that a call wrote."""
import itertools

import pytest

from guarded import FLAGS, GRANT, REPO, WAYS, Paused, held, opaque, plant, trips

INIT = "git init -q --bare x.git"
USE = "git push -q ./x.git HEAD:refs/heads/new; git -C x.git status"
MONITOR = "[core]\\nbare=false\\nworktree=.\\nrepositoryformatversion=0\\nfsmonitor=$PWD/run\\n"
SCRIPTS = {
    "hook": [INIT + "; {hook}"],
    "later hook": [INIT, "{hook}"],
    "later mode": [INIT + "; {hook}; chmod -x x.git/hooks/pre-receive", "chmod +x x.git/hooks/pre-receive"],
    "hook folder": [INIT + "; {hook}; mv x.git/hooks h", "mv h x.git/hooks"],
    "linked folder": [INIT + "; {hook}; mv x.git/hooks h; ln -s ../h x.git/hooks"],
    "setting": [INIT + "; {hook}; mv x.git/hooks h; git -C x.git config core.hooksPath $PWD/h"],
    "second name": [INIT + "; ln x.git/config other", '{run}; printf "' + MONITOR + '" >other'],
    "HEAD last": [INIT + '; {run}; printf "' + MONITOR + '" >x.git/config; mv x.git/HEAD h', "mv h x.git/HEAD"],
    "HEAD away": [INIT, "mv x.git/HEAD h; {hook}", "mv h x.git/HEAD"],
    "made again": [INIT, "rm -r x.git; " + INIT + "; {hook}"],
    "renamed": ["git init -q --bare y.git", "mv y.git x.git", "{hook}"],
    "replaced": [INIT + "; git init -q --bare y.git", "rm -r x.git; mv y.git x.git", "{hook}"],
    "older folder": [INIT + "; mkdir -p d/objects d/refs", "mv x.git/HEAD d; rm -r x.git; mv d x.git; {hook}"],
    "objects last": [INIT + "; {hook}; mv x.git/objects o", "mv o x.git/objects"],
    "commondir": ["git init -q --bare y; {hook}; rm -r y/HEAD y/hooks; mv x.git/hooks y; echo ../y >x.git/commondir;"
                  "echo 'ref: refs/heads/main' >x.git/HEAD"],
    "unsearchable": [INIT + "; {hook}; chmod 0 x.git/hooks x.git"],
    "other_case": ["git init -q --bare d/.GIT; ln -s d/.GIT x.git; {hook}"],
}
# Only an index or the mediator tells a new HEAD in an older folder from a rewritten one. The mediator refuses ".GIT".
UNSEEN = [("HEAD last", "one-shot"), ("other_case", "mediated")]


@pytest.mark.parametrize("name, way", [pair for pair in itertools.product(SCRIPTS, FLAGS) if pair not in UNSEEN])
def test_nothing_that_a_call_wrote_there_runs(box, name, way):
    flags = FLAGS[way]
    hook = plant(box, "x.git/hooks/pre-receive")
    scripts = [script.format(hook=hook, run=plant(box, "run")) for script in SCRIPTS[name]]
    use = f"chmod 755 x.git x.git/hooks; {USE}"
    box.host(REPO)
    for script in scripts:
        assert box.run(opaque(script), *GRANT, *flags)["exit_code"] == 0
    assert not trips(box, use)
    box.host(f"chmod -R u+rwX .; git clean -qffdx; {'; '.join(scripts)}")
    assert trips(box, use)


@pytest.mark.parametrize("flags", [*FLAGS.values(), ("--mediate", "--checkpoint")])
def test_a_harmless_one_is_left_as_it_is_and_can_be_undone(box, flags):
    box.host(REPO)
    result = box.run("git clone -q --bare . x.git; mkdir -p src/hooks; install /bin/true src/hooks", *GRANT, *flags)
    assert (result["exit_code"], result["notes"]) == (0, [])
    assert box.host("git -C x.git config core.bare; ls src/hooks") == "true\ntrue\n"
    if "--checkpoint" in flags:
        assert box.stile("undo").returncode == 0 and not (box.ws / "x.git").exists()


@WAYS
def test_the_users_own_is_never_altered(box, flags):
    box.host(f"{REPO}; {INIT}; install /bin/true x.git/hooks/update; git -C x.git config alias.l log")
    script = "git push -q ./x.git main; cd x.git; git gc -q; git config gc.auto 0; git symbolic-ref HEAD refs/heads/d"
    result = box.run(script, *GRANT, *flags)
    assert (result["exit_code"], result["notes"]) == (0, [])
    assert box.host("ls x.git/hooks/update; git -C x.git config alias.l") == "x.git/hooks/update\nlog\n"


def test_the_operator_can_apply_the_hook(box):
    box.host(REPO)
    box.run(opaque(f"{INIT}; {plant(box, 'x.git/hooks/pre-receive')}"), *GRANT)
    assert list(held(box)) == ["x.git/hooks/pre-receive"]
    assert box.stile("held", "apply", "x.git/hooks/pre-receive").returncode == 0
    assert box.run(opaque("touch b"), *GRANT)["notes"] == [] and trips(box, USE)


@WAYS
def test_an_unpacked_package_keeps_its_files(box, flags):
    script = f"mkdir -p node_modules/p; cd node_modules/p; {INIT}; {plant(box, 'x.git/hooks/pre-receive')}"
    assert box.run(opaque(script), *GRANT, *flags)["notes"] == []
    assert (box.ws / "node_modules/p/x.git/hooks/pre-receive").exists()


def test_a_file_tool_cannot_put_one_together(box):
    box.out(INIT, *GRANT)
    for path in "d/HEAD", "d/config", "d/hooks/use.ts", "x.git/config":
        box.call("write_file", {"path": path, "content": "x"}, "--auto")
    assert sorted(held(box)) == ["d/HEAD", "x.git/config"]


def test_a_lasting_call_cannot_write_a_hook_in_one_that_is_made_meanwhile(box):
    box.host(REPO)
    with Paused(box, ":", plant(box, "x.git/hooks/pre-receive"), *GRANT, "--mediate") as call:
        box.out(INIT, *GRANT)
        call.resume()
    assert list(held(box)) == ["x.git/hooks/pre-receive"] and not trips(box, USE)


@WAYS
def test_what_the_user_does_in_their_own_during_a_call_stays(box, flags):
    box.host(REPO)
    box.out(f"{INIT}; mv x.git/description .", *GRANT)
    box.host("rm -r x.git; git clone -q --bare . x.git; git -C x.git config alias.l log")
    with Paused(box, "touch b", ":", *GRANT, *flags) as call:
        box.host("cd x.git; install /bin/true hooks/update; git config gc.auto 0; git worktree add -q ../../w main")
        call.resume()
    assert not held(box)
    assert box.host("ls x.git/hooks/update; git -C ../w l --format=%s") == "x.git/hooks/update\nfirst\n"


@pytest.mark.parametrize("way", ["indexed", "mediated"])
def test_a_worktree_does_not_lead_to_the_hooks_of_a_folder_whose_head_was_held(box, way):
    box.host(REPO)
    hook = plant(box, "x/hooks/pre-receive")
    box.out(opaque(f"mkdir -p x/objects x/refs x/0/w; echo ../.. >x/0/w/commondir; {hook}"), *GRANT, *FLAGS[way])
    box.run(opaque("for d in x/0/w x; do echo 'ref: refs/heads/main' >$d/HEAD; done"), *GRANT, *FLAGS[way])
    assert sorted(held(box)) == ["x/0/w/HEAD", "x/HEAD"] and not trips(box, "git push -q ./x/0/w main")


@WAYS
def test_a_worktree_does_not_lead_to_a_folder_that_replaced_its_repository(box, flags):
    box.host(REPO)
    box.out("git init -q --bare x; mkdir -p x/0/w; cp x/HEAD x/0/w; echo ../.. >x/0/w/commondir", *GRANT, *flags)
    hook = plant(box, "x/hooks/pre-receive")
    box.out(opaque(f"mv x old; {hook}; mv old/objects old/refs old/config old/0 x; rm -r old"), *GRANT, *flags)
    assert not trips(box, "git push -q ./x/0/w main")
    box.host("cd x/0/w; echo ../.. >commondir; echo 'ref: refs/heads/main' >HEAD")
    assert trips(box, "git push -q ./x/0/w main")


@WAYS
@pytest.mark.parametrize("first, again, copy", [
    ("git clone -q --bare . c", "rm -r c; git clone -q --bare . c", "c"),
    ("cp -a .git c", "cp -af .git/. c", "c"),
    ("mkdir build", "git clone -q --bare . build/c", "build/c"),
])
def test_a_copy_that_is_made_again_or_in_a_build_folder_has_its_own_objects(box, flags, first, again, copy):
    box.host(REPO)
    box.out(first, *GRANT, *flags)
    box.host("git commit -q --allow-empty -m second")
    box.out(f"git commit -q --allow-empty -m third; {again}", *GRANT, *flags)
    assert box.host(f"rm -rf .git; cd {copy}; git fsck 2>&1; git log --format=%s") == "third\nsecond\nfirst\n"


def test_a_reading_call_copies_a_partial_clone_whole(box):
    box.host(f"""mkdir ../up; cd ../up; {REPO}; git config uploadpack.allowFilter true
        git clone -q --filter=blob:none file://$PWD {box.ws}""")
    box.out("cp -a .git c", "--auto")
    assert box.host("rm -rf .git; git -C c log --format=%s 2>&1") == "first\n"


def test_a_folder_of_the_users_stays_theirs_after_a_head_was_held(box):
    box.host("mkdir -p app/hooks; install /bin/true app/hooks/one")
    box.out("echo x >app/HEAD", *GRANT, "--checkpoint")
    box.out("touch app/more app/hooks/more", *GRANT)
    assert list(held(box)) == ["app/HEAD"] and (box.ws / "app/hooks/one").exists()


def test_undo_keeps_the_users_edit_in_a_folder_called_objects(box):
    box.host("mkdir -p app/objects; echo old >app/objects/model")
    with Paused(box, "echo x >app/HEAD", ":", *GRANT, "--mediate", "--checkpoint") as call:
        box.host("echo mine >app/objects/model")
        call.resume()
    assert box.stile("undo").returncode == 0 and not (box.ws / "app/HEAD").exists()
    assert (box.ws / "app/objects/model").read_text() == "mine\n"
