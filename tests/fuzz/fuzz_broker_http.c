/* A client's requests and, after the first byte 0xff, a server's answers. Whatever is written for the server
 * must read back as whole requests that have the secret in Authorization alone. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "net/broker/confined/exchange.h"

#define SECRET "~real~secret~val"

static void open_vault(struct vault *vault)
{
    struct error error;
    AUTO_JSON json_t *document = json_pack("{s[{ss ss ss}] s[s]}", "secrets", "name", "A", "host", "a.test",
                                           "preset", "github", "allow_push", "refs/heads/agent/*");
    vault->secrets[0].placeholder = xstrdup("PLACEHOLDER-0123");
    if (broker_config_read(document, &vault->config, &error) < 0 ||
        vault_keep(vault, 0, (struct bytes){SECRET, strlen(SECRET)}))
        abort();
}

static void check_head(struct bytes written, bool client_knew)
{
    AUTO(head_free) struct head head = {0};
    AUTO(body_free) struct body body = {0};
    enum reading reading = head_read(&head, false, &written);
    /* The broker adds a field, which can take a head past a limit. */
    if (reading == READING_BAD && (head.count == HEAD_FIELDS_MAX || head.text.length > HEAD_LENGTH_MAX / 2))
        return;
    if (reading != READING_DONE || !body_begin(&body, &head) || (!client_knew && strstr(head.target, SECRET)))
        abort();
    for (size_t i = 0; i < head.count; i++)
        if (!client_knew && strstr(head.fields[i].value, SECRET) &&
            !field_is(&head.fields[i], "Authorization"))
            abort();
}

static struct bytes take(struct bytes *from, size_t most)
{
    struct bytes front = {from->data, from->length < most ? from->length : most};
    *from = (struct bytes){from->data + front.length, from->length - front.length};
    return front;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(vault_free) struct vault vault = {0};
    AUTO_BUF struct buf to_client = {0}, to_server = {0};
    const uint8_t *mark = size ? memchr(data, 0xff, size) : NULL;
    struct bytes server = {(const char *)data, size},
                 client = take(&server, mark ? (size_t)(mark - data) : size);
    struct bytes pending = {0};
    bool client_knew = client.length && memmem(client.data, client.length, SECRET, strlen(SECRET));
    size_t step = size % 3 ? size : 1 + size % 7;
    take(&server, 1);
    open_vault(&vault);
    struct exchange exchange = {&vault, vault.config.bindings, &to_client, &to_server};
    while (!exchange.ending) {
        if (!pending.length)
            pending = take(&client, step);
        exchange_from_client(&exchange, &pending);
        size_t before = to_server.length;
        if (exchange.ending ||
            (!pending.length && client.length && exchange.request_state != REQUEST_WAITING))
            continue;
        if (exchange.request_state == REQUEST_WAITING) {
            exchange_proceed(&exchange);
            check_head((struct bytes){to_server.data + before, to_server.length - before}, client_knew);
        } else if (server.length) {
            exchange_from_server(&exchange, take(&server, step));
        } else {
            exchange_server_closed(&exchange);
        }
    }
    exchange_free(&exchange);
    free(exchange.note);
    return 0;
}
