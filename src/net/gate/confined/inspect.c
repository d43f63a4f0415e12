#include "net/gate/confined/inspect.h"

#include <string.h>

static enum inspection refuse(struct inspector *inspector, enum refusal why)
{
    inspector->refusal = why;
    return INSPECTION_REFUSED;
}

static enum inspection judge(struct inspector *inspector, enum claim claim, bool tls)
{
    bool web_port = inspector->port == PORT_HTTP || inspector->port == PORT_HTTPS;
    switch (claim) {
    case CLAIM_PENDING:
        return INSPECTION_CONTINUE;
    case CLAIM_MATCHES:
        return INSPECTION_FINISHED;
    case CLAIM_OTHER:
        return refuse(inspector, tls ? REFUSAL_OTHER_SERVER_NAME : REFUSAL_OTHER_HTTP_HOST);
    case CLAIM_NAMELESS:
        /* Java sends no server name for a host without a dot. */
        if (!web_port || (tls && !strchr(inspector->name.text, '.')))
            return INSPECTION_FINISHED;
        return refuse(inspector, tls ? REFUSAL_NO_SERVER_NAME : REFUSAL_CLEARTEXT_HTTP2);
    case CLAIM_FOREIGN:
        if (!web_port)
            return INSPECTION_FINISHED;
        return refuse(inspector, REFUSAL_UNKNOWN_PROTOCOL);
    default:
        return refuse(inspector, tls ? REFUSAL_MALFORMED_HELLO : REFUSAL_MALFORMED_HTTP);
    }
}

enum inspection inspector_read(struct inspector *inspector, const uint8_t *bytes, size_t length)
{
    if (!inspector->started)
        inspector->tls = bytes[0] == TLS_HANDSHAKE_RECORD;
    inspector->started = true;
    bool tls = inspector->tls;
    enum claim claim = tls ? hello_read(&inspector->hello, bytes, length, &inspector->name, &inspector->other)
                           : http_read(&inspector->http, bytes, length, &inspector->name, &inspector->other);
    if (claim != CLAIM_OTHER)
        inspector->other = (struct host_name){""};
    if (claim != CLAIM_PENDING)
        inspector_free(inspector);
    return judge(inspector, claim, tls);
}

enum inspection inspector_end(struct inspector *inspector)
{
    static const uint8_t newline = '\n';
    return inspector->http.line.length ? inspector_read(inspector, &newline, 1) : INSPECTION_FINISHED;
}

void inspector_free(struct inspector *inspector)
{
    buf_free(&inspector->hello.message);
}
