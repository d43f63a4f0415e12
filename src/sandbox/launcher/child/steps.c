/* Running steps and reporting them, and the steps that several of these processes have in common. */
#include "sandbox/launcher/child/child.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"

int child_report_failure(int socket, enum step step, int code, const struct mount_step *mount)
{
    struct message report = {MESSAGE_FAILED, .failure = {step, -code}};
    if (mount) {
        report.failure.action = mount->action;
        memcpy(report.failure.path, mount->path, strnlen(mount->path, sizeof report.failure.path - 1));
    }
    return fd_send(socket, &report, sizeof report, NULL, 0);
}

static noreturn void fail(const struct child *child, enum step step, int code)
{
    _exit(child_report_failure(child->control, step, code, child->mount.path ? &child->mount : NULL) < 0
              ? 126
              : 125);
}

void child_apply(struct child *child, const struct child_step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int r = steps[i].apply(child);
        if (r < 0)
            fail(child, steps[i].step, r);
        child->guarantees |= steps[i].guarantees;
    }
}

int child_receive(struct child *child, enum message_kind kind, int *fds, size_t *count)
{
    struct inbox *inbox = child->inbox;
    int arrived[FD_PASS_MAX];
    size_t number = *count + 1;
    ssize_t got = fd_receive(child->control, inbox, DATAGRAM_MAX, arrived, &number);
    if (got <= 0)
        return got < 0 ? (int)got : -EPIPE;
    if ((size_t)got < sizeof inbox->message || inbox->message.kind != kind ||
        inbox->message.payload > PAYLOAD_MAX)
        return -EPROTO;
    size_t length = sizeof inbox->message + inbox->message.payload;
    AUTO_CLOSE int file = length > DATAGRAM_MAX && number ? arrived[--number] : -1;
    if (number > *count || (file < 0 && (size_t)got != length))
        return -EPROTO;
    if (file >= 0 &&
        mmap(inbox, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file, 0) == MAP_FAILED)
        return -errno;
    inbox->payload[inbox->message.payload] = '\0';
    for (*count = 0; *count < number; ++*count)
        fds[*count] = arrived[*count];
    return 0;
}

int child_send_ready(struct child *child, int first_fd, int second_fd)
{
    struct message ready = {MESSAGE_READY, .guarantees = child->guarantees};
    return fd_send(child->control, &ready, sizeof ready, (int[]){first_fd, second_fd}, 2);
}

int child_take_control(struct child *child)
{
    for (int fd = 0; fd <= CONTROL_FD; fd++)
        if (fd != child->control && dup3(child->control, fd, O_CLOEXEC) < 0)
            return -errno;
    if (child->control > CONTROL_FD)
        fd_close(&child->control);
    child->control = CONTROL_FD;
    return 0;
}

int child_keep_only_link(struct child *child)
{
    if (dup3(child->link, LINK_FD, O_CLOEXEC) < 0)
        return -errno;
    child->link = LINK_FD;
    return checked(close_range(CONTROL_FD + 1, ~0U, 0));
}

int child_make_network(struct child *child)
{
    (void)child;
    return checked(unshare(CLONE_NEWNET));
}

int child_raise_loopback(struct child *child)
{
    (void)child;
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return checked(fd < 0 ? fd : ioctl(fd, SIOCSIFFLAGS, &request));
}

char *child_format_number(char text[static 21], uint64_t number)
{
    uint64_t place = 1;
    while (number / place >= 10)
        place *= 10;
    for (; place; place /= 10)
        *text++ = (char)('0' + number / place % 10);
    *text = '\0';
    return text;
}
