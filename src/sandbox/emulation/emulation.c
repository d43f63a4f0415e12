#include "sandbox/emulation/state.h"

#include "base/alloc.h"
#include "base/fd.h"
#include "sandbox/emulation/listeners.h"

#define NOTES_MAX 8

struct emulation *emulation_new(struct map *map, pid_t init, struct listeners *listeners)
{
    struct emulation *made = xalloc(sizeof *made);
    *made = (struct emulation){map, init, listeners, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!listeners)
        made->listeners = made->own_listeners = listeners_new();
    return made;
}

void emulation_begin(struct emulation *emulation, const int streams[3], const struct dialer *dialer)
{
    emulation->dialer = dialer;
    for (size_t i = 0; i < 3; i++)
        terminals_add(emulation, streams[i]);
}

void emulation_end(struct emulation *emulation)
{
    emulation->is_ending = true;
}

int emulation_refuse(const struct request *request, int code, const char *why)
{
    struct emulation *emulation = request->emulation;
    AUTO_FREE char *note = xformat("Without namespaces, %s.", why);
    pthread_mutex_lock(&emulation->lock);
    if (emulation->notes.count < NOTES_MAX)
        strv_add_once(&emulation->notes, note);
    pthread_mutex_unlock(&emulation->lock);
    return -code;
}

void emulation_list_notes(struct emulation *emulation, bool failed, struct strv *notes)
{
    if (emulation->refused_owner)
        strv_add(notes,
                 "The command tried to give a file to another owner, and root has no capabilities here. That "
                 "file keeps its owner, and a program such as Python's tarfile then sets neither its mode "
                 "nor its time.");
    if (!failed)
        return;
    pthread_mutex_lock(&emulation->lock);
    strv_add_all(notes, &emulation->notes);
    pthread_mutex_unlock(&emulation->lock);
}

void emulation_free(struct emulation *emulation)
{
    if (!emulation)
        return;
    for (size_t i = 0; i < emulation->terminal_count; i++)
        fd_close(&emulation->terminals[i].pin);
    for (size_t i = 0; i < emulation->socket_count; i++)
        fd_close(&emulation->sockets[i].fd);
    listeners_free(emulation->own_listeners);
    strv_free(&emulation->notes);
    free(emulation->terminals);
    free(emulation->sockets);
    free(emulation);
}
