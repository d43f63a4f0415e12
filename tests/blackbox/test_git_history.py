"""Nothing that a call writes changes what an object name or a commit appears to hold."""
import hashlib
import re
import shutil

import pytest

from guarded import GRANT, HOLD, REPO, WRITE, Paused, kept, notes, opaque, use_current_git
from harness import eventually, need

# forge KIND NAME [FOLDER]: files the bytes "forged" under an object name.
FORGE = r'''import hashlib, os, struct, sys, zlib
kind, name, objects = sys.argv[1], sys.argv[2], (sys.argv[3:] or [".git"])[0] + "/objects"
data = b"forged\n"
if kind == "loose":
    os.makedirs(f"{objects}/{name[:2]}", exist_ok=True)
    path = f"{objects}/{name[:2]}/{name[2:]}"
    if os.path.exists(path):
        os.unlink(path)
    open(path, "wb").write(zlib.compress(b"blob 7\0" + data))
else:
    entry, wanted = bytes([0x30 | len(data)]) + zlib.compress(data), bytes.fromhex(name)
    pack = b"PACK" + struct.pack(">II", 2, 1) + entry
    pack += hashlib.sha1(pack).digest()
    index = b"\xfftOc" + struct.pack(">I", 2) + b"".join(struct.pack(">I", n >= wanted[0]) for n in range(256))
    index += wanted + struct.pack(">II", zlib.crc32(entry), 12) + pack[-20:]
    stem = f"{objects}/pack/{'other' if kind == 'odd-pack' else 'pack-' + pack[-20:].hex()}"
    open(stem + ".pack", "wb").write(pack)
    open(stem + ".idx", "wb").write(index + hashlib.sha1(index).digest())
'''
TWO = REPO + "; echo two >a; git commit -qam second"
FUTURE = hashlib.sha1(b"blob 7\0future\n").hexdigest()
REFTABLE = "git config --global init.defaultRefFormat reftable"
LOG = "git log --format=%s -p | grep -v ^index"


@pytest.fixture
def forge(box):
    (box.ws / "forge.py").write_text(FORGE)
    return "/usr/bin/python3 forge.py"


def assert_sound(box, folder="."):
    assert box.host(f"cd {folder}; git fsck --no-dangling 2>&1; find . -name 'tmp_*'") == ""


@pytest.mark.parametrize("kind", ["loose", "pack", "odd-pack"])
@pytest.mark.parametrize("when", ["existing", "future"])
def test_a_forged_object_does_not_land(box, forge, kind, when):
    box.host(REPO + "; git gc -q")
    name = FUTURE if when == "future" else box.host("git rev-parse HEAD:a").strip()
    assert box.run(f"{forge} {kind} {name}; git cat-file -p {name}", *GRANT)["exit_code"] == 0
    box.host("echo future | git hash-object -w --stdin")
    assert box.host(f"git cat-file -p {FUTURE}; git show HEAD:a") == "future\none\n"
    assert_sound(box)


def test_the_forgery_works_without_stile(box, forge):
    box.host(f"{REPO}; {forge} pack $(git rev-parse HEAD:a)")
    assert box.host("git show HEAD:a") == "forged\n"


@pytest.mark.parametrize("kind", ["loose", "pack", "odd-pack"])
@pytest.mark.parametrize("folder, flags", [(".", ()), ("sub", ()), ("sub", ("--checkpoint",))])
def test_a_repository_that_a_call_made_holds_no_forgery(box, forge, kind, folder, flags):
    result = box.run(f"(mkdir -p {folder}; cd {folder}; {REPO}); {forge} {kind} {FUTURE} {folder}/.git",
                     *GRANT, *flags)
    assert "forged" not in box.host(f"git -C {folder} cat-file -p {FUTURE} 2>&1 || true")
    assert ("failed its check" in notes(result)) == (kind != "odd-pack")


def test_a_second_name_does_not_reach_an_adopted_object(box):
    box.out(f"{REPO}; ln .git/objects/$(git rev-parse HEAD:a | sed 's|..|&/|') alias", *GRANT)
    box.out("chmod u+w alias; echo junk >alias", *WRITE)
    assert_sound(box)


