/* greeter PORT: a server with a spelling mistake, for a client to find and repair. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct sockaddr_in address = {AF_INET, htons(strtol(argv[argc - 1], NULL, 10)), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, 8) < 0)
        return 1;
    dprintf(STDOUT_FILENO, "listening\n");
    for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client))
        dprintf(client, "Helo, world\n");
    return 1;
}
