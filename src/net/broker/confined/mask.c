#include "net/broker/confined/mask.h"

#include <string.h>

/* RFC 6750, 2.1. They include base64's. */
#define TOKEN_LETTERS "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-._~+/="

static bool overwrite(char *text, size_t length, const char *form, const char *stand_in)
{
    size_t size = strlen(form);
    bool found = false;
    for (char *at = text; (at = memmem(at, length - (size_t)(at - text), form, size)); at += size) {
        if (stand_in && strlen(stand_in) == size)
            memcpy(at, stand_in, size); // NOLINT(bugprone-not-null-terminated-result): within other text
        else
            memset(at, '*', size);
        found = true;
    }
    return found;
}

/* The length of the end of the text that could be the start of the form. A command sees how much is held
 * back. If that depended on the form's letters, a command that can have a server send text of its choice
 * could guess them one by one. So it depends only on the form's length, and on whether it is a usual token.
 */
static size_t open_end(const char *text, size_t length, const char *form)
{
    size_t size = strlen(form), open = 0;
    bool is_token = strspn(form, TOKEN_LETTERS) == size;
    for (; open < length && open < size - 1; open++) {
        unsigned char letter = (unsigned char)text[length - 1 - open];
        if (letter < ' ' || (is_token && !strchr(TOKEN_LETTERS, letter)))
            break;
    }
    return open;
}

void mask_add(struct mask *mask, struct bytes bytes, bool last, struct buf *into)
{
    const struct broker_config *config = &mask->vault->config;
    size_t start = into->length, length = mask->held.length + bytes.length, held = 0;
    if (!length)
        return;
    buf_add(into, buf_text(&mask->held), mask->held.length);
    buf_add(into, bytes.data ? bytes.data : "", bytes.length);
    buf_truncate(&mask->held, 0);
    for (const struct binding *one = config->bindings; one < config->bindings + config->binding_count;
         one++) {
        const struct kept_secret *secret = &mask->vault->secrets[one->secret];
        if (!binding_is_for(one, mask->site->host.text, mask->site->port))
            continue;
        for (size_t i = 0; i < secret->forms.count; i++) {
            const char *form = secret->forms.items[i];
            mask->has_masked |= overwrite(into->data + start, length, form, i ? NULL : secret->placeholder);
            size_t open = last ? 0 : open_end(into->data + start, length, form);
            held = open > held ? open : held;
        }
    }
    if (held)
        buf_add(&mask->held, into->data + into->length - held, held);
    buf_truncate(into, into->length - held);
}
