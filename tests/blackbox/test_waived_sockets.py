"""Without namespaces: a command's sockets reach each other and the allowed hosts, and nothing of the host's."""
import select
import socket

import pytest

from guarded import notes, opaque
from harness import beneath
from networked import greet, net_fixture  # noqa: F401
from waived import kernel_fixture, python, race, succeeding  # noqa: F401


def is_reached(*sockets):
    return bool(select.select(sockets, [], [], 0)[0])


def unix(address, kind=socket.SOCK_STREAM):
    made = socket.socket(socket.AF_UNIX, kind)
    made.bind(str(address))
    if kind == socket.SOCK_STREAM:
        made.listen()
    return made


def test_its_own_sockets_work_and_keep_their_names(net):
    seen = net.out(python("""
        import array
        def pair(family, bound, other=None, reach=None):
            server = socket.socket(family); server.bind(bound); server.listen(); server.listen(9)
            name = server.getsockname()
            client = socket.socket(other or family); client.connect((reach, name[1]) if reach else name)
            client.sendmsg([b"hi"],
                           [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [0]))] * (family == socket.AF_UNIX))
            print(name[0] if reach else name, server.accept()[0].recv(9), reach or client.getpeername() == name)
        for name in "here", "/tmp/there", "\\0abstract":
            pair(socket.AF_UNIX, name)
        pair(socket.AF_INET, ("0.0.0.0", 0), reach="127.0.0.1")
        pair(socket.AF_INET6, ("::", 0), reach="::1")
        pair(socket.AF_INET6, ("::", 0), socket.AF_INET, "127.0.0.1")
        for _ in range(1200):
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0)); port = probe.getsockname()[1]
        with socket.socket() as server:
            server.bind(("127.0.0.1", port)); server.listen(); socket.create_connection(("localhost", port))
        print(attempt(socket.create_connection, ("127.0.0.1", port)),
              attempt(socket.socket(socket.AF_UNIX).bind, "here"))"""), "--auto")
    assert seen.splitlines() == ["here b'hi' True", "/tmp/there b'hi' True", "b'\\x00abstract' b'hi' True",
                                 "0.0.0.0 b'hi' 127.0.0.1", ":: b'hi' ::1", ":: b'hi' 127.0.0.1",
                                 "ECONNREFUSED EADDRINUSE"]


def test_no_unix_socket_of_the_hosts_is_reached(box, kernel):
    (box.top / "shown").mkdir()
    assert box.stile("session", "start", "other").returncode == 0
    [session] = [path for path in beneath(box.state) if path.is_socket()]
    addresses = [box.ws / "bus", box.top / "bus", box.top / "shown/bus", f"\0{box.top.name}"]
    servers = [unix(address) for address in addresses] + [unix(box.ws / "log", socket.SOCK_DGRAM)]
    attempts = [python(f"socket.socket(socket.AF_UNIX).connect({str(address)!r})") for address in (*addresses, session)]
    attempts += [python("os.link('bus', 'own'); socket.socket(socket.AF_UNIX).connect('own')"),
                 python("socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', 'log')"),
                 *(python(f"socket.socketpair(socket.AF_UNIX, socket.{kind})[0].sendmsg([b'x'], [], 0, 'log')")
                   for kind in ("SOCK_DGRAM", "SOCK_RAW"))]
    try:
        assert succeeding(box, attempts, "--read", "../shown", **kernel) == [] and not is_reached(*servers)
    finally:
        box.stile("session", "stop", "other")


