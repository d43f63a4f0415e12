"""The allow-list: what gets through, what does not, and what stile says about it."""
import base64
import itertools
import json
import os
import socket
import struct
import threading
from pathlib import Path

import pytest

from harness import IS_ROOT, PATIENCE, eventually, is_sanitized
from mcp_client import NO, YES
from netlab import OWN, PRIVATE, PUBLIC, PUBLIC6, PUBLIC_TOO
from networked import echo, greet, net_fixture, python, read_all  # noqa: F401
from processes import descriptors


def allow(*hosts):
    return ["--auto", *itertools.chain.from_iterable(("--allow-host", host) for host in hosts)]


def attempt(net, host, port, *flags, data=b""):
    """What a client inside got, and the notes."""
    result = net.run(python(f"print(exchange({host!r}, {port}, {data!r}))"), *flags)
    assert result["exit_code"] == 0, result
    return result["stdout"].strip(), " ".join(result["notes"])


@pytest.mark.parametrize("port", [22, 5432])
@pytest.mark.parametrize("address", [PUBLIC, PUBLIC6])
def test_an_allowed_name_is_reached_and_recorded(net, address, port):
    net.lab.names["db.lab.test"] = address
    net.lab.serve(port, greet, address)
    assert attempt(net, "DB.lab.test.", port, *allow(f"db.lab.test:{port}")) == ("hello", "")
    [record] = net.records("net.connected")
    assert (record["host"], record["port"], record["address"]) == ("db.lab.test", port, address)


def test_other_names_do_not_resolve_and_no_query_leaves(net):
    names = ["other.lab.test", "sub.a.lab.test", "xa.lab.test", "w.lab.test", "xw.lab.test"]
    result = net.run(python(f"print([exchange(name, 80) for name in {names}])"), *allow("a.lab.test", "*.w.lab.test"))
    assert result["stdout"] == f"{['unresolved'] * len(names)}\n"
    assert net.lab.queries == []
    assert [f"--allow-host {name} " in note for name, note in zip(names, result["notes"])] == [True] * len(names)
    assert [record["host"] for record in net.records("net.refused")] == names


def test_a_domain_in_the_machines_name_is_not_appended(net):
    named = ("unshare", "--uts", "sh", "-c", 'hostname box.lab.test && exec "$@"', "-")
    as_before = ("unshare", f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}")
    wrapper = named if IS_ROOT else ("unshare", "--map-root-user", *named, *as_before)
    result = net.run(python('print(exchange("other.test", 80))'), *allow("*.lab.test"), wrapper=wrapper)
    assert (result["stdout"], net.lab.queries) == ("unresolved\n", [])


@pytest.mark.parametrize("files", ["1024:", "512"])
def test_a_wildcard_covers_any_depth_and_more_names_than_are_kept(net, files):
    requests = net.lab.http(80, {"/": b"ok"})
    script = python("""
        import urllib.request
        addresses = {socket.gethostbyname(f"n{number}.w.lab.test") for number in range(700)}
        print(len(addresses), [urllib.request.urlopen(f"http://{name}.w.lab.test").read() for name in ("n0", "a.b")])
    """)
    assert net.out(script, *allow("*.w.lab.test"), wrapper=("prlimit", f"--nofile={files}")) == "700 [b'ok', b'ok']\n"
    assert [host for host, _ in requests] == ["n0.w.lab.test", "a.b.w.lab.test"]
    assert set(net.lab.queries) == {"n0.w.lab.test", "a.b.w.lab.test"}


@pytest.mark.parametrize("rule, port, flag", [
    ("a.lab.test", 22, "a.lab.test:22"), ("a.lab.test:22", 80, "a.lab.test"),
    ("a.lab.test:8080", 8081, "a.lab.test:8081")])
def test_other_ports_are_refused(net, rule, port, flag):
    clients = net.lab.serve(port, greet)
    answer, notes = attempt(net, "a.lab.test", port, *allow(rule, f"b.lab.test:{port}"))
    assert (answer, clients) == ("Connection refused", [])
    assert f"--allow-host {flag} would" in notes
    assert [record["port"] for record in net.records("net.refused")] == [port]


