"""The broker: what is swapped, what is refused, and what comes back."""
import base64
import hashlib
import json
import os
import re
import signal
import socket
import ssl
import threading
from pathlib import Path
import urllib.parse

import pytest

from harness import IS_ROOT, PATIENCE, denying, eventually, is_sanitized
from mcp_client import NO, YES
from networked import HAS_TUN, net_fixture, python, read_all  # noqa: F401
from processes import children, descendants, is_alive
from secretlab import BOUND, CURL, RAW, TOKEN, Forge, forge_fixture, reply, with_rules  # noqa: F401
from terminal import Terminal

HEAD = b"Host: a.lab.test\r\nAuthorization: Bearer @\r\n"
LAST = HEAD + b"Connection: close\r\n\r\n"


def raw(net, data, flags=BOUND):
    result = net.run(python(RAW + f"print(raw({data!r}))"), *flags)
    assert result["exit_code"] == 0, result
    return result["stdout"], " ".join(result["notes"])


def broker_of(process):
    [pid] = [pid for pid, name in children(process.pid).items() if name == "stile-broker"]
    return pid


def test_the_server_gets_the_secret_and_the_command_a_placeholder_of_its_shape(net, forge):
    result = net.run(f"echo $TOKEN; {CURL} https://a.lab.test/x?key=private", *BOUND)
    placeholder, answer = result["stdout"].split()
    assert answer == "ok" and forge.seen[0].headers["Authorization"] == "Bearer " + TOKEN
    assert placeholder != TOKEN and len(placeholder) == len(TOKEN) and placeholder.startswith("ghp_")
    assert "secret-broker" in result["enforced"] and result["notes"] == []
    [record] = net.records("broker.request")
    assert (record["host"], record["request"], record["secret_name"]) == ("a.lab.test", "GET /x", "TOKEN")


@pytest.mark.parametrize("given, sent", [("me:$TOKEN", "me:" + TOKEN), ("$TOKEN:", TOKEN + ":")])
def test_either_half_of_basic_is_swapped(net, forge, given, sent):
    assert net.out(f'curl -sS -u "{given}" https://a.lab.test/', *BOUND) == "ok"
    assert forge.seen[0].headers["Authorization"] == "Basic " + base64.b64encode(sent.encode()).decode()


def test_it_is_swapped_in_the_named_header_alone(net, forge):
    script = f'echo $TOKEN; {CURL} -H "X-Note: $TOKEN" -d "$TOKEN" https://a.lab.test/$TOKEN?$TOKEN'
    placeholder, _ = net.out(script, *BOUND).split()
    [seen] = forge.seen
    assert (seen.headers["X-Note"], seen.body.decode()) == (placeholder, placeholder) and TOKEN not in seen.path


def test_another_header_can_be_named(net, forge):
    assert net.out('curl -sS -H "x-key: $TOKEN" https://a.lab.test/', *with_rules(net, header="X-Key")) == "ok"
    assert "only where" in net.out(f"{CURL} https://a.lab.test/", *with_rules(net, header="X-Key"))
    assert len(forge.seen) == 1


def test_another_host_is_not_decrypted_and_gets_only_the_placeholder(net, forge):
    script = f"{CURL} -v https://b.lab.test/ 2>&1"
    output = net.out(script, *BOUND, "--allow-host", "b.lab.test")
    assert "CN=lab.test" in output.replace(" ", "") and "who?" in output and TOKEN not in str(forge.seen)


def test_a_placeholder_is_of_no_use_at_another_secrets_host(net, forge):
    result = net.run(f"{CURL} https://b.lab.test/", *BOUND, "--secret", "OTHER@b.lab.test", env={"OTHER": "o" * 20})
    assert "--secret TOKEN@b.lab.test" in result["notes"][0] and forge.seen == []


def test_a_redirect_is_the_clients_to_follow(net, forge):
    forge.pages["/away"] = lambda request: reply(request, 302, Location="https://b.lab.test/there")
    assert net.out(f"{CURL} --location-trusted https://a.lab.test/away", *BOUND, "--allow-host", "b.lab.test") == "who?"
    assert TOKEN not in str(forge.seen[1])


def test_other_credentials_pass_only_if_the_policy_says_so(net, forge):
    script = "curl -sS -u thief:word https://a.lab.test/"
    assert "other_credentials" in net.out(script, *BOUND) and forge.seen == []
    assert net.out(script, *with_rules(net, other_credentials=True)) == "who?"


def test_a_port_of_its_own(net, forge):
    other = Forge(net, 8443)
    flags = "--auto", "--secret", "TOKEN@a.lab.test:8443", "--allow-host", "a.lab.test"
    assert net.out(f"{CURL} https://a.lab.test:8443/ https://a.lab.test/", *flags) == "okwho?" and len(other.seen) == 1


