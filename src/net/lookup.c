#include "net/lookup.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "net/thread.h"

struct lookup {
    char *host, *proxy_host;
    struct resolution result;
    atomic_bool finished;
    atomic_int holders;
    int fd;
};

int own_addresses(struct ranges *own, struct error *error)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return error_system(error, "check address", "cannot list this machine's addresses");
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        struct range range = {.bits = 128};
        if (!one->ifa_addr || !address_from_socket(one->ifa_addr, &range.first))
            continue;
        /* On the loopback, the machine answers for an IPv4 address's whole network. */
        if (one->ifa_flags & IFF_LOOPBACK && one->ifa_addr->sa_family == AF_INET && one->ifa_netmask)
            range.bits =
                IPV4_PREFIX + __builtin_popcount(((struct sockaddr_in *)one->ifa_netmask)->sin_addr.s_addr);
        ranges_add(own, range);
    }
    freeifaddrs(all);
    return 0;
}

static void resolve(const char *host, struct address_list *list)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *all;
    if (address_parse(host, &list->items[0])) {
        list->count = 1;
        return;
    }
    int code = getaddrinfo(host, NULL, &hints, &all);
    (void)error_set(&list->error, ENOENT, "resolve name", "%s does not resolve (%s)", host,
                    gai_strerror(code ? code : EAI_NODATA));
    if (code)
        return;
    /* Half the room for each family, so that one that does not work here cannot crowd out the other. */
    size_t of_family[2] = {0};
    for (const struct addrinfo *one = all; one; one = one->ai_next) {
        struct address address;
        if (address_from_socket(one->ai_addr, &address) &&
            of_family[address_is_ipv4(&address)]++ < LOOKUP_ADDRESSES_MAX / 2)
            list->items[list->count++] = address;
    }
    freeaddrinfo(all);
}

static void *run_lookup(void *argument)
{
    struct lookup *lookup = argument;
    struct resolution *result = &lookup->result;
    resolve(lookup->host, &result->host);
    if (lookup->proxy_host)
        resolve(lookup->proxy_host, &result->proxy);
    if (own_addresses(&result->own, &result->host.error) < 0) {
        result->host.count = result->proxy.count = 0;
        result->proxy.error = result->host.error;
    }
    lookup->finished = true;
    eventfd_write(lookup->fd, 1);
    lookup_release(&lookup);
    return NULL;
}

int lookup_start(const char *host, const char *proxy_host, struct lookup **lookup, struct error *error)
{
    int fd = eventfd(0, EFD_CLOEXEC);
    if (fd < 0)
        return error_system(error, "resolve name", "cannot make an event");
    struct lookup *made = xalloc(sizeof *made);
    made->host = xstrdup(host);
    made->proxy_host = proxy_host ? xstrdup(proxy_host) : NULL;
    made->holders = 2;
    made->fd = fd;
    pthread_t thread;
    int result = net_thread_start(&thread, run_lookup, made, error);
    if (result < 0) {
        made->holders = 1;
        lookup_release(&made);
        return result;
    }
    pthread_detach(thread);
    *lookup = made;
    return 0;
}

int lookup_fd(const struct lookup *lookup)
{
    return lookup->fd;
}

const struct resolution *lookup_result(const struct lookup *lookup)
{
    return lookup->finished ? &lookup->result : NULL;
}

void lookup_release(struct lookup **lookup)
{
    struct lookup *held = TAKE(*lookup);
    if (!held || --held->holders > 0)
        return;
    fd_close(&held->fd);
    free(held->result.own.items);
    free(held->host);
    free(held->proxy_host);
    free(held);
}