@pytest.mark.parametrize("address", [PUBLIC, PUBLIC6, OWN])
def test_raw_addresses_go_nowhere(net, address):
    clients = net.lab.serve(22, greet, address)
    answer, notes = attempt(net, address, 22, *allow("a.lab.test:22"))
    assert answer in ("Network is unreachable", "Cannot assign requested address") and clients == []
    assert "raw IP address" in notes or address == PUBLIC6


@pytest.mark.parametrize("resolved, address, kind", [
    ("127.0.0.1", "127.0.0.1", "loopback"), ("::1", "::1", "loopback"), ("::ffff:127.0.0.1", "127.0.0.1", "loopback"),
    (PRIVATE, PRIVATE, "private"), (f"::ffff:{PRIVATE}", PRIVATE, "private"), (OWN, OWN, "this machine")])
def test_a_name_for_an_inner_address_needs_allow_address(net, resolved, address, kind):
    net.lab.names["a.lab.test"] = resolved
    clients = net.lab.serve(22, greet, address)
    answer, notes = attempt(net, "a.lab.test", 22, *allow("a.lab.test:22"), "--allow-address", "10.78.0.0/16")
    assert (answer, clients) == ("reset", [])
    assert kind in notes and f"--allow-address {address} " in notes
    assert attempt(net, "a.lab.test", 22, *allow("a.lab.test:22"), "--allow-address", address) == ("hello", "")


def test_the_address_that_was_checked_is_the_one_dialled(net):
    # One lookup is two queries. From the second lookup on, the name leads inside.
    answers = itertools.chain([PUBLIC, PUBLIC], itertools.repeat(PRIVATE))
    net.lab.names["a.lab.test"] = lambda: next(answers)
    net.lab.serve(22, greet)
    inner = net.lab.serve(22, greet, PRIVATE)
    script = python('print(exchange("a.lab.test", 22), exchange("a.lab.test", 22))')
    assert (net.out(script, *allow("a.lab.test:22")), inner) == ("hello reset\n", [])


def test_refused_and_dead_addresses_are_passed_over(net):
    net.lab.names["a.lab.test"] = [PRIVATE, PUBLIC6, PUBLIC, PUBLIC_TOO]
    inner = net.lab.serve(22, greet, PRIVATE)
    net.lab.serve(22, greet, PUBLIC_TOO)
    assert (attempt(net, "a.lab.test", 22, *allow("a.lab.test:22")), inner) == (("hello", ""), [])


def test_failures_outside_are_explained(net):
    assert "does not resolve" in attempt(net, "gone.test", 22, *allow("gone.test:22"))[1]
    answer, notes = attempt(net, "a.lab.test", 22, *allow("a.lab.test:22"))
    assert answer == "reset" and "Connection refused" in notes


@pytest.mark.parametrize("port", [443, 8443])
def test_another_server_name_is_refused(net, port):
    requests = net.lab.http(port, {"/": b"ok"}, tls=True)
    result = net.run(f"curl -sSk --connect-to ::a.lab.test: https://b.lab.test:{port}/", *allow(f"a.lab.test:{port}"))
    assert result["exit_code"] != 0 and requests == []
    assert "TLS server name" in result["notes"][0] and "--allow-host b.lab.test" in result["notes"][0]
    assert net.out(f"curl -sSk https://a.lab.test:{port}/", *allow(f"a.lab.test:{port}")) == "ok"


@pytest.mark.parametrize("port", [80, 8080])
def test_another_host_is_refused_on_any_request_of_a_connection(net, port):
    requests = net.lab.http(port, {"/": b"ok"})
    script = python(f"""
        import http.client
        client = http.client.HTTPConnection("a.lab.test", {port})
        for host in ("a.lab.test", "A.LAB.TEST:{port}", "b.lab.test"):
            client.request("POST", "/", b"Host: c.lab.test\\r\\n" * 50000, {{"Host": host}})
            print(client.getresponse().read())
    """)
    result = net.run(script, *allow(f"a.lab.test:{port}"))
    assert result["stdout"] == "b'ok'\n" * 2 and len(requests) == 2
    assert "--allow-host b.lab.test" in result["notes"][0]


