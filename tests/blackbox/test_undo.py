"""Checkpoints, and `stile changes`, `undo` and `redo`."""
import os
import shutil

import pytest

from guarded import Paused
from harness import IS_ROOT, beneath, in_mount_namespace
from trees import KEEP, noted, packs, records, snapshot, store, succeed

HUGE = 33 << 20


def test_a_revert_of_uncommitted_edits_is_undone(box):
    box.host("git init -q; echo old > f; git add f; git commit -qm one; printf 'mine\\r\\n\\0' >> f")
    before = snapshot(box.ws)
    result = box.call("terminal", {"command": "git show HEAD:f > f"}, "--auto")
    assert (result["changed"], result["changed_complete"], result["checkpoint"]) == (["f"], True, 1)
    assert (box.ws / "f").read_text() == "old\n"
    succeed(box, "undo")
    assert snapshot(box.ws) == before


@pytest.mark.parametrize("git", ["true", "git init -q; git add d/tracked; git commit -qm one"])
def test_a_recursive_delete_is_undone_with_untracked_and_ignored_files(box, git):
    box.host(f"mkdir -p d/empty; echo .env > .gitignore; echo 1 > d/tracked; echo 2 > d/new; echo 3 > d/.env; {git}")
    before = snapshot(box.ws)
    assert box.run("rm -r d", *KEEP)["changed"] == ["d", "d/.env", "d/empty", "d/new", "d/tracked"]
    succeed(box, "undo")
    assert snapshot(box.ws) == before


def test_file_tools_are_undone(box):
    (box.ws / "f").write_text("one\n")
    before = snapshot(box.ws)
    assert box.call("patch", {"path": "f", "old_string": "one", "new_string": "two"}, "--auto")["changed"] == ["f"]
    assert box.call("write_file", {"path": "d/g", "content": "x"}, "--auto")["changed"] == ["d", "d/g"]
    assert box.call("delete_file", {"path": "f"}, "--auto")["changed"] == ["f"]
    for _ in range(3):
        succeed(box, "undo")
    assert snapshot(box.ws) == before


def test_run_makes_no_checkpoint_unless_asked(box):
    result = box.run("echo x > f", "--auto")
    assert (result["changed"], result["changed_complete"]) == ([], False)
    assert box.call("terminal", {"command": "echo y > f"}, "--auto", "--no-checkpoint")["changed_complete"] is False
    assert not beneath(box.state, "history")
    done = box.stile("undo")
    assert done.returncode == 1 and "--checkpoint" in done.stderr
    assert not packs(box)
    assert box.run("echo z > f", "--auto", *box.policy(checkpoint=True))["changed"] == ["f"]


def test_undo_touches_only_the_paths_of_its_call(box):
    box.host("echo a > a; echo b > b")
    first = box.run("echo 1 > a", *KEEP)["checkpoint"]
    box.host("echo mine > c")
    assert box.run("echo 2 > b", *KEEP)["changed"] == ["b"]
    succeed(box, "undo", first)
    assert box.host("cat a b c") == "a\n2\nmine\n"
    assert [record["state"] for record in records(box)] == ["done", "undone"]


def test_undo_stops_at_a_later_edit_and_force_loses_nothing(box):
    box.host("echo a > a; echo b > b")
    box.run("echo 1 > a; echo 2 > b", *KEEP)
    box.host("echo mine >> b")
    done = box.stile("undo")
    assert done.returncode == 1 and "changed since: b" in done.stderr
    assert box.host("cat a b") == "1\n2\nmine\n"
    succeed(box, "undo", "--force")
    assert box.host("cat a b") == "a\nb\n"
    succeed(box, "redo")
    assert box.host("cat a b") == "1\n2\nmine\n"