def test_no_port_of_the_hosts_is_reached(net, kernel):
    stream, datagrams = net.lab.listen(5000, "127.0.0.1"), net.lab.listen(5000, "127.0.0.1", socket.SOCK_DGRAM)
    outside = net.lab.listen(5000)
    script = python("""
        here, far = ("127.0.0.1", 5000), (sys.argv[1], 5000)
        def deferred(to):
            made = socket.socket(); made.setsockopt(6, 30, 1); made.connect(to); made.send(b"x")
        def shared(to):
            made = socket.socket(); made.setsockopt(1, socket.SO_REUSEPORT, 1)
        def beside(to):
            own = socket.socket(); own.bind(("127.0.0.2", 5000)); own.listen(); socket.create_connection(to)
        for to in here, far:
            for way in (socket.create_connection, deferred, shared, beside,
                        lambda to: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, to),
                        lambda to: socket.socket().sendmsg([b"x"], [], socket.MSG_FASTOPEN, to),
                        lambda to: socket.socket(socket.AF_INET6).connect(("::ffff:" + to[0], to[1])),
                        lambda to: socket.socket(proto=262).connect(to),
                        lambda to: socket.socket(proto=132).connect(to),
                        lambda to: socket.socket().setsockopt(0, socket.IP_OPTIONS, bytes([1, 1, 1, 0])),
                        lambda to: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", to)):
                print(attempt(way, to))
            attempt(socket.socket(type=socket.SOCK_DGRAM).sendmsg, [b"x"], [], 0, to)""")
    seen = net.out(f"{script} {outside.getsockname()[0]}", "--auto", "--allow-host", "a.lab.test", **kernel).split()
    assert len(seen) == 22 and "done" not in seen and not is_reached(stream, datagrams, outside)


@pytest.mark.parametrize("ending", ["close()", "shutdown(socket.SHUT_RD)"])
def test_a_port_that_it_gave_up_is_not_reached_once_the_host_has_it(net, ending):
    script = python(f"""
        own = socket.socket(); own.bind(("127.0.0.1", 5000)); own.listen(); own.{ending}
        print("free", flush=True); input()
        print(attempt(socket.create_connection, ("127.0.0.1", 5000)))""")
    with net.start("run", "--auto", "-c", script, stdin=-1) as run:
        assert run.stdout.readline() == "free\n"
        server = net.lab.listen(5000, "127.0.0.1")
        assert run.communicate("\n")[0] == "ECONNREFUSED\n" and not is_reached(server)


def test_nothing_listens_beyond_the_loopback(net):
    script = python("""
        bound, unbound, both = socket.socket(), socket.socket(), socket.socket(socket.AF_INET6)
        bound.bind(("0.0.0.0", 5000)); both.bind(("::", 5001))
        for one in bound, unbound, both:
            one.listen()
        print("listening", flush=True); input()""")
    with net.start("run", "--auto", "-c", script, stdin=-1) as run:
        assert run.stdout.readline() == "listening\n"
        addresses = [line.split()[3].rpartition(":")[0] for line in net.in_lab("ss -Hltn").splitlines()]
        run.communicate("\n")
    assert sorted(addresses) == ["127.0.0.1", "127.0.0.1", "[::ffff:127.0.0.1]"]


def test_swapping_an_address_reaches_no_port_of_the_hosts(net):
    server = net.lab.listen(5001, "127.0.0.1")
    assert race(net, "tcp", 5000, 5001, 2000) == 0 and not is_reached(server)


def test_swapping_a_path_reaches_no_socket_of_the_hosts(box):
    server = unix(box.ws / "bus")
    assert race(box, "unix", "own", "bus", 2000) == 0 and not is_reached(server)


def test_the_gate_has_no_listener_that_the_host_could_use(net):
    net.lab.serve(22, greet)
    script = python("print(socket.create_connection(('a.lab.test', 22)).recv(9), flush=True); input()")
    with net.start("run", "--auto", "--allow-host", "a.lab.test:22", "--host-port", "5000", "-c", script,
                   stdin=-1) as run:
        assert run.stdout.readline() == "b'hello'\n"
        assert "stile" not in net.in_lab("ss -Hltunp")
        run.communicate("\n")