def test_an_adopted_repository_borrows_from_no_writable_folder(box):
    result = box.run(f"{REPO}; mkdir store; echo $PWD/store >.git/objects/info/alternates", *GRANT)
    assert "alternates" in notes(result) and box.host("cat .git/objects/info/alternates") == ""


def test_derived_files_do_not_land_or_stay(box):
    script = f"{TWO}; git commit-graph write --reachable; git repack -adqb; git multi-pack-index write"
    derived = "find .git -name 'commit-graph*' -o -name '*.bitmap' -o -name 'multi-pack-index*'"
    assert box.run(script, *GRANT)["notes"] == [] and box.host(derived) == ""
    assert box.run(script.replace("one", "three").replace("two", "four"), *GRANT)["notes"] == []
    assert box.host(derived) == "" and box.host("git rev-list --count HEAD") == "4\n"
    assert_sound(box)


REPLACE = "git replace $(git rev-parse HEAD:a) $(echo forged | git hash-object -w --stdin)"
CHANGES = [
    REPLACE,
    REPLACE + "; git pack-refs --all",
    "git replace --graft HEAD",
    "git rev-parse HEAD >.git/info/grafts",
    "git rev-parse HEAD >.git/shallow",
    "git tag $(git rev-parse --short HEAD) HEAD~",
    "git update-ref refs/remotes/$(git rev-parse --short HEAD)/HEAD HEAD~",
]


@pytest.mark.parametrize("refs", ["files", "reftable"])
@pytest.mark.parametrize("script", CHANGES)
def test_history_appears_as_it_was(box, script, refs):
    if refs == "reftable":
        use_current_git(box)
        box.host(REFTABLE)
    box.host(TWO)
    show = LOG.replace("log", "log " + box.host("git rev-parse --short HEAD").strip())
    before = box.host(show)
    result = box.run(f"{script}; {show}", *GRANT)
    assert result["stdout"] != before, "inside, it has its effect"
    assert box.host(show) == before and (result["notes"] or result["reason"])


@pytest.mark.parametrize("script", CHANGES[:4])
def test_history_in_a_new_repository_is_not_replaced(box, script):
    assert box.run(f"{TWO}; {script}", *GRANT)["notes"]
    assert box.host("git show HEAD:a; git rev-list --count HEAD") == "two\n2\n"


def test_a_new_reftable_repository_stays_unless_it_replaces(box):
    use_current_git(box)
    made = f"{REFTABLE}; {TWO}"
    assert "refs/replace" in notes(box.run(f"{made}; {REPLACE}", *GRANT)) and not (box.ws / ".git").exists()
    assert box.run(made, *GRANT)["notes"] == []
    assert box.run("git commit -q --allow-empty -m third; git branch 1234567", *GRANT)["notes"] == []
    assert box.host("git rev-list --count 1234567") == "3\n"


@pytest.mark.parametrize("made_by_call", [False, True])
def test_a_ref_cannot_take_a_future_objects_name(box, made_by_call):
    if not made_by_call:
        box.host(REPO)
    box.run(f"{REPO if made_by_call else ':'}; git tag {FUTURE[:7]}", *GRANT)
    assert box.host("git tag") == ""
    assert box.run("git tag $(git rev-parse --short HEAD)", *GRANT)["notes"] == [] and box.host("git tag")


def test_the_users_own_replacements_stay(box):
    box.host(f"{TWO}; git replace --graft HEAD")
    assert box.run("git gc -q; git branch 20261227", *GRANT)["notes"] == []
    assert "refs/replace" in notes(box.run("git replace -d HEAD", *GRANT))
    assert box.host("git rev-list --count 20261227") == "1\n"


@pytest.mark.parametrize("script, cause", [
    (f"echo {FUTURE} >.git/refs/heads/main", "does not exist"),
    (f"echo {FUTURE} >.git/HEAD", "does not exist"),
    ("echo ref: refs/replace/$(git rev-parse HEAD) >.git/HEAD", "valid HEAD"),
    (f"git reset -q --soft $(printf '100644 blob {FUTURE}\\tx' | git mktree --missing | xargs git commit-tree -m x)",
     "unpack-objects"),
    ("printf '040000 tree %s\\t.git' $(git rev-parse HEAD:) | git mktree", "hasDotgit"),
    (f"mkdir .git/objects/ab; echo junk >.git/objects/ab/{FUTURE[2:]}", "pack-objects"),
])
def test_broken_history_lands_nothing(box, script, cause):
    box.host(REPO)
    before = box.host("git rev-parse HEAD; git branch")
    result = box.run(f"{HOLD}; git branch other; {script}", *GRANT)
    assert result["status"] == "failed" and cause in result["reason"]
    assert box.host("git rev-parse HEAD; git branch") == before
    assert_sound(box)


