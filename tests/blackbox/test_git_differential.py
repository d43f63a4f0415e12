"""Random git commands, split between calls, a job and the host, end as they do when all are unconfined."""
import itertools
import os
import random
import subprocess
import time

import pytest

from guarded import use_current_git
from harness import PATIENCE, eventually
from mcp_client import Mcp

pytestmark = pytest.mark.heavy

SEEDS = range(int(os.environ.get("STILE_GIT_SEEDS", "2")))
STEPS = 45
FIXED = {"GIT_AUTHOR_DATE": "2020-01-01T00:00:00Z", "GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z", "GIT_EDITOR": "true",
         "GIT_OPTIONAL_LOCKS": "0"}
START = """git init -q; git config gc.autoDetach false
    mkdir x y; seq 9 | tee a b x/c y/d >/dev/null; git add .; git commit -qm first; git branch one; git branch two"""
# Short of the tree's files, which every side sees at once.
STATE = """git for-each-ref; git symbolic-ref -q HEAD; git rev-parse HEAD; git ls-files -s -t; git stash list
    git status; git config --local -l | sort; true"""
TREE = "find . -name .git -prune -o -type f -print | sort | xargs md5sum"
JOB = """for ((n = 0; ; n++)); do
    until [ -e {0}/$n.sh ]; do sleep .01; done
    bash {0}/$n.sh >{0}/out 2>/dev/null; echo $? >>{0}/out; mv {0}/out {0}/$n.out
done"""
# With their weights.
COMMANDS = {
    "sed -i {line}s/.*/{word}/ {file}; git commit -qam {word}": 8,
    "sed -i {line}s/.*/{word}/ {file}; git add {file}": 2,
    "echo {word} >{word}; git add {word}; git commit -qm {word}": 2,
    "echo {word} >{word}; git add -N {word}": 1,
    "git commit -qa --amend -m {word}": 1,
    "git switch -q {branch}": 5,
    "git switch -qC {branch}": 1,
    "git switch -q --detach {branch}": 1,
    "git merge -q {branch}": 3,
    "git rebase -q {branch}": 3,
    "git cherry-pick {branch}": 2,
    "git revert HEAD": 1,
    "git add -A; git rebase --continue || git cherry-pick --continue || git merge --continue": 4,
    "git rebase --abort || git cherry-pick --abort || git merge --abort": 2,
    "sed -i {line}s/.*/{word}/ {file}; git stash -q": 3,
    "git stash pop -q": 2,
    "git stash drop -q": 1,
    "git reset -q --hard HEAD~": 1,
    "git branch -qD {branch}": 1,
    "git branch -m {branch} {branch}/{word}; git branch {word}": 1,
    "git tag -fam {word} t{line}": 1,
    "git tag -d t{line}": 1,
    "git notes add -fm {word}": 1,
    "git pack-refs --all": 1,
    "git gc -q": 1,
    "git config user.name {word}": 1,
    "git sparse-checkout set x": 1,
    "git sparse-checkout disable": 1,
}


def draw(rng, number):
    template, = rng.choices(list(COMMANDS), list(COMMANDS.values()))
    return template.format(line=rng.choice([1, 5, 9]), word=f"w{number}", file=rng.choice(["a", "b", "x/c"]),
                           branch=rng.choice(["main", "one", "two"]))


def unconfined(box, folder, script):
    done = subprocess.run(["bash", "-c", script], cwd=folder, env={**box.env, **FIXED}, capture_output=True, text=True,
                          stdin=subprocess.DEVNULL, timeout=PATIENCE)
    return done.stdout, done.returncode


def once_settled(look, wanted):
    deadline = time.monotonic() + PATIENCE
    while (seen := look()) != wanted and time.monotonic() < deadline:
        time.sleep(0.01)
    return seen


class Job:
    """A background job that runs the scripts that it is handed."""

    def __init__(self, mcp, folder):
        self.folder, self.numbers = folder, itertools.count()
        assert mcp.call("terminal", command=JOB.format(folder), background=True)["status"] == "ok"

    def run(self, script):
        number = next(self.numbers)
        (self.folder / "draft").write_text(script)
        (self.folder / "draft").rename(self.folder / f"{number}.sh")
        eventually((self.folder / f"{number}.out").exists)
        *output, status = (self.folder / f"{number}.out").read_text().splitlines(keepends=True)
        return "".join(output), int(status)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("git, refs", [("debian", "files"), ("current", "files"), ("current", "reftable")])
def test_a_random_sequence_ends_as_it_does_unconfined(box, git, refs, seed):
    if git == "current":
        use_current_git(box)
    rng = random.Random(f"{git} {refs} {seed}")
    twin, control = box.top / "twin", box.top / "control"
    twin.mkdir()
    control.mkdir()
    for folder in box.ws, twin:
        box.host(START, cwd=folder, env={**FIXED, "GIT_DEFAULT_REF_FORMAT": refs})
    variables = [word for name, value in FIXED.items() for word in ("--env", f"{name}={value}")]
    with Mcp(box, "--auto", "--grant", "git:write", "--add-dir", control, *variables) as mcp:
        job = None
        for number in range(STEPS):
            # The first third is without a job, so that each call has the private folder to itself.
            job = job or (Job(mcp, control) if number == STEPS // 3 else None)
            where, script = rng.choice(["call", "host", "job"][:3 if job else 2]), draw(rng, number)
            print(f"{where}: {script}")
            status, state = unconfined(box, twin, script)[1], unconfined(box, twin, STATE)[0]
            if where == "call":
                result = mcp.call("terminal", command=script)
                assert (result["status"], result["exit_code"]) == ("ok", status), result
                assert unconfined(box, box.ws, STATE)[0] == state
            elif where == "job":
                assert job.run(script)[1] == status
                assert once_settled(lambda: unconfined(box, box.ws, STATE)[0], state) == state
            else:
                assert unconfined(box, box.ws, script)[1] == status
                assert not job or once_settled(lambda: job.run(STATE)[0], state) == state
            # Waits for the end of a sync, whose locks would stop the next command as another git's would.
            mcp.out("true")
    assert unconfined(box, box.ws, STATE + ";" + TREE) == unconfined(box, twin, STATE + ";" + TREE)
    assert unconfined(box, box.ws, "git fsck --no-dangling 2>&1; find .git -name '*.lock' -o -name 'tmp_*'") == ("", 0)