@pytest.mark.parametrize("data", [b"GET / HTTP/1.1\r\nHost: b.lab.test", b"GET http://b.lab.test/ HTTP/1.1"])
def test_another_host_is_refused_on_a_line_that_the_streams_end_completes(net, data):
    requests = net.lab.http(80, {"/": b"ok"})
    answer, notes = attempt(net, "a.lab.test", 80, *allow("a.lab.test"), data=data)
    assert (answer, requests) == ("reset", []) and "--allow-host b.lab.test" in notes


def test_web_ports_carry_nothing_that_hides_its_host(net):
    net.lab.serve(443, echo)
    assert attempt(net, "a.lab.test", 443, *allow("a.lab.test"), data=b"SSH-2.0-x\r\n") == ("SSH-2.0-x", "")
    answer, notes = attempt(net, "a.lab.test", 443, *allow("a.lab.test"), data=b"\x00\x01")
    assert answer == "reset" and "only HTTP, TLS and SSH" in notes


def test_half_close_works_in_both_directions(net):
    late = []

    def close_first(stream):
        stream.shutdown(socket.SHUT_WR)
        late.append(read_all(stream))

    net.lab.serve(7, lambda stream: stream.sendall(read_all(stream).upper()))
    net.lab.serve(9, close_first)
    script = python("""
        print(exchange("a.lab.test", 7, b"no newline"))
        stream = socket.create_connection(("a.lab.test", 9))
        print(read_all(stream))
        stream.sendall(b"afterwards")
    """)
    assert net.out(script, *allow("a.lab.test:7", "a.lab.test:9")) == "NO NEWLINE\nb''\n"
    assert eventually(lambda: late) == [b"afterwards"]


def test_a_reset_is_not_passed_on_as_a_clean_end(net):
    def break_off(stream):
        stream.recv(1)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    net.lab.serve(7, break_off)
    assert attempt(net, "a.lab.test", 7, *allow("a.lab.test:7"), data=b"x")[0] == "reset"


def test_a_reset_that_meets_a_stalled_upload_is_no_clean_end_either(net):
    stalled = threading.Event()

    def break_off(stream):
        stalled.wait(PATIENCE)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    net.lab.serve(7, break_off)
    net.lab.serve(9, lambda stream: stalled.set())
    script = python("""
        import select
        stream = socket.create_connection(("a.lab.test", 7))
        while select.select([], [stream], [], 0.5)[1]:
            stream.send(bytes(1 << 16))
        exchange("a.lab.test", 9)
        read_all(stream)
    """)
    assert "ConnectionResetError" in net.run(script, *allow("a.lab.test:7", "a.lab.test:9"))["stderr"]


def test_an_urgent_byte_neither_stalls_nor_cuts_the_stream(net):
    def interrupt(stream):
        stream.sendall(b"before ")
        stream.send(b"!", socket.MSG_OOB)
        stream.sendall(b"after")

    net.lab.serve(7, interrupt)
    assert attempt(net, "a.lab.test", 7, *allow("a.lab.test:7")) == ("before after", "")


def test_what_a_command_sent_just_before_it_ended_arrives(net):
    received = []
    net.lab.serve(9, lambda stream: received.append(len(read_all(stream))))
    net.out("head -c 100000 /dev/zero >/dev/tcp/a.lab.test/9", *allow("a.lab.test:9"))
    assert eventually(lambda: received) == [100000]


def resident_kib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0])


