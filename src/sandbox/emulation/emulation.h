/* What namespaces would do for a command, done by the mediator.
 *
 * Every call that names a path, a socket's address or another process is trapped. The mediator copies its
 * arguments once, and does the work itself. It lets a call go on in the kernel only if the arguments that it
 * judged are in registers, or if Landlock would refuse the bad case: execve, chdir, and the like. */
#pragma once

#include "model/dialer.h"
#include "sandbox/landlock/map.h"

struct emulation;
struct listeners;

/* Adds to a command's view what makes a compiler quicker, if that is installed. */
void emulation_add_preload(struct view *view);

/* `init` is the command's subreaper. The map and the listeners must outlive it; without listeners, it shares
 * none.
 */
struct emulation *emulation_new(struct map *map, pid_t init, struct listeners *listeners);
/* Before its mediator starts. Of the command's three streams, it may open the terminals again. `dialer` may
 * be NULL. */
void emulation_begin(struct emulation *emulation, const int streams[3], const struct dialer *dialer);
/* From any thread, once the command is being killed. */
void emulation_end(struct emulation *emulation);
void emulation_list_notes(struct emulation *emulation, bool failed, struct strv *notes);
/* Once its mediator has stopped. Accepts NULL. */
void emulation_free(struct emulation *emulation);