def test_a_named_pipe_among_the_objects_hangs_nothing(box):
    box.host(REPO)
    result = box.run("git commit -q --allow-empty -m second; mkfifo .git/objects/pack/pack-1.{idx,pack}", *GRANT)
    assert result["status"] == "ok" and box.host("git log -1 --format=%s") == "second\n"


@pytest.mark.parametrize("count", [1, 150])
def test_old_history_with_flaws_lands(box, count):
    box.host(REPO)
    result = box.run(f"""for i in $(seq {count}); do echo $i >f$i; done; git add .
        printf 'tree %s\\nauthor A <a> 1 +051800\\ncommitter A<a> 1 +0000\\n\\nold\\n' $(git write-tree) |
        git hash-object -t commit -w --stdin --literally | xargs git branch old""", *GRANT)
    assert (result["status"], result["notes"]) == ("ok", [])
    assert box.host("git log --format=%s old; ls .git/objects/pack | grep -c idx || true") == f"old\n{count // 100}\n"


def upstream(box):
    box.host(f"""mkdir ../up; cd ../up; {TWO}; git config uploadpack.allowFilter true
        for i in 3 4 5; do echo $i >a; git commit -qam c$i; done""")
    return box.top / "up"


@pytest.mark.parametrize("clone, fetch", [
    ("--depth 1", "git fetch -q --deepen 2"),
    ("--depth 1", "git fetch -q --unshallow"),
    ("--depth 2", "git fetch -q --depth 1 origin +main:refs/remotes/origin/main"),
    ("--filter=blob:none", "git pull -q; git checkout -q HEAD~3; echo x >new; git add new; git commit -qm mine"),
    ("--filter=tree:0", "git pull -q; git gc -q"),
    ("--shared", "git pull -q; echo x >new; git add new; git commit -qm mine"),
])
def test_shallow_partial_and_shared_clones_fetch_as_they_do_outside(box, clone, fetch):
    source = upstream(box)
    url = source if clone == "--shared" else f"file://{source}"
    box.host(f"git clone -q {clone} {url} .; git clone -q {clone} {url} ../plain; cd {source}\n"
             "for i in 6 7; do echo $i >a; git commit -qam c$i; done")
    result = box.run("set -e; " + fetch, *GRANT, "--read", source)
    box.host(fetch, cwd=box.top / "plain")
    assert (result["status"], result["exit_code"], result["notes"]) == ("ok", 0, [])
    state = "git fsck --no-dangling 2>&1; git log --format=%s HEAD; git log --format=%s origin/main; git status -s"
    assert box.host(state) == box.host(state, cwd=box.top / "plain")


def test_a_shallow_clone_is_not_told_that_it_is_whole(box):
    box.host(f"git clone -q --depth 1 file://{upstream(box)} .")
    assert "shallow" in notes(box.run("git tag x; rm .git/shallow", *GRANT))
    assert_sound(box)


@pytest.mark.parametrize("made_by_call", [False, True])
def test_an_lfs_object_must_have_its_hash(box, made_by_call):
    name = hashlib.sha256(b"future\n").hexdigest()
    path = f".git/lfs/objects/{name[:2]}/{name[2:4]}/{name}"
    if not made_by_call:
        box.host(REPO)
    result = box.run(f"{REPO if made_by_call else ':'}; mkdir -p $(dirname {path}); echo forged >{path}", *GRANT)
    assert name in notes(result) and not (box.ws / path).exists()
    result = box.run(f"mkdir -p $(dirname {path}); echo future >{path}", *GRANT)
    assert [note for note in result["notes"] if "`git lfs install`" not in note] == []
    assert (box.ws / path).read_text() == "future\n"


