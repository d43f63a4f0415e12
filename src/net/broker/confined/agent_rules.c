/* A signature for a login covers the id of one ssh session. The client first shows the host's own signature
 * of that id, so a signature that passes here is of no use with any other host. */
#include "net/broker/confined/agent_rules.h"

#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define SESSION_ID_MAX 128
#define USER_LENGTH_MAX 256
#define USERAUTH_REQUEST 50
#define SIGNATURE_MAGIC "SSHSIG"

enum {
    AGENT_LIST = 11,
    AGENT_LISTED = 12,
    AGENT_SIGN = 13,
    AGENT_EXTENSION = 27,
};

static char *encode(const void *bytes, size_t length, int variant)
{
    size_t size = sodium_base64_encoded_len(length, variant);
    return sodium_bin2base64(xalloc(size), size, bytes, length, variant);
}

static bool is_among(struct bytes key, const json_t *list)
{
    AUTO_FREE char *text = encode(key.data, key.length, sodium_base64_VARIANT_ORIGINAL);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (text_equal(json_string_value(json_array_get(list, i)), text))
            return true;
    return false;
}

static struct bytes bytes_of(const struct buf *buf)
{
    return (struct bytes){buf->data, buf->length};
}

static bool may_log_in(const struct agent_keys *keys, struct bytes key)
{
    return keys->config->target_count && (!json_array_size(keys->login) || is_among(key, keys->login));
}

/* The target that has this host key and allows this user, or any user if that is NULL; -1 if there is none.
 */
static int find_target(const struct agent_keys *keys, struct bytes host_key, const struct bytes *user)
{
    for (size_t i = 0; i < keys->config->target_count; i++) {
        const char *allowed = keys->config->targets[i].user;
        if (is_among(host_key, json_array_get(keys->hosts, i)) &&
            (!user || !allowed || bytes_are(*user, allowed)))
            return (int)i;
    }
    return -1;
}

static const char *bind_client(const struct agent_keys *keys, struct agent_client *client, struct bytes rest)
{
    struct bytes host_key = wire_string(&rest), session = wire_string(&rest), signature = wire_string(&rest);
    bool forwards = wire_number(&rest, 1), is_second = client->has_tried_binding;
    agent_client_free(client);
    client->has_tried_binding = true;
    if (!wire_is_at_end(rest) || !session.length || session.length > SESSION_ID_MAX)
        return "its request is malformed";
    if (forwards || is_second)
        return "the agent is never forwarded, and a connection to it serves one login";
    if (find_target(keys, host_key, NULL) < 0)
        return "the server's key is not one that your known_hosts has for a host of --ssh. --ssh "
               "[USER@]HOST[:PORT] "
               "would allow another host";
    if (!ssh_verify(host_key, signature, session))
        return "the server's signature cannot be verified";
    buf_add(&client->host_key, host_key.data, host_key.length);
    buf_add(&client->session, session.data, session.length);
    return NULL;
}

/* RFC 4252, section 7, and OpenSSH's form that adds the host's key. */
static const char *check_login(const struct agent_keys *keys, const struct agent_client *client,
                               struct bytes key, struct bytes data, struct agent_verdict *verdict)
{
    if (!client->session.length)
        return "the client did not show which allowed host it is for. That takes --ssh [USER@]HOST[:PORT], "
               "and "
               "OpenSSH 8.9 or later";
    bool fits = bytes_equal(wire_string(&data), bytes_of(&client->session)) &&
                wire_number(&data, 1) == USERAUTH_REQUEST;
    struct bytes user = wire_string(&data), service = wire_string(&data), method = wire_string(&data);
    fits = fits && bytes_are(service, "ssh-connection") && wire_number(&data, 1) == 1 &&
           wire_string(&data).data && bytes_equal(wire_string(&data), key) &&
           (bytes_are(method, "publickey") || (bytes_are(method, "publickey-hostbound-v00@openssh.com") &&
                                               bytes_equal(wire_string(&data), bytes_of(&client->host_key))));
    if (!fits || !wire_is_at_end(data) || user.length > USER_LENGTH_MAX || memchr(user.data, 0, user.length))
        return "what it asked to have signed is not a login to the host that it showed";
    int target = find_target(keys, bytes_of(&client->host_key), &user);
    if (target < 0)
        return "--ssh names another user for that host";
    if (!may_log_in(keys, key))
        return "--ssh-key does not name that key";
    verdict->target = (size_t)target;
    verdict->user = xstrndup(user.data, user.length);
    return NULL;
}