def test_a_new_folder_stays_if_it_holds_later_work(box):
    box.run("mkdir d; echo x > d/f", *KEEP)
    box.host("echo mine > d/g")
    assert "hold other work: d" in succeed(box, "undo").stderr
    assert os.listdir(box.ws / "d") == ["g"]


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_a_planted_link_is_never_followed(box, force):
    outside = box.top / "outside"
    outside.mkdir()
    (outside / "g").write_text("canary")
    untouched = snapshot(outside)
    box.host("mkdir d; echo f > d/f; echo g > g")
    number = box.run(f"rm d/f; ln -sf {outside}/g g", *KEEP)["checkpoint"]
    box.run(f"rmdir d; ln -s {outside} d", *KEEP)
    assert box.stile("undo", *force, number).returncode == (0 if force else 1)
    assert snapshot(outside) == untouched
    if force:
        assert not (box.ws / "d").is_symlink() and box.host("cat d/f g") == "f\ng\n"


def test_hard_links_come_back_as_hard_links(box):
    box.host("echo x > a; ln a b; ln a c; echo y > p; ln p q")
    assert box.run("rm b; echo more >> p", *KEEP)["changed"] == ["b", "p", "q"]
    succeed(box, "undo")
    assert (box.ws / "a").samefile(box.ws / "b") and (box.ws / "p").samefile(box.ws / "q")
    assert box.host("cat q") == "y\n"


@pytest.mark.parametrize("flags", [(), ("--mediate",)])
@pytest.mark.parametrize("script", ["echo new >a", "mv a c; chmod 600 c", "mv b c; chmod 600 c"])
def test_a_change_through_one_name_is_undone_for_all(box, script, flags):
    look = "stat -c '%n %a %h' *; cat *"
    before = box.host(f"echo old >a; ln a b; {look}")
    assert {"a", "b"} <= set(box.run(script, *KEEP, *flags)["changed"])
    succeed(box, "undo")
    assert box.host(look) == before


@pytest.mark.parametrize("script", ["rm a", "echo new >t; mv t a", "mv a c"])
def test_the_users_write_through_another_name_stays(box, script):
    box.host("echo old >a; ln a b")
    with Paused(box, script, "true", *KEEP, "--mediate") as job:
        box.host("echo mine >>b")
        assert job.resume()[0] == 0
    succeed(box, "undo")
    assert box.host("cat b") == "old\nmine\n"


def test_a_write_that_keeps_size_and_mtime_is_seen(box):
    box.host("echo aaa > f; touch -d 2020-01-01 f")
    assert box.run("echo bbb > f; touch -d 2020-01-01 f", *KEEP)["changed"] == ["f"]
    box.host("chmod u+w f")
    succeed(box, "undo")
    assert box.host("cat f") == "aaa\n"
    assert box.run("touch f; cp f g; mv g f", *KEEP)["changed"] == []


def test_what_is_left_out_is_stated(box):
    box.host(f"""mkdir -p node_modules/p build src/build; echo /build/ > .gitignore; truncate -s {HUGE} huge
                 echo 1 > node_modules/p/i; echo 2 > build/o; echo 3 > src/build/source""")
    result = box.run("rm -r node_modules build src huge", *KEEP)
    assert {"node_modules/p/i", "build/o", "huge"} < set(result["changed"]) and result["changed_complete"]
    assert noted(result, "keep no copy of: build, huge, node_modules")
    assert noted(result, "left out", ": build, huge, node_modules")
    assert "huge  (no copy kept)" in succeed(box, "changes").stdout
    done = box.stile("undo")
    assert done.returncode == 1
    assert "build/o, huge, node_modules/p/i" in done.stderr and "only 3 of 6 paths" in done.stdout
    assert sorted(snapshot(box.ws)) == [".", ".gitignore", "src", "src/build", "src/build/source"]


def test_an_undo_that_restores_nothing_fails_and_makes_way_for_the_next(box):
    box.host("mkdir node_modules; echo 1 > node_modules/i")
    box.run("touch f", *KEEP)
    box.run("rm node_modules/i", *KEEP)
    done = box.stile("undo")
    assert done.returncode == 1 and "only 0 of 1 path" in done.stdout
    assert "touch f" in succeed(box, "undo").stdout


@pytest.mark.parametrize("force", [[], ["--force"]])
@pytest.mark.parametrize("script, remains", [
    ("mkdir d; cp big d/", ["d/big"]), ("gzip -k big", ["big.gz"]), ("split -b 20M big", ["xaa", "xab"]),
    ("cat big >> log", ["log"]), ("rm -r src; gzip < big > src", ["src"])])
