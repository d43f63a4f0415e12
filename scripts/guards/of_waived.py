"""The guards of the backend without namespaces."""
from functools import partial

from guard import Guard, INIT, NO_LANDLOCK, drop, never

waived = partial(Guard, namespaces=False)
CALLS, CHANGE = "sandbox/emulation/calls.c", "sandbox/emulation/change.c"
CONNECT, SOCKETS = "sandbox/emulation/connect.c", "sandbox/emulation/sockets.c"
MOVED = "sandbox/landlock/moved.c"
READ_ONLY = "waived_files::what_may_only_be_read_keeps_its_content_and_metadata"
PROCESSES = "waived_processes::an_outside_process_can_be_neither_read_nor_traced_nor_slowed"
HOST_PORTS = "waived_sockets::no_port_of_the_hosts_is_reached"

GUARDS = [
    waived("waived-landlock", "waived_files::the_mark_starts_no_outside_program", [NO_LANDLOCK]),
    waived("waived-read-only", READ_ONLY, [never(CHANGE, "operand->access < needed")], "files.metadata"),
    waived("waived-descriptors", READ_ONLY, [(CALLS, "SYS_fchmod, -1,", "-1, -1,")]),
    waived("waived-second-name", READ_ONLY,
           [never(CHANGE, "first->entry != second->entry"),
            (CHANGE, "int r = check_operand(request, first);", "int r = both ? 0 : check_operand(request, first);")]),
    waived("waived-unnamed", "waived_files::an_outside_file_stays_closed_once_it_has_lost_its_name",
           [("sandbox/emulation/reach.c", '''real[0] == '/' && !text_after(real, "/memfd:")''', "false")]),
    waived("waived-moved", "waived_files::what_is_hidden_stays_so_when_the_host_replaces_or_renames_it",
           [drop(MOVED, "hide_again(map, file);")]),
    waived("waived-moved-again", "waived_files::a_hidden_file_is_followed_through_many_saves",
           [never(MOVED, "tree_track_hidden(map, file->origin, file->kind)")]),
    waived("waived-moved-away", "waived_files::a_hidden_file_that_the_host_renames_and_removes_stays_closed",
           [never(MOVED, "path_within(real, &map->hidden_removed)")]),
    waived("waived-moved-meanwhile", "waived_files::a_call_that_writes_cannot_catch_a_hidden_file_as_it_is_renamed",
           [never("sandbox/mediator/act.c", "request_check_hidden(request) < 0")]),
    waived("waived-terminals", "waived_files::only_its_own_terminals_open",
           [("sandbox/emulation/terminals.c", "return end == rest || *end", """
             return fd_open(AT_FDCWD, xformat("/dev/pts/%lu", number), O_PATH, 0, 0); return *end""")]),
    waived("waived-proc", PROCESSES,
           [("sandbox/emulation/proc.c", "lineage_open(request->emulation->init, pid)",
             'fd_open(AT_FDCWD, xformat("/proc/%d", pid), O_DIRECTORY, 0, 0)'),
            ("sandbox/emulation/proc.c", '#include "base/fd.h"', '#include "base/fd.h"\n#include "base/alloc.h"')]),
    waived("waived-priority", PROCESSES,
           [("sandbox/emulation/processes.c", "(!target || thread_is_sibling(request, target))", "true")],
           "processes.priority"),
    waived("waived-signals", "waived_processes::no_signal_leaves_the_call[ABI 2]",
           [never(CALLS, "landlock_abi < LANDLOCK_ABI_SCOPES")]),
    waived("waived-shared-memory", "waived_processes::the_hosts_shared_memory_is_out_of_reach",
           [(CALLS, "(call->action != TRAP_SIGNAL ||",
             "call->action != TRAP_SHARED_IPC && (call->action != TRAP_SIGNAL ||")]),
    waived("waived-listener", "waived_processes::a_command_cannot_ask_for_a_listener_of_its_own",
           [(CALLS, "SYS_seccomp, FAIL(EBUSY),", "SYS_seccomp, PASS,")]),
    waived("waived-orphans", "waived_processes::nothing_outlives_its_call_and_nothing_else_is_killed[exit-daemon]",
           [(INIT, "PR_SET_CHILD_SUBREAPER, 1", "PR_SET_CHILD_SUBREAPER, 0")]),
    waived("waived-ports", HOST_PORTS,
           [(CONNECT, "listeners_find(request->emulation->listeners, &place)) return connect_port",
             "(place.real = place.asked, true)) return connect_port")]),
    waived("waived-fast-open", HOST_PORTS,
           [(CALLS, "SYS_sendmsg, FAIL(EOPNOTSUPP),", "SYS_sendmsg, PASS,"),
            (CALLS, "SYS_sendto, FAIL(EOPNOTSUPP),", "SYS_sendto, PASS,"), NO_LANDLOCK]),
    waived("waived-datagrams", HOST_PORTS,
           [(SOCKETS, "return datagram_open(request, type & SOCK_NONBLOCK);", "return socket(family, type, 0);"),
            (CALLS, "SYS_sendto, -1,", "-1, -1,"), (CALLS, "SYS_getsockname, -1,", "-1, -1,"),
            (CONNECT, "return datagram_aim(request, socket, &name);", "return socket_connect(socket->fd, &name, 0);")],
           "network.datagram"),
    waived("waived-unix", "waived_sockets::no_unix_socket_of_the_hosts_is_reached",
           [never(CONNECT, "!entry->has_stile_sockets")]),
    waived("waived-abstract", "waived_sockets::no_unix_socket_of_the_hosts_is_reached",
           [(CONNECT, "listeners_rename(listeners, name, &real);", "real = *name;")]),
    waived("waived-loopback", "waived_sockets::nothing_listens_beyond_the_loopback",
           [(CONNECT, "real = !is_wildcard(asked) ?", "real = true ?")]),
]
