"""`stile check`, and the parser against bash itself. No script here is run."""
import json
import random
import subprocess

import pytest

from harness import PATIENCE

SIZE_MAX = 128 * 1024 - 1


def check(box, script, *flags):
    done = box.stile("check", "--json", *flags, "-c", script)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def check_lines(box, data):
    (box.top / "lines").write_bytes(data)
    done = box.stile("check", "--auto", "--lines", box.top / "lines")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def bash_parses(script):
    # Bash reports some errors in [[ ]] with a status of 0.
    done = subprocess.run(["bash", "-n", "-c", "--", script], capture_output=True, timeout=PATIENCE)
    return done.returncode == 0 and all(b"warning" in line for line in done.stderr.splitlines())


def test_explains_without_running(box):
    answer = check(box, "touch marker", "--auto")
    assert (answer["class"], answer["decision"], answer["parsed"]) == ("mutating", "allow", True)
    assert answer["capabilities"] == answer["granted"] == ["filesystem:read", "workspace:write"]
    assert "marker" in answer["reason"]
    assert not list(box.ws.iterdir())


@pytest.mark.parametrize("mode, decision", [("--safe", "deny"), ("--ask", "ask"), ("--auto", "allow")])
def test_a_write_in_each_mode(box, mode, decision):
    answer = check(box, "git commit -m x", mode)
    assert answer["decision"] == decision
    assert "git:write" in answer["capabilities"]
    assert ("git:write" in answer["granted"]) == (decision != "deny")


def test_output_for_people_is_safe_on_a_terminal(box):
    done = box.stile("check", "--", "touch", "a\033[2Jb")
    assert done.stdout.startswith("decision  deny\nclass     mutating\n")
    assert "a\\x1b[2Jb" in done.stdout and "--auto" in done.stdout


def test_one_answer_for_each_line_of_any_bytes(box):
    answers = check_lines(
        box, b"\xef\xbb\xbfls\n\ntouch \xff\nls \0\nls '\n" + b"a" * 1000000 + b"\nls\r\npwd")
    assert [(answer["class"], answer["decision"], answer["parsed"]) for answer in answers] == [
        ("read_only", "allow", True), ("read_only", "allow", True), ("mutating", "allow", True),
        ("complex", "deny", False), ("complex", "allow", False), ("complex", "deny", False),
        ("read_only", "allow", True), ("read_only", "allow", True)]


def test_lines_from_a_pipe_are_answered_as_they_come(box):
    with box.start("check", "--lines", "-", stdin=subprocess.PIPE) as process:
        process.stdin.write("ls\n")
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["class"] == "read_only"


def test_limits_are_refusals_that_name_them(box):
    largest, larger, deep = check_lines(
        box, b"\n".join([b"#" * SIZE_MAX, b"#" * (SIZE_MAX + 1), b"$(" * 40000 + b")" * 40000]))
    assert largest["decision"] == "allow"
    assert larger["decision"] == "deny" and str(SIZE_MAX) in larger["reason"]
    assert deep["decision"] == "deny" and "depth limit is 100" in deep["reason"]


@pytest.mark.parametrize("arguments, cause", [
    ((), "exactly one"), (("-c", "ls", "--lines", "-"), "exactly one"), (("--lines", "absent"), "No such file"),
    (("--lines", "."), "Is a directory"), (("--grant", "gpu", "-c", "ls"), "reserved")])
def test_misuse(box, arguments, cause):
    done = box.stile("check", *arguments)
    assert (done.returncode, done.stdout) == (125, "")
    assert cause in done.stderr


SAMPLES = [
    "if a ; then b ; elif c ; then d ; else e ; fi", "while a ; do b ; done > f", "for x in a b ; do c ; done",
    "for (( i=0;i<1;i++ )) ; do a ; done", "case a in ( b | c ) d ;; e ) ;& * ) f ; esac",
    "f ( ) { a ; }", "function f { a & }", "! a | b |& c && ( d ) || { e ; }", "time -p a 2>&1 <<< b",
    "a=( b c ) d=e f $( g ; h ) `i`", "echo \" ${a:- b } $( c ) \" ' d ' $(( 1 + ( 2 ) ))",
    "cat <<E \n $( a ) \nE\n b <( c )", "[[ ! -f a && ( b == c* || d =~ ^(e|f)$ ) ]] && (( a ))",
    "declare a=( b \n c ) # d \n until a \n do b \n done",
]


def mutations(count):
    """The samples with a token dropped, doubled or replaced, so that some parse and some do not."""
    chance = random.Random(4)
    tokens = " ".join(SAMPLES).split(" ")
    for _ in range(count):
        words = chance.choice(SAMPLES).split(" ")
        at = chance.randrange(len(words))
        words[at:at + 1] = chance.choice([[], [chance.choice(tokens)], [chance.choice(tokens), words[at]]])
        # At an unbalanced "for ((", bash stops reading without a word, and reports success.
        if words[:2] != ["for", "(("] or ")" not in words:
            yield " ".join(words)


@pytest.mark.heavy
def test_the_parser_agrees_with_bash(box):
    verdicts = {script: bash_parses(script) for script in [*SAMPLES, *mutations(300)]}
    assert all(verdicts[script] for script in SAMPLES)
    assert 50 < sum(verdicts.values()) < len(verdicts) - 50
    assert [script for script, parses in verdicts.items() if check(box, script)["parsed"] != parses] == []