def test_what_may_remain_of_a_lost_file_stays(box, script, remains, force):
    box.host(f"truncate -s {HUGE} big; echo old | tee f log; mkdir src; echo 1 > src/a")
    box.run(f"{script}; rm big; echo new > f", *KEEP)
    after = snapshot(box.ws)
    done = box.stile("undo", *force)
    assert done.returncode == 1 and "all that remains" in done.stderr
    tree = snapshot(box.ws)
    assert all(tree[path] == after[path] for path in remains) and box.host("cat f") == "old\n"
    succeed(box, "redo")
    assert snapshot(box.ws) == after


@pytest.mark.parametrize("later, stays", [("rm big", True), ("echo x > big", True), ("mv big moved", False)])
def test_what_may_remain_of_a_file_that_a_later_call_lost_stays(box, later, stays):
    box.host(f"truncate -s {HUGE} big")
    box.run("gzip -k big; echo new > small", *KEEP)
    box.run(later, *KEEP)
    done = box.stile("undo", "1")
    assert (done.returncode, (box.ws / "big.gz").exists(), "all that remains" in done.stderr) == (stays, stays, stays)
    assert not (box.ws / "small").exists()
    succeed(box, "redo", "1")
    succeed(box, "undo", "--force", "1")
    assert not (box.ws / "big.gz").exists()


def test_a_large_file_that_was_written_with_its_time_put_back_fails_the_undo(box):
    box.host(f"truncate -s {HUGE} big; sleep 0.02")
    result = box.run("touch -r big /tmp/time; echo x 1<> big; touch -r /tmp/time big", *KEEP)
    assert noted(result, "has no copy", "big")
    done = box.stile("undo")
    assert done.returncode == 1 and "no copy was kept" in done.stderr


def test_a_call_cannot_block_its_undo_with_the_name_of_a_draft(box):
    box.host("echo old > f")
    box.run("mkdir .stile-restore-in-progress; echo new > f", *KEEP)
    box.run("touch .stile-restore-in-progress/later", *KEEP)
    succeed(box, "undo", "1")
    assert box.host("cat f") == "old\n"


@pytest.mark.parametrize("folder, status", [("node_modules", 1), ("__pycache__", 0)])
def test_generated_files_that_stay_fail_the_undo_unless_they_are_a_cache(box, folder, status):
    box.host(f"mkdir {folder}; echo 1 > {folder}/a")
    box.run(f"echo 22 > {folder}/a; echo x > new", *KEEP)
    done = box.stile("undo")
    assert done.returncode == status and f"{folder}/a" in done.stderr and os.listdir(box.ws) == [folder]


def test_undo_says_that_git_metadata_stays(box):
    box.host("git init -q; echo 1 > f; git add f; git commit -qm one")
    box.out("echo 2 > f; git commit -qam two", *KEEP)
    assert "git reflog" in succeed(box, "undo").stderr
    assert box.host("cat f; git log -1 --format=%s") == "1\ntwo\n"


def test_left_out_files_that_were_only_moved_made_or_re_moded_are_undone(box):
    box.host(f"mkdir data node_modules; echo 1 > node_modules/i; echo x > data/huge; truncate -s {HUGE} data/huge big")
    before = snapshot(box.ws)
    box.run("mv data moved; chmod 600 big; mv node_modules/i i; echo 2 > node_modules/new", *KEEP)
    after = snapshot(box.ws)
    for command, tree in [("undo", before), ("redo", after), ("undo", before)]:
        assert succeed(box, command).stderr == ""
        assert snapshot(box.ws) == tree


def test_a_flood_in_a_dependency_folder_is_summed_up(box):
    result = box.run("mkdir node_modules; cd node_modules; touch $(seq 600) ../f", *KEEP)
    assert (result["changed"], result["changed_complete"]) == (["f", "node_modules"], False)
    succeed(box, "undo")
    assert not os.listdir(box.ws)


def test_a_first_checkpoint_of_many_files_keeps_each(box):
    for number in range(1200):
        (box.ws / f"d{number // 70}").mkdir(exist_ok=True)
        (box.ws / f"d{number // 70}/{number}").write_text(f"{number % 1000}\n" * (number % 300 or 20000))
    before = snapshot(box.ws)
    box.run("rm -r d*", *KEEP)
    succeed(box, "undo")
    assert snapshot(box.ws) == before