@pytest.mark.skipif(not HAS_TUN, reason="this user cannot open /dev/net/tun")
def test_on_the_open_network(net, forge):
    net.lab.http(80, {"/": b"plain"})
    script = f"{CURL} https://a.lab.test/ http://a.lab.test/"
    assert net.out(script, *BOUND, "--open-network") == "okplain"


REFUSED = {
    "two-lengths": (b"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n" + LAST + b"xx", "ambiguous"),
    "length-and-chunks": (b"POST / HTTP/1.1\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n" + LAST
                          + b"0\r\n\r\n", "ambiguous"),
    "other-coding": (b"POST / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n" + LAST, "ambiguous"),
    "underscore": (b"POST / HTTP/1.1\r\nContent_Length: 1\r\n" + LAST + b"x", "ambiguous"),
    "signed-length": (b"POST / HTTP/1.1\r\nContent-Length: +1\r\n" + LAST + b"x", "ambiguous"),
    "space-before-colon": (b"GET / HTTP/1.1\r\nContent-Length : 1\r\n" + LAST, "malformed"),
    "folded": (b"GET / HTTP/1.1\r\nX-A: b\r\n c\r\n" + LAST, "malformed"),
    "bare-return": (b"GET / HTTP/1.1\r\nX-A: b\rX-C: d\r\n" + LAST, "malformed"),
    "long-head": (b"GET / HTTP/1.1\r\nX-A: " + b"a" * 70_000 + b"\r\n" + LAST, "64 KiB"),
    "h2c": (b"GET / HTTP/1.1\r\nUpgrade: h2c\r\n" + LAST, "upgrade"),
    "http2": (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "not HTTP/1"),
    "trace": (b"TRACE / HTTP/1.1\r\n" + LAST, "method"),
    "override": (b"POST / HTTP/1.1\r\nX-HTTP-Method-Override: DELETE\r\n" + LAST, "past the rules"),
    "override-in-query": (b"POST /?a=b&%5Fmethod=DELETE HTTP/1.1\r\n" + LAST, "past the rules"),
    "hop-by-hop": (b"POST / HTTP/1.1\r\nConnection: content-length\r\nContent-Length: 0\r\n" + LAST, "Connection"),
    "other-host": (b"GET / HTTP/1.1\r\nHost: b.lab.test\r\nAuthorization: Bearer @\r\n\r\n", "Host"),
    "two-hosts": (b"GET / HTTP/1.1\r\nHost: a.lab.test\r\n" + LAST, "Host"),
    "nul-in-host": (b"GET / HTTP/1.1\r\nHost: b.lab.test\0.a.lab.test\r\n\r\n", "malformed"),
    "absolute-target": (b"GET https://b.lab.test/ HTTP/1.1\r\n" + LAST, "plain path"),
    "placeholder-in-query": (b"GET /?key=@ HTTP/1.1\r\nHost: a.lab.test\r\n\r\n", "never swaps"),
    "placeholder-in-other-header": (b"GET / HTTP/1.1\r\nHost: a.lab.test\r\nX-Key: @\r\n\r\n", "only where"),
    "placeholder-in-text": (b"GET / HTTP/1.1\r\nHost: a.lab.test\r\nAuthorization: Bearer x,@\r\n\r\n", "only where"),
    "second-credential": (b"GET / HTTP/1.1\r\nAuthorization: Bearer other\r\n" + LAST, "other_credentials"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_request_that_could_mislead_is_refused_and_nothing_is_sent(net, forge, name):
    data, cause = REFUSED[name]
    answer, notes = raw(net, data)
    assert answer.startswith("HTTP/1.1 403") and cause in answer and cause in notes and forge.seen == []
    assert len(net.records("broker.refused")) == 1


def test_each_request_of_a_connection_is_judged(net, forge):
    flags = with_rules(net, allow=["GET /open/**"])
    answer, _ = raw(net, b"GET /open/a HTTP/1.1\r\n" + HEAD + b"\r\nGET /closed HTTP/1.1\r\n" + LAST, flags)
    assert re.findall(r"HTTP/1.1 (\d+)", answer) == ["200", "403"] and [one.path for one in forge.seen] == ["/open/a"]


def test_a_body_that_a_server_may_ignore_ends_the_connection(net, forge):
    answer, _ = raw(net, b"GET /a HTTP/1.1\r\nContent-Length: 1\r\n" + HEAD + b"\r\nxGET /b HTTP/1.1\r\n" + LAST)
    assert answer.count("HTTP/1.1 ") == 1 and [one.body for one in forge.seen] == [b"x"]


def statuses(net, requests, flags):
    script = "; ".join(f"{CURL} -o /dev/null -w '%{{http_code}} ' --path-as-is -X {method} 'https://a.lab.test{path}'"
                       for method, path in map(str.split, requests))
    return dict(zip(requests, net.out(script, *flags).split(), strict=True))


def test_rules_by_method_and_path(net, forge):
    allowed = ["GET /open/a/b", "GET /open/a%20b?x=../..", "GET /open/@scope%2fname", "POST /one/x/end",
               "PUT /project/group%2Fname/file", "GET /open/"]
    refused = ["GET /closed", "POST /open/a", "POST /one/x/y/end", "POST /one/x%2Fy/end", "get /open/a",
               "GET /open/../closed", "GET /open/%2e%2E/closed", "GET /open/..%2Fclosed", "GET /open/..;/closed",
               "GET /open/%252e%252e/closed", "GET /open/..%5cclosed", "GET /open//private/a", "GET /open/%00",
               "GET /open/private/a", "GET /open/PRIVATE/a", "GET /open/%70rivate/a", "GET /open/private%2Fa",
               "GET /open/private;x/a", "GET /open/private", "PUT /project/..%2F..%2Fx/file", "GET /openly"]
    flags = with_rules(net, allow=["GET /open/**", "POST /one/*/end", "PUT /project/{id}/file"],
                       deny=["* /open/private/**"])
    assert statuses(net, allowed + refused, flags) == {**dict.fromkeys(allowed, "200"), **dict.fromkeys(refused, "403")}
    assert len(forge.seen) == len(allowed)
    assert '"* /open/private/**" denies' in net.run(f"{CURL} https://a.lab.test/open/private/a", *flags)["notes"][0]


def test_a_star_beside_a_name_holds_no_encoded_slash(net, forge):
    expected = {"PUT /project/g%2Fp/a": "200", "PUT /project/g%2Fp/a%2Fb": "403", "GET /project/g%2Fp/a%2Fb": "200"}
    assert statuses(net, expected, with_rules(net, allow=["PUT /project/{id}/*", "GET /project/{id}/**"])) == expected


def test_graphql_is_not_a_method(net, forge):
    assert statuses(net, ["GRAPHQL /graphql"], with_rules(net, preset="github")) == {"GRAPHQL /graphql": "403"}


def test_the_flag_does_not_undo_a_policy_files_rules_and_they_hold_without_the_placeholder(net, forge):
    flags = *with_rules(net, allow=["GET /open"]), "--secret", "TOKEN@a.lab.test"
    assert net.out(f"{CURL} https://a.lab.test/x; curl -sS https://a.lab.test/x", *flags).count('"GET /open"') == 2
    assert forge.seen == []


PRESETS = {
    "github": (["GET /repos/o/r/contents/100%25", "POST /repos/o/r/pulls", "POST /o/r.git/git-upload-pack",
                "POST /o/r.git/info/lfs/objects/0a1b/verify", "POST /o/r.git/info/lfs/verify",
                "POST /o/r.git/info/lfs/objects/verify"],
               ["POST /repos/o/r/git/refs", "PATCH /repos/o/r/git/refs/heads/main", "PUT /repos/o/r/pulls/1/merge",
                "POST /repos/o/r/git/refs/heads/git-upload-pack", "POST /repos/o/r/merges", "DELETE /repos/o/r",
                "PUT /repos/o/r/contents/a", "POST /user/keys", "POST /repos/o/r/pulls/1/update-branch"]),
    "gitlab": (["GET /api/v4/projects/g%2Fp/repository/files/a%2Fb", "POST /api/v4/projects/g%2Fp/merge_requests",
                "POST /g/sub/p.git/git-upload-pack"],
               ["POST /api/v4/projects/1/repository/commits", "PUT /api/v4/projects/1/merge_requests/1/merge",
                "POST /api/v4/projects/1/merge_requests/1/notes", "POST /api/v4/projects/1/repository/branches",
                "POST /api/v4/projects/1/repository/files/a.git/git-upload-pack",
                "POST /prefix/api/v4/projects/1/repository/files/a.git/git-upload-pack",
                "POST /g/p/-/create/main/a.git/git-upload-pack", "POST /g/p.git/info/lfs/objects/batch"]),
}


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_allows_reading_and_a_pull_request_but_moves_no_ref(net, forge, preset):
    allowed, refused = PRESETS[preset]
    assert statuses(net, allowed + refused, with_rules(net, preset=preset)) == {
        **dict.fromkeys(allowed, "200"), **dict.fromkeys(refused, "403")}


def test_a_known_host_gets_its_preset_unasked(box):
    done = box.stile("doctor", "--auto", "--secret", "TOKEN@api.github.com", env={"TOKEN": TOKEN})
    assert "under the preset github" in done.stdout


def test_graphql_may_query_and_open_a_pull_request(net, forge):
    allowed = ['query Q($a: String = "mutation {") { repository(name: $a) { ...F } } fragment F on R { id }',
               "mutation M($i: I!) { made: createPullRequest(input: $i) { pullRequest { updateRef } } }", "{ a }"]
    refused = ["mutation { updateRef(input: {}) { id } }", "mutation { createPullRequest: updateRef { id } }",
               "mutation { createPullRequest { id } mergePullRequest { id } }", "query { a } mutation { deleteRef }",
               "mutation { ...F } fragment F on Mutation { updateRef }", "mutation { ... on Mutation { updateRef } }",
               '{ a(b: """ " """) } mutation { updateRef }', "{ a } # \r mutation { updateRef }",
               "mutation M($a: I = {b: 1}) { updateRef }"]
    bodies = [json.dumps({"query": query, "variables": {}}) for query in allowed + refused]
    bodies += ['{"query": "{ a }", "query": "mutation { updateRef }"}', '[{"query": "mutation { updateRef }"}]']
    for number, body in enumerate(bodies):
        (net.ws / f"{number:02}.json").write_text(body)
    script = (f"for body in *.json; do {CURL} -o /dev/null -w '%{{http_code}} ' -H 'Content-Type: application/json' "
              "--data-binary @$body https://a.lab.test/graphql; done")
    output = net.out(script, *with_rules(net, preset="github"))
    assert output.split() == ["200"] * len(allowed) + ["403"] * (len(refused) + 2)
    assert [one.body.decode() for one in forge.seen] == bodies[:len(allowed)]


def chunks(request, parts):
    request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
    for part in parts:
        request.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
    request.wfile.write(b"0\r\nX-Last: %s\r\n\r\n" % TOKEN.encode())


def test_an_echo_is_masked(net, forge):
    secret = TOKEN.encode()
    encoded = [base64.b64encode(b"x" * offset + b":" + secret) for offset in range(3)]
    forge.pages["/whole"] = lambda request: reply(request, 200, b" ".join([secret, *encoded]), X_Echo=TOKEN)
    forge.pages["/split"] = lambda request: chunks(request, [bytes([byte]) for byte in b"<" + secret + b">ghp"])
    result = net.run(f"echo $TOKEN; {CURL} -i --compressed https://a.lab.test/whole https://a.lab.test/split", *BOUND)
    output, placeholder = result["stdout"], result["stdout"].split()[0]
    assert f"X-Echo: {placeholder}" in output and f"<{placeholder}>ghp" in output and f"X-Last: {placeholder}" in output
    assert TOKEN not in output and not any(form[8:-8].decode() in output for form in encoded)
    assert "masked" in result["notes"][0] and forge.seen[0].headers["Accept-Encoding"] == "identity"


def test_an_echo_in_a_url_or_in_json_is_masked(net, forge):
    secret = 'first/second+"third"=='
    forge.tokens.append(secret)
    forms = [urllib.parse.quote(secret), urllib.parse.quote(secret, safe=""), json.dumps(secret)[1:-1],
             json.dumps(secret)[1:-1].replace("/", "\\/")]
    forge.pages["/"] = " ".join(forms).encode()
    output = net.out(f"{CURL} https://a.lab.test/", *BOUND, env={"TOKEN": secret})
    assert output == " ".join("*" * len(form) for form in forms)


@pytest.mark.parametrize("secret", ["Transfer-Encoding", "Encoding", "Content-Length", "10000000"])
def test_names_and_framing_are_not_masked(net, forge, secret):
    forge.tokens.append(secret)
    forge.pages.update({"/chunks": lambda request: chunks(request, [b"a", b"b"]), "/long": b"." * 10_000_000})
    script = f"{CURL} https://a.lab.test/chunks; {CURL} -I https://a.lab.test/long"
    output = net.out(script, *BOUND, env={"TOKEN": secret})
    assert output.startswith("abHTTP") and "Content-Length: 10000000" in output


@pytest.mark.parametrize("dummy", ["x", "ollama", "EMPTY", "lm-studio"])
def test_a_dummy_key_is_sent_and_not_masked(net, forge, dummy):
    forge.tokens.append(dummy)
    forge.pages["/"] = f"a {dummy} b".encode()
    result = net.run(f"{CURL} https://a.lab.test/", *BOUND, env={"TOKEN": dummy})
    assert (result["stdout"], result["notes"]) == (f"a {dummy} b", [])


def test_a_jwt_gets_a_placeholder_that_does_not_expire(net, forge):
    parts = b'{"alg":"HS256"}', b'{"exp":1000,"sub":"private"}', b"fake signature"
    jwt = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
    forge.tokens.append(jwt)
    placeholder, answer = net.out(f"echo $TOKEN; {CURL} https://a.lab.test/", *BOUND, env={"TOKEN": jwt}).split()
    _, claims, _ = placeholder.split(".")
    assert answer == "ok" and json.loads(base64.urlsafe_b64decode(claims + "==")) == {"exp": 4102444800}


def test_cleartext_reaches_a_port_of_this_machine(net, forge):
    def answer(stream):
        heads.append(stream.recv(4096))
        stream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    heads = []
    net.lab.serve(8080, answer, "127.0.0.1")
    script = f"{CURL} http://localhost:8080/"
    assert net.run(script, *with_rules(net, host="localhost:8080"))["exit_code"] != 0 and TOKEN not in str(heads)
    assert net.out(script, *with_rules(net, host="localhost:8080", cleartext=True)) == "ok" and TOKEN in str(heads)


def test_a_client_that_gives_up_on_a_silent_server_frees_the_connection(net, forge):
    def listen(stream):
        try:
            read_all(stream)
        finally:
            ended.set()

    ended = threading.Event()
    net.lab.serve(8443, listen)
    with net.mcp("--auto", "--secret", "TOKEN@a.lab.test:8443") as mcp:
        assert mcp.call("terminal", command=f"{CURL} -m 1 https://a.lab.test:8443/")["exit_code"] == 28
        assert ended.wait(PATIENCE)


def test_the_model_is_told_of_the_placeholders(net, forge):
    with net.mcp(*BOUND) as mcp:
        text = mcp.greeting["instructions"]
    assert "$TOKEN for https://a.lab.test in Authorization" in text and TOKEN not in text
    with net.mcp(*BOUND, "--no-network") as mcp:
        assert "TOKEN" not in mcp.greeting["instructions"]


def test_the_prompt_says_that_a_yes_lasts(net, forge):
    flags = "--ask", "--grant", "network", "--grant", "workspace:write", *BOUND[1:]
    with Terminal(net, "run", *flags, "-c", f"{CURL} https://a.lab.test/") as terminal:
        terminal.expect("Allow? [y] for this session, [N] no")
        terminal.type("y\r")
        assert terminal.wait() == 0 and len(forge.seen) == 1


def test_what_is_held_back_does_not_tell_how_a_secret_starts(net, forge):
    forge.pages["/right"] = lambda request: chunks(request, [b"<" + TOKEN[:8].encode()])
    forge.pages["/wrong"] = lambda request: chunks(request, [b"<" + TOKEN[:7].encode() + b"X"])
    right, wrong = (net.out(f"{CURL} --raw https://a.lab.test/{page}", *BOUND) for page in ("right", "wrong"))
    assert list(map(len, right.split())) == list(map(len, wrong.split()))


def test_a_secret_with_unusual_letters_is_masked_across_chunks(net, forge):
    secret = "fake {pass} w\u00f6rd, for tests"
    forge.tokens.append("tests")
    forge.pages["/"] = lambda request: chunks(request, [bytes([byte]) for byte in secret.encode()])
    placeholder, answer = net.out(f"echo $TOKEN; {CURL} https://a.lab.test/", *BOUND, env={"TOKEN": secret}).split()
    assert answer == placeholder


def test_events_are_passed_as_they_come(net, forge):
    def parts():
        for number in range(3):
            yield b"data: %d\n\n" % number
            eventually((net.ws / str(number)).exists, "the client to see the event")

    forge.pages["/events"] = lambda request: chunks(request, parts())
    script = f'{CURL} -N https://a.lab.test/events | while read -r _ n; do [ -z "$n" ] || touch $n; done; ls'
    assert net.out(script, *BOUND).split() == ["0", "1", "2"]


def test_an_upload_is_passed_as_it_comes(net, forge):
    def take(stream):
        got = b""
        while b"first" not in got:
            got += stream.recv(4096)
        (net.ws / "arrived").touch()
        while not got.endswith(b"0\r\n\r\n"):
            got += stream.recv(4096)
        stream.sendall(b"HTTP/1.1 204 Taken\r\n\r\n")

    net.lab.serve(8443, take, tls=True)
    script = ("{ echo first; until [ -e arrived ]; do sleep 0.01; done; } | "
              f"{CURL} -H Expect: -T - -w '%{{http_code}}' https://a.lab.test:8443/")
    assert net.out(script, "--auto", "--secret", "TOKEN@a.lab.test:8443") == "204"


def test_an_upload_goes_on_after_the_server_has_accepted_it(net, forge):
    got = bytearray()

    def take(stream):
        stream.recv(4096)
        stream.sendall(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
        while not got.endswith(b"\r\n\r\n") and (more := stream.recv(4096)):
            got.extend(more)
        stream.sendall(b"HTTP/1.1 204 Next\r\n\r\n")

    net.lab.serve(8443, take, tls=True)
    script = python(r"""
        stream = socket.create_connection(("a.lab.test", 8443))
        stream = ssl.create_default_context().wrap_socket(stream, server_hostname="a.lab.test")
        stream.sendall(b"PUT / HTTP/1.1\r\nHost: a.lab.test\r\nContent-Length: 4\r\n\r\n")
        print(stream.recv(4096).split()[1].decode())
        stream.sendall(b"restGET / HTTP/1.1\r\nHost: a.lab.test\r\n\r\n")
        print(stream.recv(4096)[9:12].decode())""")
    assert net.out(script, "--auto", "--secret", "TOKEN@a.lab.test:8443").split() == ["202", "204"]
    assert got.startswith(b"restGET ")


@pytest.mark.parametrize("how", ["--data-binary @data", "-T - <data"])
def test_large_bodies_arrive_whole(net, forge, how):
    data = os.urandom(24 << 20)
    (net.ws / "data").write_bytes(data)
    forge.pages["/"] = lambda request: reply(request, 200, forge.seen[-1].body)
    assert net.out(f"{CURL} https://a.lab.test/ {how} | sha256sum", *BOUND)[:64] == hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("head", [b"Content-Length: 9\r\n\r\nhalf", b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"])
def test_an_answer_that_is_cut_short_fails(net, forge, head):
    def cut(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\n" + head)
        request.close_connection = True

    forge.pages["/"] = cut
    assert net.run(f"{CURL} https://a.lab.test/", *BOUND)["exit_code"] != 0


def test_answers_without_a_length_or_a_body(net, forge):
    def until_close(request):
        request.wfile.write(b"HTTP/1.1 103 Hint\r\n\r\nHTTP/1.0 200 OK\r\n\r\nall gh")
        request.close_connection = True

    forge.pages.update({"/close": until_close, "/same": lambda request: reply(request, 304, Content_Length=9)})
    script = (f"{CURL} -Io /dev/null https://a.lab.test/ "
              '--next -H "Authorization: $TOKEN" https://a.lab.test/{same,close}')
    assert net.out(script, *BOUND) == "all gh" and len(forge.clients) == 1


def test_a_websocket_loses_no_frame(net, forge):
    def talk(request):
        request.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n\x81\x02gh")
        early = request.rfile.read(5)
        request.wfile.write(b"\x81\x05" + early + b"\x81" + bytes([len(TOKEN)]) + TOKEN.encode())
        request.wfile.write(b"\x81\x04" + request.rfile.read(4))
        request.close_connection = True

    forge.pages["/"] = talk
    request = b"GET / HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" + HEAD + b"\r\nearly"
    script = python(RAW + f"""
token = os.environ["TOKEN"].encode()
stream, got = connect(), b""
stream.sendall({request!r}.replace(b"@", token))
while token not in got:
    got += stream.recv(4096)
stream.sendall(b"late")
print((got + read_all(stream)).partition(b"\\r\\n\\r\\n")[2].replace(token, b"@"))""")
    assert net.out(script, *BOUND).strip() == repr(b"\x81\x02gh\x81\x05early\x81(@\x81\x04late")


def test_many_connections_at_once(net, forge):
    together = threading.Barrier(200)
    forge.pages["/"] = lambda request: (together.wait(PATIENCE), reply(request, 200, b"."))
    script = f"{CURL} --no-progress-meter -Z --parallel-immediate --parallel-max 200 'https://a.lab.test/?[1-200]'"
    assert net.out(script, *BOUND) == "." * 200


@pytest.mark.parametrize("host, trusted", [("a.lab.test", False), ("deep.a.lab.test", True)])
def test_a_server_that_cannot_be_verified_is_sent_nothing(net, forge, host, trusted):
    if not trusted:
        del net.env["SSL_CERT_FILE"]
    result = net.run(f"{CURL} -f https://{host}/", "--auto", "--secret", f"TOKEN@{host}")
    assert result["exit_code"] == 22 and "cannot be verified" in result["notes"][0] and forge.seen == []
    assert net.records("broker.request") == []


def test_the_operators_certificate_folder_is_trusted(net, forge):
    net.host(f"mkdir ../certs; cp {net.env.pop('SSL_CERT_FILE')} ../certs; openssl rehash ../certs")
    assert net.out(f"{CURL} https://a.lab.test/", *BOUND, env={"SSL_CERT_DIR": str(net.top / "certs")}) == "ok"


def test_certificates_that_a_call_could_write_are_refused(net, forge):
    net.host(f"cp {net.lab.certificate} ca.pem")
    done = net.stile("run", *BOUND, "--", "touch", "marker", env={"SSL_CERT_FILE": "ca.pem"})
    assert done.returncode == 125 and "SSL_CERT_FILE" in done.stderr and not (net.ws / "marker").exists()


@pytest.mark.parametrize("script, cause", [
    (f"{CURL} http://a.lab.test:443/", "cleartext"),
    ("openssl s_client -connect a.lab.test:443 -servername b.lab.test", "server name"),
    ("openssl s_client -connect a.lab.test:443 -alpn h2", "HTTP/1.1"),
    ("curl --cacert own.pem --capath /nowhere https://a.lab.test/", "does not trust")])
def test_a_connection_that_cannot_be_brokered_says_why(net, forge, script, cause):
    net.host(f"cp {net.lab.certificate} own.pem")
    result = net.run(script, *BOUND)
    assert result["exit_code"] != 0 and cause in result["notes"][0] and forge.seen == []


def test_the_certificates_meet_strict_clients_and_no_key_is_stored(net, forge):
    both = net.top / "both.pem"
    both.write_text((net.lab.folder / "key.pem").read_text() + net.lab.certificate.read_text())
    script = """openssl s_client -connect a.lab.test:443 -x509_strict -verify_return_error -purpose sslserver \
        -verify_hostname a.lab.test >leaf.pem; cp $SSL_CERT_FILE bundle.pem; cp -r /run/stile-session seen
        ! echo more >>$SSL_CERT_FILE"""
    net.out("set -e; " + script, *BOUND, env={"SSL_CERT_FILE": str(both)})
    leaf, root = net.host("openssl x509 -in leaf.pem -text"), net.host("openssl x509 -in bundle.pem -text")
    assert "Authority Key Identifier" in leaf and "Subject Key Identifier" in leaf
    assert re.search(r"Name Constraints:\s+Permitted:\s+DNS:a.lab.test\n", root)
    assert sorted(os.listdir(net.ws / "seen")) == ["ca-bundle.pem", "cacerts"]
    system = ssl.create_default_context(cafile="/etc/ssl/certs/ca-certificates.crt").get_ca_certs(True)
    assert set(system) < set(ssl.create_default_context(cafile=net.ws / "bundle.pem").get_ca_certs(True))
    assert "PRIVATE" not in (net.ws / "bundle.pem").read_text() and list(net.state.glob("*/sessions.v1/*")) == []


@pytest.mark.parametrize("flags", [["--safe"], ["--auto", "--no-network"], ["--auto", "--revoke", "network"],
                                   ["--safe", "--grant", "secrets"]])
def test_a_secret_turns_no_network_on(net, forge, flags):
    result = net.run(f"echo -n $TOKEN; {CURL} https://a.lab.test/", *flags, "--secret", "TOKEN@a.lab.test")
    assert (result["stdout"], forge.clients, net.lab.queries) == ("", [], []) and result["exit_code"] != 0


@pytest.mark.parametrize("flags, flag", [(["--auto", "--revoke", "secrets"], "--revoke secrets"),
                                         (["--safe", "--grant", "network"], "--grant secrets")])
def test_without_the_capability_there_is_no_placeholder(net, forge, flags, flag):
    result = net.run(f"echo -n $TOKEN; {CURL} -fk https://a.lab.test/", *flags, "--secret", "TOKEN@a.lab.test")
    assert result["stdout"] == "" and flag in " ".join(result["notes"]) and TOKEN not in str(forge.seen)


def test_no_other_name_is_looked_up(net, forge):
    assert net.run(f"{CURL} https://b.lab.test/", *BOUND)["exit_code"] == 6 and net.lab.queries == []


@pytest.mark.parametrize("agrees", [True, False])
def test_ask_mode_asks_at_first_use_and_a_refusal_sends_nothing(net, forge, agrees):
    def answer(text):
        return YES if agrees or "(secrets)" not in text else NO

    with net.mcp("--ask", *BOUND[1:], answer=answer) as mcp:
        outputs = [mcp.out(f"{CURL} https://a.lab.test/") for _ in range(2)]
        assert len([text for text in mcp.questions if "use TOKEN with a.lab.test" in text]) == 1
    assert outputs == ["ok"] * 2 if agrees else "did not allow" in outputs[1] and forge.seen == []


def test_with_nobody_to_ask_nothing_is_sent(net, forge):
    flags = "--ask", "--grant", "network", "--grant", "workspace:write", *BOUND[1:]
    assert "--grant secrets" in net.out(f"{CURL} https://a.lab.test/", *flags) and forge.seen == []
    assert net.out(f"{CURL} https://a.lab.test/", *flags, "--grant", "secrets") == "ok"


def memory_of(pid):
    """All that the process can write, which takes root."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            # A sanitizer maps terabytes of its own.
            if line.split()[1].startswith("rw") and end - start < 1 << 28:
                memory.seek(start)
                yield memory.read(end - start)


@pytest.mark.parametrize("source", ["variable", "file", "command"])
def test_only_the_broker_has_the_secret(net, forge, source):
    if source == "variable" and is_sanitized():
        pytest.skip("AddressSanitizer keeps its own copy of the variables")
    (net.top / "token").write_text(TOKEN)
    entry = {"variable": {}, "file": {"file": str(net.top / "token")},
             "command": {"command": ["cat", str(net.top / "token")]}}[source]
    net.env.update(COPY=f"Bearer {TOKEN}") if source == "variable" else net.env.pop("TOKEN")
    with net.mcp(*with_rules(net, **entry), "--read", str(net.top)) as mcp:
        assert mcp.out(f"{CURL} https://a.lab.test/") == "ok"
        mcp.call("terminal", command="sleep 600", background=True)
        found = {pid: name for pid, name in {mcp.process.pid: "stile", **descendants(mcp.process.pid)}.items()}
        holders = []
        for pid, name in found.items() if IS_ROOT else [(mcp.process.pid, "stile")]:
            try:
                parts = memory_of(pid) if IS_ROOT else [Path(f"/proc/{pid}/environ").read_bytes()]
                holders += [name] * any(TOKEN[4:].encode() in part for part in parts)
            except (FileNotFoundError, ProcessLookupError):
                pass  # a spare sandbox that has gone
        assert holders == ["stile-broker"] * IS_ROOT
        if source == "file":
            assert mcp.out(f"cat {net.top}/token") == ""
    assert net.host(f"grep -rlF {TOKEN} {net.home} || true") == ""


def test_the_broker_is_confined_and_dies_with_stile(net, forge):
    with net.mcp(*BOUND) as mcp:
        pid = broker_of(mcp.process)
        broker = Path(f"/proc/{pid}")
        status = dict(line.split(":\t") for line in (broker / "status").read_text().splitlines() if ":\t" in line)
        assert {int(status["Cap" + kind], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        assert (broker / "mounts").read_text().startswith("tmpfs / tmpfs ro,")
        assert "host:" not in (broker / "net/dev").read_text()
        assert "libssl" not in Path(f"/proc/{mcp.process.pid}/maps").read_text()
        mcp.process.kill()
        mcp.process.wait()
        eventually(lambda: not is_alive(pid), "the broker to die")
    net.out("true", *BOUND)
    assert list(net.state.glob("*/sessions.v1/*")) == []


def test_without_a_secret_there_is_no_broker(net):
    with net.mcp("--auto", "--allow-host", "a.lab.test") as mcp:
        assert mcp.out("echo -n $SSL_CERT_FILE; curl -s a.lab.test; true") == ""
        assert "stile-broker" not in descendants(mcp.process.pid).values()


def test_after_the_broker_has_died_nothing_is_sent(net, forge):
    with net.mcp(*BOUND) as mcp:
        os.kill(broker_of(mcp.process), signal.SIGKILL)
        eventually(lambda: net.records("broker.failed"), "stile to notice")
        result = mcp.call("terminal", command=f"{CURL} -k https://a.lab.test/")
    assert result["exit_code"] != 0 and "stile-broker ended with signal 9" in " ".join(result["notes"])
    assert forge.clients == []


def test_a_broker_that_cannot_confine_itself_stops_the_command(net, forge):
    done = net.stile("run", *BOUND, "--", "touch", "marker", wrapper=denying("pivot_root", 1))
    assert done.returncode == 125 and "stile-broker: it cannot leave the host's file system" in done.stderr
    assert not (net.ws / "marker").exists()


def test_a_request_that_cannot_be_recorded_is_not_sent(net, forge):
    script = python(RAW + f"""
stream = connect()
open("connected", "w").close()
sys.stdin.readline()
stream.sendall({b"GET / HTTP/1.1" + bytes([13, 10]) + LAST!r}.replace(b"@", os.environ["TOKEN"].encode()))
print(read_all(stream))""")
    here, there = socket.socketpair()
    with here, there, net.start("run", *BOUND, "-c", script, stdin=there) as process:
        eventually((net.ws / "connected").exists)
        [head] = net.state.glob("*/audit/head")
        head.write_text("damaged")
        here.sendall(b"\n")
        assert "audit trail" in process.communicate(timeout=PATIENCE)[0]
    assert forge.seen == []