def test_slow_peers_and_lookups_hold_up_nobody_and_lose_nothing(net):
    go = threading.Event()
    net.lab.names["slow.lab.test"] = lambda: go.wait(PATIENCE) and PUBLIC
    net.lab.serve(7, echo)
    net.lab.serve(9, lambda stream: go.wait(PATIENCE) and stream.sendall(b"%d" % len(read_all(stream))))
    net.lab.serve(10, lambda stream: go.set())
    # More stalled senders than the gate has pipes, and more clients of the slow name than it has lookups.
    script = python("""
        waiting = [socket.create_connection(("slow.lab.test", 7)) for _ in range(200)]
        stalled = {socket.create_connection(("a.lab.test", 9)): 0 for _ in range(24)}
        for stream in stalled:
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
            stream.settimeout(0.03)
            try:
                while stalled[stream] < 1 << 28:
                    stalled[stream] += stream.send(bytes(1 << 16))
            except TimeoutError:
                stream.settimeout(socket.getdefaulttimeout())
        print(max(stalled.values()) < 1 << 28, exchange("a.lab.test", 7, b"meanwhile"))
        exchange("a.lab.test", 10)
        for stream in [*stalled, *waiting]:
            stream.shutdown(socket.SHUT_WR)
        print(all(int(read_all(stream)) == sent for stream, sent in stalled.items()), set(map(read_all, waiting)))
    """)
    flags = allow("slow.lab.test:7", "a.lab.test:7", "a.lab.test:9", "a.lab.test:10")
    assert net.out(script, *flags) == "True meanwhile\nTrue {b''}\n"


@pytest.mark.heavy
def test_a_thousand_connections_at_once_leave_nothing_behind(net):
    net.lab.serve(7, echo)
    script = python("""
        address = socket.gethostbyname("a.lab.test")
        streams = [socket.create_connection((address, 7)) for _ in range(1000)]
        for number, stream in enumerate(streams):
            stream.sendall(b"%d" % number)
        print(all(stream.recv(9) == b"%d" % number for number, stream in enumerate(streams)))
    """)
    with net.mcp(*allow("a.lab.test:7"), wrapper=("prlimit", "--nofile=1024:")) as mcp:
        mcp.out(python('exchange("a.lab.test", 7, b"1")'))
        files, memory = descriptors(mcp.process.pid), resident_kib(mcp.process.pid)
        assert mcp.out(script) == "True\n"
        # The margin is for a sandbox that is being prepared for the next call.
        eventually(lambda: descriptors(mcp.process.pid) < files + 30, "the connections to close")
        assert is_sanitized() or resident_kib(mcp.process.pid) - memory < 16 * 1024
    assert len(net.records("net.connected")) == 1001


def test_clients_wait_their_turn_when_descriptors_run_short(net):
    net.lab.serve(7, greet)
    script = python("""
        for _ in range(4):
            if not os.fork():
                streams = [socket.create_connection(("a.lab.test", 7)) for _ in range(100)]
                os._exit(not all([stream.recv(5), stream.close()][0] == b"hello" for stream in streams))
        print([os.wait()[1] for _ in range(4)])
    """)
    assert net.out(script, *allow("a.lab.test:7"), wrapper=("prlimit", "--nofile=256")) == "[0, 0, 0, 0]\n"


@pytest.mark.heavy
def test_a_flood_of_refusals_is_counted_rather_than_recorded(net):
    script = python('[exchange(f"n{number}.test", 80) for number in range(3000)]')
    result = net.run(script, *allow("a.lab.test"))
    assert len(result["notes"]) <= 20 and "stile log" in result["notes"][0]
    recorded, omitted = len(net.records("net.refused")), sum(one["count"] for one in net.records("net.omitted"))
    assert recorded + omitted == 3000 and recorded <= 2001 + result["usage"]["wall_ms"] / 100


def test_a_note_belongs_to_the_call_that_caused_it(net):
    with net.mcp(*allow("a.lab.test")) as mcp:
        refused = [mcp.call("terminal", command=command)["notes"] for command in (
            "curl -s b.lab.test", "curl -s --version", "curl -s b.lab.test")]
    assert [any("b.lab.test" in note for note in notes) for notes in refused] == [True, False, True]


def test_ask_mode_asks_about_a_new_name_once(net):
    net.lab.http(80, {"/": b"ok "})
    script = "for name in a yes no yes no; do curl -s $name.lab.test || echo -n 'refused '; done"

    def answer(text):
        return NO if "reach no.lab.test" in text else YES

    with net.mcp("--ask", "--allow-host", "a.lab.test", answer=answer) as mcp:
        assert [mcp.out(script), mcp.out(script)] == ["ok ok refused ok refused "] * 2
        asked = [name for text in mcp.questions for name in ("a", "yes", "no") if f"reach {name}.lab.test" in text]
    assert asked == ["yes", "no"] and "no.lab.test" not in net.lab.queries
    assert [(one["host"], one["approved"]) for one in net.records("net.asked")] == [
        ("yes.lab.test", True), ("no.lab.test", False)]


