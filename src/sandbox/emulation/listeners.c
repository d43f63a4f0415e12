#include "sandbox/emulation/listeners.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "sandbox/emulation/state.h"

/* Each costs the supervisor a descriptor. */
#define LISTENERS_MAX 256

/* A copy of the socket would keep it listening. An epoll set does not, and loses it when it is closed. */
struct own_listener {
    struct socket_place place;
    int watch;
};

struct listeners {
    unsigned char key[crypto_generichash_KEYBYTES_MIN];
    pthread_mutex_t lock;
    struct own_listener *items;
    size_t count;
};

struct listeners *listeners_new(void)
{
    struct listeners *made = xalloc(sizeof *made);
    pthread_mutex_init(&made->lock, NULL);
    randombytes_buf(made->key, sizeof made->key);
    return made;
}

void listeners_free(struct listeners *listeners)
{
    if (!listeners)
        return;
    while (listeners->count)
        fd_close(&listeners->items[--listeners->count].watch);
    free(listeners->items);
    free(listeners);
}

/* After shutdown it has hung up, and the host may take its port. */
static bool is_listening(const struct own_listener *listener)
{
    char path[48], text[256] = "";
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", listener->watch);
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_RDONLY, 0, 0);
    return fd >= 0 && epoll_wait(listener->watch, &(struct epoll_event){0}, 1, 0) == 0 &&
           read(fd, text, sizeof text - 1) > 0 && strstr(text, "\ntfd:");
}

static void drop_closed(struct listeners *listeners)
{
    size_t kept = 0;
    for (size_t i = 0; i < listeners->count; i++)
        if (is_listening(&listeners->items[i]))
            listeners->items[kept++] = listeners->items[i];
        else
            fd_close(&listeners->items[i].watch);
    listeners->count = kept;
}

int listeners_add(struct listeners *listeners, int socket, const struct socket_place *place)
{
    AUTO_CLOSE int watch = epoll_create1(EPOLL_CLOEXEC);
    if (watch < 0 || epoll_ctl(watch, EPOLL_CTL_ADD, socket, &(struct epoll_event){0}) < 0)
        return -errno;
    pthread_mutex_lock(&listeners->lock);
    drop_closed(listeners);
    if (listeners->count < LISTENERS_MAX) {
        listeners->items = xresize(listeners->items, listeners->count + 1, sizeof *listeners->items);
        listeners->items[listeners->count++] = (struct own_listener){*place, fd_take(&watch)};
    }
    pthread_mutex_unlock(&listeners->lock);
    return watch < 0 ? 0 : -ENOBUFS;
}

static bool is_equal(const struct address *one, const struct address *other)
{
    return memcmp(one, other, sizeof *one) == 0;
}

static bool serves(const struct socket_place *place, const struct socket_place *wanted)
{
    static const struct address any = {{0}}, any_ipv4 = ADDRESS_IPV4(0, 0, 0, 0);
    if (!wanted->port)
        return !place->port && place->device == wanted->device && place->inode == wanted->inode;
    return place->port == wanted->port &&
           (is_equal(&place->real, &wanted->asked) ||
            (is_equal(&place->asked, &any_ipv4) && address_is_ipv4(&wanted->asked)) ||
            (is_equal(&place->asked, &any) && address_is_ipv4(&place->real)));
}

bool listeners_find(struct listeners *listeners, struct socket_place *wanted)
{
    bool found = false;
    pthread_mutex_lock(&listeners->lock);
    for (size_t i = 0; i < listeners->count && !found; i++)
        if ((found = serves(&listeners->items[i].place, wanted) && is_listening(&listeners->items[i])))
            wanted->real = listeners->items[i].place.real;
    pthread_mutex_unlock(&listeners->lock);
    return found;
}

void listeners_rename(const struct listeners *listeners, const struct socket_name *name,
                      struct socket_name *own)
{
    unsigned char hash[crypto_generichash_BYTES_MIN];
    *own = (struct socket_name){.address.local = {AF_UNIX, "\0stile-"}};
    char *digits = own->address.local.sun_path + sizeof "stile-";
    crypto_generichash(hash, sizeof hash, (const unsigned char *)&name->address, name->length, listeners->key,
                       sizeof listeners->key);
    sodium_bin2hex(digits, 2 * sizeof hash + 1, hash, sizeof hash);
    own->length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + sizeof "stile-" + 2 * sizeof hash);
}