def test_a_resolver_that_checks_whom_a_reply_is_from_gets_its_answer(net):
    """As musl's and c-ares do."""
    script = python("""
        query = bytes.fromhex("000101000001000000000000") + b"\\1a\\3lab\\4test\\0\\0\\1\\0\\1"
        server = (open("/etc/resolv.conf").read().split()[1], 53)
        one = socket.socket(type=socket.SOCK_DGRAM); one.bind(("0.0.0.0", 0)); one.setsockopt(0, socket.IP_TOS, 0)
        one.sendto(query, server); reply, sender = one.recvfrom(512); print(sender == server, reply[-4])
        one.sendto(query, server); reply, _, _, sender = one.recvmsg(512); print(sender == server, reply[-4])""")
    assert net.out(script, "--auto", "--allow-host", "a.lab.test") == "True 198\nTrue 198\n"


@pytest.mark.parametrize("address", [("", 5353), ("127.0.0.1", 0)])
def test_a_server_on_udp_is_told_why_it_cannot_be(box, address):
    result = box.run(opaque(python(f"socket.socket(type=socket.SOCK_DGRAM).bind({address})")), "--auto")
    assert result["exit_code"] == 1 and "UDP carries only name lookups" in notes(result)


def test_clients_wait_while_a_queue_is_full(net):
    script = python("""
        import threading, time
        server = socket.socket(); server.bind(("127.0.0.1", 0)); server.listen(1)
        clients = [threading.Thread(target=lambda: socket.create_connection(server.getsockname()).send(b"x"))
                   for _ in range(6)]
        for client in clients:
            client.start()
        time.sleep(.3)
        print(b"".join(server.accept()[0].recv(1) for _ in clients))""")
    assert net.out(script, "--auto") == "b'xxxxxx'\n"


def test_a_socket_lasts_while_any_process_has_it_and_no_longer(box):
    script = python("""
        import select, threading, time
        server = socket.create_server(("127.0.0.1", 0)); made = []
        thread = threading.Thread(target=lambda: made.append(socket.socket().dup())); thread.start(); thread.join()
        for _ in range(1100):
            with socket.socket(socket.AF_UNIX) as lock:
                lock.bind("\\0lock" if _ < 3 else "")
        made[0].connect(server.getsockname())
        watch = select.epoll(); closed = socket.socket(); watch.register(closed); closed.close()
        while watch.poll(0):
            time.sleep(.01)
        server.shutdown(socket.SHUT_RD); print(attempt(server.listen))""")
    assert box.out(script, "--auto") == "EINVAL\n"


def test_a_socket_that_was_lost_on_its_way_to_another_process_is_not_taken_for_connected(box):
    script = python("""
        server = socket.create_server(("127.0.0.1", 0)); near, far = socket.socketpair()
        with socket.socket() as sent:
            socket.send_fds(near, [b"x"], [sent.fileno()])
        for _ in range(100):
            socket.socket().close()
        [fd] = socket.recv_fds(far, 1, 1)[1]
        address = bytes([2, 0, *server.getsockname()[1].to_bytes(2, "big"), 127, 0, 0, 1, *bytes(8)])
        sys.exit(libc.connect(fd, address, 16) and errno.errorcode[ctypes.get_errno()])""")
    result = box.run(script, "--auto")
    assert result["stderr"] == "EBADF\n" and "passed to another process" in notes(result)


def test_a_socket_lasts_once_the_first_thread_has_ended(box):
    script = python("""
        import threading, time
        server = socket.create_server(("127.0.0.1", 0)); client = socket.socket()
        def go_on():
            while "zombie" not in open(f"/proc/{os.getpid()}/status").read():
                time.sleep(.01)
            for _ in range(100):
                socket.socket().close()
            print(attempt(client.connect, server.getsockname()), flush=True); os._exit(0)
        threading.Thread(target=go_on).start()
        call(60 if os.uname().machine == "x86_64" else 93, 0)""")
    assert box.out(script, "--auto") == "done\n"