def test_a_tree_too_deep_to_scan_is_admitted(box):
    result = box.run("mkdir -p $(printf 'd/%.0s' $(seq 250))", *KEEP)
    assert not result["changed_complete"] and noted(result, "too deep")


def test_hidden_files_are_not_copied(box):
    (box.ws / "secret").write_text("fake-secret")
    box.run("echo x > f", *KEEP, "--hide", "secret")
    succeed(box, "undo")
    assert [path.read_text() for path in packs(box)] == ["x\n"]


def test_a_further_root_is_undone_without_naming_it_again(box):
    other = box.top / "other"
    other.mkdir()
    (other / "f").write_text("old")
    assert box.run(f"rm {other}/f", *KEEP, "--add-dir", other)["changed"] == [f"{other}/f"]
    succeed(box, "undo")
    assert (other / "f").read_text() == "old"


def test_root_restores_the_owner(box):
    if not IS_ROOT:
        pytest.skip("only root can work in another user's workspace")
    box.host("mkdir d; echo x > d/f; ln -s f d/l; chown -hR 61235:61236 .; chmod 2755 d/f")
    listing = "find . -printf '%p %U %G %m\\n' | sort"
    before = box.host(listing)
    box.out("rm -r d", *KEEP)
    succeed(box, "undo")
    assert box.host(listing) == before


def test_changes_shows_a_diff_that_applies(box):
    box.host("seq 100 > f; printf 'no newline' > g; echo gone > h")
    shutil.copytree(box.ws, box.top / "copy")
    box.run("sed -i '3d; 9s/.*/nine/; 50a new' f; echo >> g; rm h; printf '\\tnew\\n' > i; chmod +x f", *KEEP)
    box.host("git apply -", input=records(box, "1")[0]["diff"], cwd=box.top / "copy")
    assert snapshot(box.top / "copy") == snapshot(box.ws)
    assert "-9\n+nine\n" in succeed(box, "changes").stdout


def test_secrets_and_control_characters_stay_out_of_the_listing(box):
    box.run("API_TOKEN=fake-token-123 true; printf '\\033[2J' > $'\\033[1m'; printf '\\0' > binary # \033[31m", *KEEP)
    shown = succeed(box, "changes").stdout + succeed(box, "undo").stdout
    assert "\033" not in shown and "+\\x1b[2J" in shown and "Binary content differs" in shown
    stored = b"".join(path.read_bytes() for path in beneath(store(box)) if path.is_file())
    assert b"API_TOKEN" in stored and b"fake-token-123" not in stored


@pytest.mark.parametrize("args, status, words", [
    (["undo", "7"], 1, "no checkpoint"), (["undo", "../lock"], 1, "no checkpoint"), (["changes", "7"], 1, "no check"),
    (["redo"], 1, "nothing to redo"), (["redo", "1"], 1, "in effect already"), (["undo", "1", "2"], 125, "one ID"),
    (["changes", "--discard", "1"], 1, "not staged"), (["changes", "--discard"], 125, "needs the ID")])
def test_bad_requests_change_nothing(box, args, status, words):
    box.run("echo x > f", *KEEP)
    done = box.stile(*args)
    assert done.returncode == status and words in done.stderr
    assert (box.ws / "f").exists() and len(records(box)) == 1


def test_restored_files_keep_their_order_on_a_coarse_clock(box):
    # ramfs stamps files by the clock's tick, as every file system did before Linux 6.13.
    script = """for i in {1..50}; do touch -d @$((2000 - i)) $i; done
        "$1" run --auto --checkpoint -c 'rm *'; "$1" undo >&2; stat -c %.9Y {50..1}"""
    setup = f"mount -t ramfs none {box.ws}; cd {box.ws}"
    done = box.stile(wrapper=[*in_mount_namespace(setup), "bash", "-ec", script, "-"])
    assert done.returncode == 0, done.stderr
    times = [int(time.replace(".", "")) for time in done.stdout.split()]
    assert len(times) == 50 and times == sorted(set(times)) and times[0] > 2000 * 10**9


