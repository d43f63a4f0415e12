#include "git/config.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

struct reader {
    const char *text;
    size_t length, at;
};

/* The end of the text reads as endless newlines, and CRLF as one. */
static char next(struct reader *reader)
{
    if (reader->at >= reader->length)
        return '\n';
    char byte = reader->text[reader->at++];
    if (byte == '\r' && reader->at < reader->length && reader->text[reader->at] == '\n')
        return reader->text[reader->at++];
    return byte;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static char lower(char byte)
{
    return byte >= 'A' && byte <= 'Z' ? (char)(byte | 0x20) : byte;
}

static bool is_letter(char byte)
{
    return lower(byte) >= 'a' && lower(byte) <= 'z';
}

static bool is_name(char byte)
{
    return is_letter(byte) || isdigit((unsigned char)byte) || byte == '-';
}

static void skip_line(struct reader *reader)
{
    while (next(reader) != '\n')
        continue;
}

static bool read_subsection(struct reader *reader, struct buf *section)
{
    buf_add_char(section, '.');
    for (char byte; (byte = next(reader)) != '"';) {
        if (byte == '\\')
            byte = next(reader);
        if (byte == '\n')
            return false;
        buf_add_char(section, byte);
    }
    return true;
}

static bool read_header(struct reader *reader, struct buf *section)
{
    char byte;
    buf_truncate(section, 0);
    while (is_name(byte = next(reader)) || byte == '.')
        buf_add_char(section, lower(byte));
    if (is_blank(byte)) {
        while (is_blank(byte))
            byte = next(reader);
        if (byte != '"' || !read_subsection(reader, section))
            return false;
        byte = next(reader);
    }
    if (byte != ']' || !section->length || section->length > GIT_CONFIG_NAME_LIMIT)
        return false;
    buf_add_char(section, '.');
    return true;
}

static bool read_escape(struct reader *reader, struct buf *value)
{
    static const char written[] = "ntb\\\"", meant[] = "\n\t\b\\\"";
    char byte = next(reader);
    const char *known = strchr(written, byte);
    if (known)
        buf_add_char(value, meant[known - written]);
    return known || byte == '\n';
}

static bool read_value(struct reader *reader, struct buf *value)
{
    bool quoted = false;
    size_t kept = 0; /* the length without trailing blanks */
    for (char byte; (byte = next(reader)) != '\n';) {
        if (!quoted && (byte == '#' || byte == ';')) {
            skip_line(reader);
            break;
        }
        if (!quoted && is_blank(byte)) {
            if (value->length)
                buf_add_char(value, byte);
            continue;
        }
        if (byte == '"')
            quoted = !quoted;
        else if (byte != '\\')
            buf_add_char(value, byte);
        else if (!read_escape(reader, value))
            return false;
        kept = value->length;
    }
    buf_truncate(value, kept);
    return !quoted;
}

static bool read_setting(struct reader *reader, char byte, const char *section, struct git_setting *setting)
{
    AUTO_BUF struct buf name = {0}, value = {0};
    buf_add_text(&name, section);
    for (; is_name(byte); byte = next(reader))
        buf_add_char(&name, lower(byte));
    while (byte == ' ' || byte == '\t')
        byte = next(reader);
    if (byte != '\n' && (byte != '=' || !read_value(reader, &value)))
        return false;
    setting->name = buf_take(&name);
    setting->value = byte == '=' ? buf_take(&value) : NULL;
    return true;
}

static void add(struct git_config *config, struct git_setting setting)
{
    if ((config->count & (config->count - 1)) == 0)
        config->settings = xresize(config->settings, config->count ? 2 * config->count : 1, sizeof setting);
    config->settings[config->count++] = setting;
}

bool git_config_parse(const char *text, size_t length, struct git_config *config)
{
    struct reader reader = {text, length ? strnlen(text, length) : 0, 0};
    AUTO_BUF struct buf section = {0};
    if (reader.length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        reader.at = 3;
    for (size_t start = reader.at; reader.at < reader.length;) {
        struct git_setting setting = {.start = start};
        char byte = next(&reader);
        if (is_blank(byte))
            continue;
        if (byte == '#' || byte == ';')
            skip_line(&reader);
        else if (byte == '[' && read_header(&reader, &section))
            setting.name = xstrdup(buf_text(&section));
        else if (byte != '\n' &&
                 !(is_letter(byte) && read_setting(&reader, byte, buf_text(&section), &setting)))
            return false;
        start = setting.end = reader.at;
        if (setting.name)
            add(config, setting);
        if (config->count > GIT_CONFIG_COUNT_LIMIT)
            return false;
    }
    return reader.length == length;
}

void git_config_free(struct git_config *config)
{
    for (size_t i = 0; i < config->count; i++) {
        free(config->settings[i].name);
        free(config->settings[i].value);
    }
    free(config->settings);
    *config = (struct git_config){0};
}

/* The length of a name up to and with its last dot. */
static size_t section_length(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? (size_t)(dot - name) + 1 : 0;
}

/* A name as a user may type it, in the form that a setting has. */
static char *canonical_name(const char *name)
{
    char *canonical = xstrdup(name);
    size_t section = strcspn(name, "."), key = section_length(name);
    for (size_t i = 0; name[i]; i++)
        if (i < section || i >= key)
            canonical[i] = lower(name[i]);
    return canonical;
}

bool git_setting_is_header(const struct git_setting *setting)
{
    return !setting->name[section_length(setting->name)];
}

const char *git_config_get(const struct git_config *config, const char *name)
{
    for (size_t i = config->count; i-- > 0;)
        if (strcmp(config->settings[i].name, name) == 0)
            return config->settings[i].value;
    return NULL;
}

static void write_text(struct buf *into, const char *text, size_t length, bool quoted)
{
    buf_add_text(into, quoted ? "\"" : "");
    for (size_t i = 0; i < length; i++) {
        if (strchr("\"\\\n", text[i]))
            buf_add_char(into, '\\');
        buf_add_char(into, text[i] == '\n' ? 'n' : text[i]);
    }
    buf_add_text(into, quoted ? "\"" : "");
}

void git_config_write(struct buf *into, const struct git_setting *setting, const struct git_setting *previous)
{
    const char *name = setting->name, *value = setting->value;
    size_t length = section_length(name), first = strcspn(name, ".");
    if (length && (!previous || section_length(previous->name) != length ||
                   memcmp(previous->name, name, length) != 0)) {
        buf_format(into, "[%.*s", (int)first, name);
        if (first + 1 < length) {
            buf_add_char(into, ' ');
            write_text(into, name + first + 1, length - first - 2, true);
        }
        buf_add_text(into, "]\n");
    }
    buf_format(into, "\t%s%s", name + length, value ? " = " : "");
    if (value)
        write_text(into, value, strlen(value), strpbrk(value, " \t\r#;") != NULL);
    buf_add_char(into, '\n');
}

/* One word in git's own quoting, to be freed, or NULL. */
static char *take_quoted(const char **text)
{
    AUTO_BUF struct buf word = {0};
    for (const char *at = *text, *end; *at == '\'' && (end = strchr(at + 1, '\'')); at = end + 3) {
        buf_add(&word, at + 1, (size_t)(end - at - 1));
        if (!text_after(end, "'\\''") && !text_after(end, "'\\!'")) {
            *text = end + 1;
            return xstrdup(buf_text(&word));
        }
        buf_add_char(&word, end[2]);
    }
    return NULL;
}

void git_config_parse_parameters(const char *text, struct git_config *config)
{
    while (config->count <= GIT_CONFIG_COUNT_LIMIT) {
        text += strspn(text, " \t\n");
        AUTO_FREE char *name = take_quoted(&text);
        if (!name)
            return;
        /* The older form has both in one word. */
        char *sign = *text == '=' ? NULL : strchr(name, '='), *value = sign ? xstrdup(sign + 1) : NULL;
        if (sign)
            *sign = '\0';
        if (*text == '=') {
            text++;
            value = take_quoted(&text);
        }
        add(config, (struct git_setting){canonical_name(name), value});
    }
}

void git_config_read_variables(struct git_config *config)
{
    long count = strtol(getenv("GIT_CONFIG_COUNT") ?: "0", NULL, 10);
    for (long i = 0; i < count; i++) {
        AUTO_FREE char *key = xformat("GIT_CONFIG_KEY_%ld", i), *value = xformat("GIT_CONFIG_VALUE_%ld", i);
        const char *name = getenv(key);
        if (!name)
            break;
        add(config, (struct git_setting){canonical_name(name), xstrdup(getenv(value) ?: "")});
    }
    git_config_parse_parameters(getenv("GIT_CONFIG_PARAMETERS") ?: "", config);
}