def test_a_connection_that_waited_for_a_full_queue_does_not_go_on_to_the_host(net):
    """A second thread keeps the socket blocking, so that the mediator's attempt would wait."""
    script = python("""
        import threading, time
        own = socket.create_server(("127.0.0.1", 5000), backlog=0)
        first = socket.create_connection(("127.0.0.1", 5000))
        late = socket.socket()
        def block():
            while True:
                os.set_blocking(late.fileno(), True)
        def give_up():
            time.sleep(.5); os.close(own.detach()); time.sleep(.2); os.write(1, b"free\\n")
        for work in block, give_up:
            threading.Thread(target=work, daemon=True).start()
        print(attempt(late.connect, ("127.0.0.1", 5000)), flush=True); input()""")
    with net.start("run", "--auto", "-c", script, stdin=-1) as run:
        said = {run.stdout.readline()}
        server = net.lab.listen(5000, "127.0.0.1")
        assert said | {run.stdout.readline()} == {"free\n", "ECONNREFUSED\n"} and not is_reached(server)
        run.communicate("\n")


def test_a_port_of_the_hosts_gets_a_note(net):
    net.lab.listen(5000, "127.0.0.1")
    script = python("attempt(socket.create_connection, ('127.0.0.1', 5000)); socket.create_server(('', 5000))")
    result = net.run(script, "--auto")
    assert "--host-port 5000" in notes(result) and "port that the host uses" in notes(result)


@pytest.mark.parametrize("address", ["", "127.0.0.1"])
def test_a_port_of_its_own_is_not_blamed_on_the_host(net, address):
    result = net.run(python(f"both = [socket.create_server(('{address}', 5000)) for _ in range(2)]"), "--auto")
    assert "already in use" in result["stderr"] and "the host uses" not in notes(result)


def test_a_low_port_gets_a_note(net):
    assert "below 1024" in notes(net.run(python("socket.create_server(('', 80))"), "--auto"))


def test_a_published_port_is_reached_from_the_host(net):
    script = python("""
        server = socket.create_server(("0.0.0.0", 3000))
        print("listening", flush=True)
        server.accept()[0].sendall(b"page")
    """)
    with net.start("run", "--auto", "--publish", "3000", "-c", script) as process:
        assert process.stdout.readline() == "listening\n"
        with net.connect("127.0.0.1", 3000) as stream:
            assert stream.recv(4) == b"page"
        assert process.wait() == 0


def test_sockets_answer_as_they_do_unconfined(net):
    script = python("""
        server = socket.create_server(("0.0.0.0", 0)); port = server.getsockname()[1]
        client = socket.socket(); client.setblocking(False)
        print(attempt(client.connect, ("127.0.0.1", port)), bool(server.accept()))
        print(attempt(socket.create_server, ("127.0.0.2", port)))
        long = socket.socket(socket.AF_UNIX); long.bind("u" * 107); long.listen()
        print(attempt(socket.socket(socket.AF_UNIX).connect, "u" * 107), long.getsockname() == "u" * 107)
        print(attempt(socket.socket(socket.AF_UNIX).bind, "u" * 107), [len(name) for name in os.listdir()])""")
    output = net.out(f"mkdir d; cd d; {script}", "--auto")
    assert output == "EINPROGRESS True\nEADDRINUSE\ndone True\nEADDRINUSE [107]\n"


def test_too_many_listeners_end_in_a_note(net):
    result = net.run(python("[socket.create_server(('127.0.0.1', 0)) for _ in range(257)]"), "--auto")
    assert "No buffer space" in result["stderr"] and "only 256 sockets that listen" in notes(result)


def test_a_port_that_is_bound_and_does_not_listen_yet_is_taken(box):
    script = python("""
def bind(port, address='127.0.0.1', reuse=0):
    made = socket.socket()
    made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, reuse)
    try:
        made.bind((address, port))
    except OSError as error:
        return print(error.errno)
    print('bound')
    return made
for reuse in 0, 1:
    first = bind(0, reuse=reuse)
    port = first.getsockname()[1]
    for arguments in ('127.0.0.1', 0), ('0.0.0.0', 0), ('127.0.0.2', 0), ('127.0.0.1', 1):
        bind(port, *arguments)
    first.close()
    bind(port)""")
    assert box.out(script, "--auto") == box.host(script)
