#include "net/broker/confined/vault.h"

#include <ctype.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/token.h"
#include "net/broker/protocol.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define RANDOM_LETTERS_MIN 16
#define ENCODED_FORM_MIN 8
#define VALUE_LENGTH_MIN 8
#define BASIC "Basic "
/* {"alg":"RS256","typ":"JWT"}.{"exp":4102444800}. */
#define LASTING_JWT "eyJhbGciOiJSUzI1NiIsInR5cCI6IkpXVCJ9.eyJleHAiOjQxMDI0NDQ4MDB9."

static char *encode(const char *bytes, size_t length)
{
    size_t size = sodium_base64_encoded_len(length, sodium_base64_VARIANT_ORIGINAL);
    return sodium_bin2base64(xalloc(size), size, (const unsigned char *)bytes, length,
                             sodium_base64_VARIANT_ORIGINAL);
}

/* USER:PASSWORD, to be freed; NULL for any other value. */
static char *decode_basic(const char *value)
{
    if (strncasecmp(value, BASIC, strlen(BASIC)) != 0)
        return NULL;
    size_t size = strlen(value), length;
    AUTO_FREE char *plain = xalloc(size);
    bool decoded =
        sodium_base642bin((unsigned char *)plain, size - 1, value + strlen(BASIC), size - strlen(BASIC), " =",
                          &length, NULL, sodium_base64_VARIANT_ORIGINAL_NO_PADDING) == 0;
    return decoded && strlen(plain) == length ? TAKE(plain) : NULL;
}

/* Clients check a token's prefix and length, and read a JWT's expiry. */
static char *make_placeholder(const char *value)
{
    static const char alphabet[] = LETTERS "0123456789";
    size_t length = strlen(value), prefix = token_prefix(value, length);
    if (text_matches_any(value, (const char *const[]){"eyJ*.eyJ*.*", NULL})) {
        value = LASTING_JWT;
        prefix = strlen(LASTING_JWT);
    }
    length = length < prefix + RANDOM_LETTERS_MIN ? prefix + RANDOM_LETTERS_MIN : length;
    char *placeholder = memcpy(xalloc(length + 1), value, prefix);
    for (size_t i = prefix; i < length; i++)
        placeholder[i] = alphabet[randombytes_uniform(sizeof alphabet - 1)];
    return placeholder;
}

/* As servers write it in a URL and in JSON. They differ in what they leave plain. */
static void add_escaped_forms(struct strv *forms, const char *value)
{
    static const struct {
        const char *plain, *hex; /* beside letters and digits; without `hex`, a backslash escapes */
    } styles[] = {{"-._~", "0123456789ABCDEF"},
                  {"-._~/", "0123456789ABCDEF"},
                  {"-._~", "0123456789abcdef"},
                  {"/"},
                  {""}};
    for (size_t i = 0; i < COUNT(styles); i++) {
        AUTO_BUF struct buf form = {0};
        for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
            bool is_plain =
                strchr(styles[i].plain, *at) || (styles[i].hex ? isalnum(*at) : !strchr("\"\\/", *at));
            if (is_plain || !styles[i].hex)
                buf_format(&form, "%s%c", is_plain ? "" : "\\", *at);
            else
                buf_format(&form, "%%%c%c", styles[i].hex[*at >> 4], styles[i].hex[*at & 15]);
        }
        strv_add_once(forms, buf_text(&form));
    }
}

/* The value, escaped too, and the base64 letters that stand for it alone at each of the three offsets that it
 * can have. */
static void add_forms(struct strv *forms, const char *value)
{
    strv_add(forms, value);
    add_escaped_forms(forms, value);
    for (int offset = 0; offset < 3; offset++) {
        AUTO_FREE char *shifted = xformat("%*s%s", offset, "", value),
                       *encoded = encode(shifted, strlen(shifted));
        size_t start = offset ? (size_t)offset + 1 : 0, end = strlen(shifted) * 4 / 3;
        if (end >= start + ENCODED_FORM_MIN)
            strv_add_owned(forms, xstrndup(encoded + start, end - start));
    }
}

