/* Gives the command a descriptor. */
#include "sandbox/mediator/request.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/nofollow.h"

int request_add_descriptor(const struct request *request, int fd, bool closes_on_exec, bool answers)
{
    struct seccomp_notif_addfd addition = {request->id, answers ? SECCOMP_ADDFD_FLAG_SEND : 0, (uint32_t)fd,
                                           .newfd_flags = closes_on_exec ? O_CLOEXEC : 0};
    int number = ioctl(request->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addition);
    return number < 0 ? -errno : number;
}

/* The kernel makes no file if there is no room for its descriptor. */
static void take_back(struct request *request, int made)
{
    struct operand *first = &request->first;
    struct identity own, there;
    if ((!first->is_assumed || operand_open_parent(request, first) == 0) && first->name &&
        identity_read(made, "", &own) == 0 && identity_read(first->parent, first->name, &there) == 0 &&
        identity_same(&own, &there))
        unlinkat(first->parent, first->name, 0);
}

/* For a write the answer is sent apart, once this side has closed the file: while that is open for writing,
 * it cannot be run. So it is for a caller that is held to this processor. */
int request_hand_over(struct request *request)
{
    AUTO_CLOSE int fd = fd_take(&request->opened);
    bool is_held = streak_hold_caller(request), answers = !is_held && !request_writes(request);
    int number = request_add_descriptor(request, fd, request->flags & O_CLOEXEC, answers);
    if (is_held)
        streak_release_caller(request);
    if (number == -EMFILE && (request->flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL))
        take_back(request, fd);
    if (number >= 0 && request->empties && ftruncate(fd, 0) < 0)
        return -errno;
    return number >= 0 && answers ? ANSWERED : number;
}
