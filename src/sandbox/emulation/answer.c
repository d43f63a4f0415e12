#include "sandbox/emulation/state.h"

#include <errno.h>

int emulation_answer(struct request *request)
{
    preload_redirect(request);
    switch (request->call->action) {
    case TRAP_OPEN:
        return emulate_open(request);
    case TRAP_STAT:
    case TRAP_STATX:
    case TRAP_STATFS:
    case TRAP_ACCESS:
    case TRAP_READ_LINK:
    case TRAP_GET_ATTRIBUTE:
    case TRAP_LIST_ATTRIBUTES:
    case TRAP_CHDIR:
    case TRAP_WATCH:
        return emulate_look(request);
    case TRAP_EXECUTE:
        return emulate_execute(request);
    case TRAP_GETCWD:
        return emulate_getcwd(request);
    case TRAP_SOCKET:
        return emulate_socket(request);
    case TRAP_SOCKET_PAIR:
        return emulation_refuse(request, EPERM, "a command cannot have a unix datagram socket");
    case TRAP_SOCKET_OPTION:
        return emulate_socket_option(request);
    case TRAP_OWN_NAME:
    case TRAP_PEER_NAME:
        return emulate_socket_name(request);
    case TRAP_BIND:
        return emulate_bind(request);
    case TRAP_LISTEN:
        return emulate_listen(request);
    case TRAP_CONNECT:
        return emulate_connect(request);
    case TRAP_SEND:
        return emulate_send(request);
    case TRAP_RECEIVE:
    case TRAP_RECEIVE_MESSAGE:
        return emulate_receive(request);
    case TRAP_SIGNAL:
        return emulate_signal(request);
    case TRAP_PROCESS_SETTING:
        return emulate_process_setting(request);
    case TRAP_NEW_GROUP:
        /* Init kills each process group at once, which no process can then outrun. */
        return request->emulation->is_ending ? -EPERM : LET_PASS;
    case TRAP_SHARED_IPC:
        return emulation_refuse(request, ENOSYS, "a command cannot use System V IPC or POSIX message queues");
    default:
        return -ENOSYS;
    }
}
