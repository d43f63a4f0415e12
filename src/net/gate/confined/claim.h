/* What a reader of a client's stream has found out about the host that the client is addressing. */
#pragma once

enum claim {
    CLAIM_PENDING,   /* nothing wrong so far; feed more */
    CLAIM_MATCHES,   /* no other host was named, and the rest of the stream cannot be read */
    CLAIM_OTHER,     /* another name */
    CLAIM_NAMELESS,  /* the protocol is known, but shows no name */
    CLAIM_FOREIGN,   /* not this reader's protocol */
    CLAIM_MALFORMED, /* a server might read it differently */
};