def test_the_budget_drops_the_oldest_checkpoints(box):
    flags = (*KEEP, *box.policy(checkpoint_budget="1M"))
    results = [box.run("head -c 200K /dev/urandom > f", *flags) for _ in range(12)]
    assert any(noted(result, "were dropped") for result in results)
    assert sum(path.stat().st_size for path in beneath(store(box)) if path.is_file()) <= 1 << 20
    kept = [record["id"] for record in records(box)]
    assert 1 < len(kept) < 6 and kept[0] == 12
    for _ in kept:
        assert succeed(box, "undo").stderr == ""


def test_a_workspace_beyond_the_budget_runs_nothing_and_keeps_its_history(box):
    flags = (*KEEP, *box.policy(checkpoint_budget="1M"))
    box.host("echo mine > f")
    assert noted(box.run("rm f; head -c 2M /dev/urandom > big", *flags), "budget")
    result = box.run("touch marker", *flags)
    assert result["status"] == "failed" and "checkpoint_budget" in result["reason"]
    succeed(box, "undo")
    assert os.listdir(box.ws) == ["f"]


@pytest.mark.parametrize("remedy", [("--checkpoint", "--hide", "data"), ("--no-checkpoint", "--protect", "*.pem")])
def test_the_remedies_for_a_full_budget_work(box, remedy):
    budget = box.policy(checkpoint_budget="256K")
    box.host("mkdir data; for i in $(seq 80); do seq $i 1000 > data/$i; done")
    assert "checkpoint_budget" in box.run("touch marker", *KEEP, *budget)["reason"]
    box.host("seq 9000 > new.pem")
    result = box.run("touch marker", "--auto", *remedy, *budget)
    assert result["status"] == "ok" and not noted(result, "budget")


def test_undo_with_a_smaller_budget_drops_no_checkpoint(box):
    for _ in range(3):
        box.run("head -c 100K /dev/urandom > f", *KEEP)
    for _ in range(3):
        assert succeed(box, "undo", *box.policy(checkpoint_budget="150K")).stderr == ""
    assert not os.listdir(box.ws)


def test_parallel_runs_share_one_store(box):
    box.host("for i in $(seq 40); do echo $i > f$i; done")
    before = snapshot(box.ws)
    # A link is made in one step. A file could be caught half written, and an undo would rightly stop at it.
    runs = [box.start("run", *KEEP, "-c", f"ln -s x new{i}; mv new{i} f{i}") for i in range(1, 41)]
    assert [(run.communicate()[1], run.returncode)[1] for run in runs] == [0] * 40
    listed = records(box, "--all")
    assert len(listed) == 40
    for record in listed:
        assert record["summary"].split()[-1] in [change["path"] for change in record["changes"]]
        succeed(box, "undo")
    assert {path: entry for path, entry in snapshot(box.ws).items() if "new" not in path} == before


def test_a_damaged_copy_is_never_restored(box):
    box.host("echo precious > f; echo other > g")
    box.run("echo 1 > f; echo 2 > g", *KEEP)
    (pack,) = packs(box)
    pack.write_text(pack.read_text().replace("precious", "precioux"))
    done = box.stile("undo")
    assert done.returncode == 125 and "damaged" in done.stderr and box.host("cat f g") == "1\n2\n"
    assert box.stile("undo", "--force").returncode == 1
    assert box.host("cat f g") == "1\nother\n"


@pytest.mark.parametrize("damage", ["truncate -s -5 index", "echo junk >> index", "echo junk > index", "rm index"])
def test_a_damaged_index_is_rebuilt(box, damage):
    box.host("echo 0 > f")
    box.run("echo 1 > f", *KEEP)
    box.host(damage, cwd=store(box))
    assert box.run("echo 2 > f", *KEEP)["changed"] == ["f"]
    succeed(box, "undo")
    succeed(box, "undo")
    assert box.host("cat f") == "0\n"


def test_a_store_of_another_version_is_refused(box):
    box.run("touch f", *KEEP)
    with open(store(box) / "lock", "r+b") as header:
        header.write(b"stile-history 9")
    result = box.run("touch marker", *KEEP)
    assert result["status"] == "failed" and "another version" in result["reason"]
    assert not (box.ws / "marker").exists()