/* OpenSSH's PROTOCOL.sshsig. `rest` follows the magic word. */
static const char *check_signing(const struct agent_keys *keys, struct bytes key, struct bytes rest)
{
    struct bytes purpose = wire_string(&rest), reserved = wire_string(&rest), hash = wire_string(&rest);
    size_t size = wire_string(&rest).length;
    if (!json_array_size(keys->signing))
        return "it would sign a commit or a file. --sign-commits would allow commits and tags";
    if (!wire_is_at_end(rest) || reserved.length || !bytes_are(purpose, "git") ||
        !((bytes_are(hash, "sha512") && size == 64) || (bytes_are(hash, "sha256") && size == 32)))
        return "--sign-commits signs only for git";
    return is_among(key, keys->signing) ? NULL
                                        : "that is not the key for signing. --ssh-key FILE names others";
}

static void judge_signing(const struct agent_keys *keys, const struct agent_client *client, struct bytes rest,
                          struct agent_verdict *verdict)
{
    struct bytes key = wire_string(&rest), data = wire_string(&rest);
    size_t magic = strlen(SIGNATURE_MAGIC);
    wire_number(&rest, 4);
    if (!wire_is_at_end(rest)) {
        verdict->refusal = "its request is malformed";
        return;
    }
    bool is_file = data.length >= magic && memcmp(data.data, SIGNATURE_MAGIC, magic) == 0;
    verdict->refusal = is_file
                           ? check_signing(keys, key, (struct bytes){data.data + magic, data.length - magic})
                           : check_login(keys, client, key, data, verdict);
    if (verdict->refusal)
        return;
    unsigned char digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(digest, (const unsigned char *)key.data, key.length);
    AUTO_FREE char *encoded = encode(digest, sizeof digest, sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
    verdict->fingerprint = xformat("SHA256:%s", encoded);
    verdict->action = is_file ? ACTION_SIGN : ACTION_LOGIN;
}

void agent_judge(const struct agent_keys *keys, struct agent_client *client, struct bytes message,
                 struct agent_verdict *verdict)
{
    uint32_t type = wire_number(&message, 1);
    *verdict = (struct agent_verdict){ACTION_REFUSE};
    if (type == AGENT_LIST && wire_is_at_end(message)) {
        verdict->action = ACTION_LIST;
    } else if (type == AGENT_SIGN) {
        judge_signing(keys, client, message, verdict);
    } else if (type != AGENT_EXTENSION) {
        verdict->refusal = "inside, the agent only lists keys and signs";
    } else if (bytes_are(wire_string(&message), "session-bind@openssh.com")) {
        verdict->refusal = bind_client(keys, client, message);
        verdict->action = verdict->refusal ? ACTION_REFUSE : ACTION_BIND;
    }
}

void agent_filter_list(const struct agent_keys *keys, const struct agent_client *client, struct bytes message,
                       struct buf *into)
{
    AUTO_BUF struct buf kept = {0};
    uint32_t count = 0, left = wire_number(&message, 1) == AGENT_LISTED ? wire_number(&message, 4) : 0;
    bool is_bound = client->session.length, is_refused = client->has_tried_binding && !is_bound;
    for (; left && message.data; left--) {
        const char *start = message.data;
        struct bytes key = wire_string(&message);
        if (!wire_string(&message).data || is_refused ||
            !(may_log_in(keys, key) || (!is_bound && is_among(key, keys->signing))))
            continue;
        buf_add(&kept, start, (size_t)(message.data - start));
        count++;
    }
    buf_add_char(into, AGENT_LISTED);
    wire_add_number(into, count);
    buf_add(into, buf_text(&kept), kept.length);
}

void agent_verdict_free(struct agent_verdict *verdict)
{
    free(verdict->user);
    free(verdict->fingerprint);
}

void agent_client_free(struct agent_client *client)
{
    buf_free(&client->host_key);
    buf_free(&client->session);
}