/* What people give a client whose server checks no key. It is no secret, and it is common in other text. */
static bool is_dummy(struct bytes value)
{
    static const char *const words[] = {
        "x",        "xx",        "xxx",      "-",          "na",          "n/a",    "none",   "null",
        "empty",    "dummy",     "fake",     "test",       "unused",      "local",  "ollama", "vllm",
        "lmstudio", "lm-studio", "anything", "not-needed", "placeholder", "sk-xxx", "sk-1234"};
    for (size_t i = 0; i < COUNT(words); i++)
        if (strlen(words[i]) == value.length && strncasecmp(words[i], value.data, value.length) == 0)
            return true;
    return false;
}

static const char *trim(struct bytes *text)
{
    if (text->length >= 3 && memcmp(text->data, "\xef\xbb\xbf", 3) == 0)
        *text = (struct bytes){text->data + 3, text->length - 3};
    if (text->length && memchr(text->data, 0, text->length))
        return "holds a NUL byte, as UTF-16 does; it must be UTF-8";
    while (text->length && strchr(" \t\r\n", text->data[text->length - 1]))
        text->length--;
    while (text->length && strchr(" \t\r\n", text->data[0]))
        *text = (struct bytes){text->data + 1, text->length - 1};
    for (size_t i = 0; i < text->length; i++)
        if ((unsigned char)text->data[i] < ' ' || text->data[i] == 0x7f)
            return "has more than one line, or a control character";
    if (text->length && text->length < VALUE_LENGTH_MIN && !is_dummy(*text))
        return "is shorter than 8 bytes, so masking it would change other text. For a dummy key, use "
               "\"none\"";
    return !text->length ? "is empty" : text->length > SECRET_LENGTH_MAX ? "is longer than 8 KiB" : NULL;
}

const char *vault_keep(struct vault *vault, size_t secret, struct bytes given)
{
    struct kept_secret *slot = &vault->secrets[secret];
    const char *problem = trim(&given);
    free(TAKE(slot->value));
    if (problem)
        return problem;
    slot->value = xstrndup(given.data, given.length);
    if (!slot->placeholder)
        slot->placeholder = make_placeholder(slot->value);
    if (slot->current_forms && text_equal(slot->forms.items[0], slot->value))
        return NULL;
    struct strv forms = {0};
    if (!is_dummy(given))
        add_forms(&forms, slot->value);
    size_t current = forms.count;
    for (size_t i = 0; i < slot->current_forms; i++)
        strv_add(&forms, slot->forms.items[i]);
    strv_free(&slot->forms);
    slot->forms = forms;
    slot->current_forms = current;
    return NULL;
}

void vault_free(struct vault *vault)
{
    for (struct kept_secret *slot = vault->secrets; slot < vault->secrets + SECRETS_MAX; slot++) {
        free(slot->value);
        free(slot->placeholder);
        strv_free(&slot->forms);
    }
    broker_config_free(&vault->config);
}

static bool swap_basic(const struct kept_secret *secret, char *plain, struct buf *swapped)
{
    const char *user = strsep(&plain, ":"), *password = plain;
    bool in_user = text_equal(user, secret->placeholder),
         in_password = text_equal(password, secret->placeholder);
    /* In both halves, it stands for a secret that is a whole login. */
    if (in_user && in_password && secret->value && strchr(secret->value, ':'))
        password = NULL;
    if (swapped && (in_user || in_password)) {
        AUTO_FREE char *real = xformat("%s%s%s", in_user ? secret->value : user, password ? ":" : "",
                                       !password     ? ""
                                       : in_password ? secret->value
                                                     : password);
        AUTO_FREE char *encoded = encode(real, strlen(real));
        buf_format(swapped, BASIC "%s", encoded);
    }
    return in_user || in_password;
}

bool vault_swap(const struct kept_secret *secret, const char *value, struct buf *swapped)
{
    size_t scheme = strspn(value, LETTERS "-");
    scheme = value[scheme] == ' ' ? scheme + strspn(value + scheme, " ") : 0;
    if (!text_equal(value + scheme, secret->placeholder)) {
        AUTO_FREE char *plain = decode_basic(value);
        return plain && swap_basic(secret, plain, swapped);
    }
    if (swapped)
        buf_format(swapped, "%.*s%s", (int)scheme, value, secret->value);
    return true;
}

int vault_find_placeholder(const struct vault *vault, const char *text)
{
    AUTO_FREE char *plain = decode_basic(text);
    for (size_t i = 0; i < vault->config.secret_count; i++) {
        const char *placeholder = vault->secrets[i].placeholder;
        if (placeholder && (strstr(text, placeholder) || (plain && strstr(plain, placeholder))))
            return (int)i;
    }
    return -1;
}
