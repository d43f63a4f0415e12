/* A helper never holds a socket of the host's network: it could disconnect one and dial anywhere. It gets one
 * end of a socket pair, and this copies between the other end and the server. */
#pragma once

#include <stdbool.h>

/* Both sockets are non-blocking. Returns once the helper has closed or has all that the server sent, or when
 * `interrupt` is readable. False if the server's side ended with an error rather than with end-of-file. */
bool web_relay(int helper, int server, int interrupt);