def test_an_open_question_holds_up_no_other_name(net):
    requests = net.lab.http(80, {"/": b"ok "})

    def answer(text):
        if "reach new.lab.test" in text:
            (net.ws / "asked").touch()
            eventually(lambda: requests, "the other request")
        return YES

    with net.mcp("--ask", "--allow-host", "a.lab.test", answer=answer) as mcp:
        script = "curl -s new.lab.test & until [ -e asked ]; do sleep 0.01; done; curl -s a.lab.test; wait"
        assert mcp.out(script) == "ok ok "
    assert [host for host, _ in requests] == ["a.lab.test", "new.lab.test"]


def test_auto_mode_asks_about_nothing(net):
    with net.mcp(*allow("a.lab.test"), answer=YES) as mcp:
        assert mcp.call("terminal", command="curl -s new.lab.test")["exit_code"] == 6
        assert mcp.questions == []


@pytest.mark.parametrize("flags", [
    ["--auto", "--no-network"], ["--auto", "--open-network", "--no-network"], ["--auto", "--revoke", "network"],
    ["--safe"]])
def test_without_the_capability_nothing_gets_out(net, flags):
    clients = [net.lab.serve(22, greet), net.lab.serve(5432, greet, "127.0.0.1")]
    script = python('print(exchange("a.lab.test", 22), exchange("127.0.0.1", 5432))')
    output = net.out(script, *flags, "--allow-host", "a.lab.test:22", "--host-port", "5432")
    assert (output, clients, net.lab.queries) == ("unresolved Connection refused\n", [[], []], [])


def test_the_gate_goes_out_through_the_proxy(net):
    heads = []

    def proxy(stream):
        heads.append(stream.recv(4096).decode())
        status = b"403 No" if "denied" in heads[-1] else b"200 OK"
        stream.sendall(b"HTTP/1.1 %s\r\nVia: lab\r\n\r\ntunnelled" % status)
        read_all(stream)

    net.lab.names.update({"proxy.test": PRIVATE, "inner.test": [PUBLIC, PRIVATE]})
    net.lab.serve(3128, proxy, PRIVATE)
    flags = [*allow("*.test:22"), "--proxy", "http://me:p%40ss@proxy.test:3128"]
    assert attempt(net, "known-only-there.test", 22, *flags) == ("tunnelled", "")
    assert heads[0].startswith("CONNECT known-only-there.test:22 HTTP/1.1\r\n")
    assert f"Proxy-Authorization: Basic {base64.b64encode(b'me:p@ss').decode()}\r\n" in heads[0]
    assert "status 403" in attempt(net, "denied.test", 22, *flags)[1]
    assert "private" in attempt(net, "inner.test", 22, *flags)[1] and len(heads) == 2
    assert "p%40ss" not in net.stile("log", "--json").stdout


@pytest.mark.parametrize("flag, value, hint", [
    ("--allow-host", "https://a.lab.test/", "no scheme"), ("--allow-host", "127.0.0.1", "is an address"),
    ("--allow-host", "localhost:5432", "--host-port"), ("--allow-host", "*", "--open-network"),
    ("--allow-host", "a.lab.test:0", "65535"), ("--allow-address", "10.0.0.0/33", "prefix length"),
    ("--publish", "http", "65535"), ("--publish", "80", "1024"), ("--proxy", "socks5://a.lab.test", "http://")])
def test_a_bad_setting_is_named(box, flag, value, hint):
    done = box.stile("run", "--auto", flag, value, "--", "touch", "marker")
    assert done.returncode == 125 and hint in done.stderr and not (box.ws / "marker").exists()


def test_doctor_runs_the_gate_and_sends_nothing(net):
    report = json.dumps(json.loads(net.stile("doctor", "--json", *allow("a.lab.test:8080")).stdout))
    assert "relayed a connection" in report and "ports above 1023 can be allowed" in report
    assert net.lab.queries == []
