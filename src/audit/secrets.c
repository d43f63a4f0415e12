#include "audit/secrets.h"

#include <ctype.h>
#include <string.h>

#include "base/macros.h"

#define WORD(text)             \
    {                          \
        text, sizeof(text) - 1 \
    }
#define NAME_LENGTH_MAX 128

/* A name's last part decides, so that `max_tokens` and `--password-file` stay readable. */
static const struct word endings[] = {
    WORD("token"),      WORD("secret"),        WORD("password"),  WORD("passwd"),    WORD("passphrase"),
    WORD("apikey"),     WORD("accesskey"),     WORD("secretkey"), WORD("authkey"),   WORD("privatekey"),
    WORD("credential"), WORD("credentials"),   WORD("cookie"),    WORD("signature"), WORD("bearer"),
    WORD("storepass"),  WORD("authorization"), WORD("sshpass"),   WORD("keypass"),   WORD("requirepass"),
};
/* These mean a secret as the last part of a longer name ("api_key"). As a whole name they only may. */
static const struct word short_parts[] = {WORD("key"), WORD("pass"), WORD("pwd"), WORD("pw"),  WORD("auth"),
                                          WORD("pat"), WORD("sig"),  WORD("jwt"), WORD("dsn"), WORD("otp")};
/* Secret anywhere in a name, unless its last part says that the value is only about the secret. */
static const struct word strong_parts[] = {WORD("secret"), WORD("password"), WORD("token"), WORD("apikey")};
static const struct word about_parts[] = {WORD("file"), WORD("path"), WORD("dir"),    WORD("stdin"),
                                          WORD("name"), WORD("url"),  WORD("count"),  WORD("limit"),
                                          WORD("type"), WORD("id"),   WORD("length"), WORD("fd")};

static const struct {
    struct word program;
    char letter;
    enum flag_value value;
} flags[] = {
    {WORD("mysql"), 'p', FLAG_ATTACHED},      {WORD("mysqldump"), 'p', FLAG_ATTACHED},
    {WORD("mysqladmin"), 'p', FLAG_ATTACHED}, {WORD("mariadb"), 'p', FLAG_ATTACHED},
    {WORD("7z"), 'p', FLAG_ATTACHED},         {WORD("sshpass"), 'p', FLAG_SECRET},
    {WORD("login"), 'p', FLAG_SECRET},        {WORD("mongosh"), 'p', FLAG_SECRET},
    {WORD("twine"), 'p', FLAG_SECRET},        {WORD("redis-cli"), 'a', FLAG_SECRET},
    {WORD("zip"), 'P', FLAG_SECRET},          {WORD("unzip"), 'P', FLAG_SECRET},
    {WORD("sqlcmd"), 'P', FLAG_SECRET},       {WORD("curl"), 'b', FLAG_SECRET},
    {WORD("openssl"), 'k', FLAG_SECRET},      {WORD("ssh-keygen"), 'N', FLAG_SECRET},
    {WORD("ldapsearch"), 'w', FLAG_SECRET},
};

bool word_is(struct word word, const char *text)
{
    return word.length == strlen(text) && strncasecmp(word.text, text, word.length) == 0;
}

static bool ends_with(struct word word, struct word ending)
{
    return word.length >= ending.length &&
           (word.text[word.length - 1] | 0x20) == ending.text[ending.length - 1] &&
           strncasecmp(word.text + word.length - ending.length, ending.text, ending.length) == 0;
}

static bool is_among(struct word word, const struct word *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (word.length == list[i].length && ends_with(word, list[i]))
            return true;
    return false;
}

/* Takes the last part off a snake_case, kebab-case or camelCase name. */
static struct word take_last_part(struct word *name)
{
    const unsigned char *text = (const unsigned char *)name->text;
    size_t end = name->length;
    while (end && !isalpha(text[end - 1]))
        end--;
    size_t start = end;
    while (start && isalpha(text[start - 1]) &&
           !(start < end && isupper(text[start]) && islower(text[start - 1])))
        start--;
    name->length = start;
    return (struct word){name->text + start, end - start};
}

enum secrecy secret_name(struct word name)
{
    if (name.length > NAME_LENGTH_MAX)
        name = (struct word){name.text + name.length - NAME_LENGTH_MAX, NAME_LENGTH_MAX};
    struct word last = take_last_part(&name), before = take_last_part(&name);
    for (size_t i = 0; i < COUNT(endings); i++)
        if (ends_with(last, endings[i]))
            return SECRECY_CERTAIN;
    if (is_among(last, short_parts, COUNT(short_parts)))
        return before.length || (isupper((unsigned char)last.text[0]) && !word_is(last, "pwd"))
                   ? SECRECY_CERTAIN
                   : SECRECY_PERHAPS;
    if (is_among(last, about_parts, COUNT(about_parts)))
        return SECRECY_NONE;
    for (; before.length; before = take_last_part(&name))
        if (is_among(before, strong_parts, COUNT(strong_parts)))
            return SECRECY_CERTAIN;
    return SECRECY_NONE;
}

unsigned secret_program(struct word word)
{
    for (unsigned i = 0; i < COUNT(flags); i++)
        if (word.length == flags[i].program.length && ends_with(word, flags[i].program))
            return i + 1;
    return 0;
}

enum flag_value secret_flag(unsigned program, char letter)
{
    return program && flags[program - 1].letter == letter ? flags[program - 1].value : FLAG_PLAIN;
}
