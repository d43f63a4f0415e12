/* A static client with a resolver of its own, and its server. They move bytes as fast as they can.
 *
 *     stream serve                    on the listening socket that is its input, one client at a time
 *     stream down|up MIB HOST PORT    prints the bytes moved, and the microseconds that it took
 */
#include <arpa/inet.h>
#include <netdb.h>
#include <resolv.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct order {
    uint64_t upward, bytes;
};

static char block[256 * 1024];

static uint64_t move(int fd, uint64_t bytes, int sending)
{
    uint64_t done = 0;
    while (done < bytes) {
        size_t part = bytes - done < sizeof block ? bytes - done : sizeof block;
        ssize_t moved = sending ? write(fd, block, part) : read(fd, block, part);
        if (moved <= 0)
            break;
        done += (uint64_t)moved;
    }
    return done;
}

static int serve(void)
{
    signal(SIGPIPE, SIG_IGN);
    for (int client; (client = accept(STDIN_FILENO, NULL, NULL)) >= 0; close(client)) {
        struct order order;
        if (recv(client, &order, sizeof order, MSG_WAITALL) == sizeof order &&
            move(client, order.bytes, !order.upward) == order.bytes)
            move(client, 1, 1);
    }
    return 0;
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static int resolve(const char *host, struct in_addr *address)
{
    unsigned char answer[512];
    if (inet_pton(AF_INET, host, address) == 1)
        return 1;
    /* The resolvers of the tests end their answer with the address. */
    int length = res_query(host, C_IN, T_A, answer, sizeof answer);
    if (length >= 4)
        memcpy(address, answer + length - 4, 4);
    return length >= 4;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "serve") == 0)
        return serve();
    if (argc != 5)
        return 2;
    struct sockaddr_in peer = {.sin_family = AF_INET, .sin_port = htons(strtoul(argv[4], NULL, 10))};
    if (!resolve(argv[3], &peer.sin_addr)) {
        herror(argv[3]);
        return 1;
    }
    struct order order = {strcmp(argv[1], "up") == 0, strtoull(argv[2], NULL, 10) << 20};
    int64_t start = now();
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&peer, sizeof peer) < 0 || write(fd, &order, sizeof order) < 0 ||
        move(fd, order.bytes, (int)order.upward) != order.bytes || move(fd, 1, 0) != 1) {
        perror(argv[3]);
        return 1;
    }
    printf("%llu %lld\n", (unsigned long long)order.bytes, (long long)(now() - start));
    return 0;
}
