"""Random work on protected files gives what it gives unconfined, and reaches the host only when applied."""
import os
import random
import subprocess

import pytest

from guarded import held
from harness import PATIENCE

SEEDS = int(os.environ.get("STILE_SEEDS", "6"))
PROJECT = """git init -q; mkdir .husky .vscode app; touch f app/y .husky/keep .vscode/keep
echo own | tee .husky/pre-commit .vscode/settings.json .envrc; git add -A; git commit -qm first; git branch side"""
FILES = [".envrc", ".mcp.json", "app/.envrc", ".vscode/settings.json", ".vscode/tasks.json", ".husky/pre-commit",
         ".husky/pre-push", "f", "app/g"]
STEPS = [
    "echo {word} >{a}", "echo {word} >>{a}", "echo {word} >{a}", "rm {a}", "mv {a} {b}", "cp {a} {b}", "cat {a}",
    "chmod +x {a}", "sed -i s/$/{word}/ {a}", "ls -A . app .vscode .husky", "git status -s", "git diff", "git add -A",
    "git add {a}", "git commit -qm {word}", "git commit -qam {word}", "git add -A && git commit -qm {word}",
    "git rm -qf {a}", "git mv {a} {b}", "git checkout -q {a}", "git restore --staged {a}", "git reset -q --hard",
    "git stash -q", "git stash -uq", "git stash pop -q", "git switch -q side", "git switch -q main", "git clean -fdq"]
STATE = ("git ls-files -st; git ls-tree -r main; git ls-tree -r side; git branch; git status -s; "
         "find . -name .git -prune -o -type f -printf '%p %m ' -exec cksum {} ';' | sort")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_calls_see_and_leave_what_they_would_unconfined(box, seed):
    chance = random.Random(seed)
    box.host(PROJECT)
    plain = box.top / "plain"
    box.host(f"cp -a . {plain}; git -C {plain} status -s")
    for number in range(25):
        steps = [step.format(word=f"call{number}", **dict(zip("ab", chance.sample(FILES, 2))))
                 for step in chance.choices(STEPS, k=3)]
        # Other commands do not see a new file that git has brought in earlier in their call.
        script = "; ".join(sorted(steps, key=lambda step: step.startswith("git"))[:1 + seed % 3])
        expected = subprocess.run(["bash", "-c", script], cwd=plain, env=box.env, capture_output=True, text=True,
                                  timeout=PATIENCE, check=False)
        result = box.run(script, "--auto")
        print(f"$ {script}", result["text"], sep="\n")
        assert (result["status"], result["exit_code"], result["stdout"]) == ("ok", expected.returncode, expected.stdout)
        assert "call" not in box.host(f"cat {' '.join(FILES[:-2])} || true")
    assert not held(box) or box.stile("held", "apply", ".").returncode == 0
    assert box.host(STATE) == box.host(STATE, cwd=plain)