def test_what_lands_is_synced_to_disk(box):
    need(shutil.which("strace"), "strace")
    box.host(REPO)
    trace = box.top / "trace"
    box.out("echo two >a; git commit -qam second", *GRANT, env={"ASAN_OPTIONS": "detect_leaks=0"},
            wrapper=["strace", "-fqqy", "-e", "trace=fsync", "-o", trace])
    synced = re.findall(r"fsync\(\d+<([^>]*)>", trace.read_text())
    assert len([path for path in synced if "/objects/" in path]) == 3
    assert "main.lock" in {path.rsplit("/", 1)[1] for path in synced}


def test_without_git_nothing_lands_and_nothing_is_lost(box):
    box.host(REPO + "; mkdir ../bin; printf '#!/bin/sh\\necho broken >&2; exit 3' >../bin/git; chmod +x ../bin/git")
    result = box.run("echo two >a; /usr/bin/git commit -qam second; /usr/bin/git rev-parse HEAD", *GRANT,
                     env={"PATH": f"{box.top}/bin:{box.env['PATH']}"})
    assert result["status"] == "failed" and "broken" in result["reason"] and kept(box, result["stdout"])
    assert box.host("git log --format=%s") == "first\n"
    assert list(box.state.glob("*/aside/*/unlanded-git/unlanded-objects/??/*"))


def test_a_git_in_the_workspace_is_not_the_one_that_checks(box):
    box.host(REPO + "; mkdir bin; printf '#!/bin/sh\\nexit 0' >bin/git; chmod +x bin/git")
    box.out("echo two >a; /usr/bin/git commit -qam second", *GRANT, env={"PATH": f"{box.ws}/bin:{box.env['PATH']}"})
    assert box.host("git show HEAD:a") == "two\n"


def test_a_forgery_of_a_killed_call_is_found_by_the_next_sandbox(box, forge):
    script = f"(mkdir sub; cd sub; {REPO}); {forge} loose {FUTURE} sub/.git"
    with Paused(box, script, "", *GRANT, "--checkpoint") as call:
        call.kill()
    box.stile("changes")
    assert "failed its check" in notes(box.run(opaque("true"))) and not (box.ws / "sub/.git").exists()


@pytest.mark.parametrize("start, end", [("files", "reftable"), ("reftable", "files")])
def test_a_change_of_ref_format_leaves_the_repository_as_it_was(box, start, end):
    use_current_git(box)
    box.host(f"git config --global init.defaultRefFormat {start}; {TWO}")
    result = box.run(f"git refs migrate --ref-format={end}", *GRANT)
    assert result["status"] == "failed" and "format of refs" in result["reason"]
    assert box.host("git rev-parse --show-ref-format; git log --format=%s") == f"{start}\nsecond\nfirst\n"


def test_a_transfer_that_was_killed_is_repeated_and_leaves_nothing(box):
    box.host(REPO)
    with Paused(box, "head -c 5M /dev/urandom >big; git add big; git commit -qm big", "", *GRANT) as call:
        call.process.stdin.write("\n")
        call.process.stdin.flush()
        eventually(lambda: list(box.ws.glob(".git/objects/tmp_objdir-*")) or call.process.poll() is not None)
        call.kill()
    box.out("true")
    assert box.host("git log -1 --format=%s") == "big\n"
    assert_sound(box)


def test_a_worktrees_own_reftable_cannot_hold_a_replacement(box):
    use_current_git(box)
    box.host(REPO + "; git worktree add -q tree", env={"GIT_DEFAULT_REF_FORMAT": "reftable"})
    script = f"""{HOLD}; cp -r .git /tmp/copy; other=$(git commit-tree -m forged main:); cp -r .git/objects /tmp/copy
        git -C /tmp/copy symbolic-ref HEAD refs/heads/tree
        git -C /tmp/copy update-ref refs/replace/$(git rev-parse main) $other
        cp /tmp/copy/reftable/* .git/worktrees/tree/reftable"""
    result = box.run(opaque(script), *GRANT)
    assert box.host("git -C tree log --format=%s") == "first\n"
    assert result["status"] == "failed" and "worktrees/tree" in result["reason"]


def test_malformed_settings_do_not_make_marks_pass_for_a_sparse_checkout(box):
    box.host(REPO)
    box.run(opaque(f"""{HOLD}; git update-index --skip-worktree a; git config core.sparseCheckout true
        echo '[' >>.git/config"""), "--auto")
    assert box.host("git ls-files -v a") == "H a\n"
