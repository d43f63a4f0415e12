"""--publish, --host-port, and the user's own servers beside the gate."""
import pytest

from netlab import OWN
from networked import greet, net_fixture, python, read_all  # noqa: F401


@pytest.mark.parametrize("inside", ["127.0.0.1", "::1", "0.0.0.0"])
def test_a_published_port_is_on_the_hosts_loopback_alone(net, inside):
    script = python(f"""
        family = socket.AF_INET6 if ":" in {inside!r} else socket.AF_INET
        server = socket.create_server(({inside!r}, 3000), family=family)
        print("listening", flush=True)
        for _ in range(2):
            with server.accept()[0] as client:
                client.sendall(read_all(client) * 100000)
    """)
    with net.start("run", "--auto", "--publish", "3000", "-c", script) as process:
        assert process.stdout.readline() == "listening\n"
        with pytest.raises(ConnectionRefusedError):
            net.connect(OWN, 3000)
        for address in ("127.0.0.1", "::1"):
            with net.connect(address, 3000) as stream:
                stream.sendall(b"page")
                stream.shutdown(1)
                assert read_all(stream) == b"page" * 100000
        assert process.wait() == 0
    assert [record["via"] for record in net.records("net.connected")] == ["publish"] * 2
    with pytest.raises(ConnectionRefusedError):
        net.connect("127.0.0.1", 3000)


def test_a_port_that_is_taken_keeps_the_command_from_starting(net):
    net.lab.listen(3000, "127.0.0.1")
    reason = net.assert_never_ran("--publish", "3000")
    assert "3000" in reason and "in use" in reason and "--publish" in reason


@pytest.mark.parametrize("outside", ["127.0.0.1", "::1"])
def test_a_host_port_opens_that_port_and_no_other(net, outside):
    net.lab.serve(5432, greet, outside)
    other = net.lab.serve(6379, greet, outside)
    script = python('print([exchange(host, port) for port in (5432, 6379) for host in ("127.0.0.1", "::1")])')
    expected = ["hello"] * 2 + ["Connection refused"] * 2
    assert (net.out(script, "--auto", "--host-port", "5432"), other) == (f"{expected}\n", [])


def test_a_host_port_with_no_server_gets_a_note(net):
    result = net.run(python('print(exchange("localhost", 5432))'), "--auto", "--host-port", "5432")
    assert result["stdout"] == "reset\n" and "5432 on the host" in result["notes"][0]


def test_one_port_cannot_lead_both_ways(box):
    done = box.stile("run", "--auto", "--publish", "3000", "--host-port", "3000", "--", "true")
    assert done.returncode == 125 and "both" in done.stderr


@pytest.mark.parametrize("wildcard", ["0.0.0.0", "::"])
def test_the_gate_takes_no_port_from_the_users_server(net, wildcard):
    net.lab.serve(8080, greet)
    script = python(f"""
        print(exchange("a.lab.test", 8080))
        server = socket.socket(socket.AF_INET6 if ":" in {wildcard!r} else socket.AF_INET)
        server.bind(({wildcard!r}, 8080))
        server.listen()
        print(exchange("a.lab.test", 8080), exchange("b.lab.test", 8080))
        client = socket.create_connection(("127.0.0.1", 8080))
        server.accept()[0].sendall(b"own")
        print(client.recv(3))
    """)
    assert net.out(script, "--auto", "--allow-host", "*.lab.test:8080") == "hello\nhello hello\nb'own'\n"


def test_the_gate_leaves_the_loopbacks_web_ports_closed(net):
    script = python('socket.gethostbyname("a.lab.test"); print(exchange("app.localhost", 80))')
    assert net.out(script, "--auto", "--allow-host", "a.lab.test") == "Connection refused\n"
