#include "tools/files/recode.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/process.h"
#include "base/text.h"
#include "tools/helper.h"

#define SECONDS 60
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

const char *recode_encoding(const struct tool_call *call)
{
    const char *name = argument_string(call, "encoding");
    return name && strcasecmp(name, "utf-8") != 0 && strcasecmp(name, "utf8") != 0 ? name : NULL;
}

int recode_check(const struct tool_call *call, struct error *error)
{
    const char *name = argument_string(call, "encoding");
    if (name && (!strspn(name, LETTERS) || name[strspn(name, LETTERS "-_.:")]))
        return error_set(error, EINVAL, "encoding", "give its name alone, as `iconv -l` lists it");
    return 0;
}

/* Under its own name, iconv reads Shift JIS's backslash as a yen sign. The others are Python's spellings. */
static const char *spell(const char *name)
{
    static const char *const names[][2] = {
        {"shift_jis", "CP932"},    {"shift-jis", "CP932"},    {"sjis", "CP932"},    {"latin-1", "LATIN1"},
        {"utf-16-le", "UTF-16LE"}, {"utf-16-be", "UTF-16BE"}, {"euc_jp", "EUC-JP"}, {"euc_kr", "EUC-KR"}};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcasecmp(name, names[i][0]) == 0)
            return names[i][1];
    return name;
}

static bool convert(struct tool_call *call, bool decodes, const struct buf *from, struct buf *into)
{
    const char *name = recode_encoding(call);
    AUTO_FREE char *program = program_find("iconv", &call->workspace->writable);
    AUTO_STRV struct strv remarks = {0};
    if (!program) {
        result_refuse(call->result, STATUS_FAILED, "an encoding needs iconv, which the operator can install");
        return false;
    }
    char *argv[] = {program, decodes ? "-f" : "-t", (char *)spell(name), decodes ? "-t" : "-f", "UTF-8",
                    NULL};
    struct timed_call timed = timed_call_start(call, SECONDS);
    if (helper_convert(&timed, (struct helper_step){"iconv", argv}, from, into, &remarks))
        return true;
    const char *remark = remarks.count ? strstr(remarks.items[0], ": ") : NULL;
    if (!remark || call->result->status != STATUS_FAILED)
        return false;
    /* Only a name that it does not know fails for no input too. */
    AUTO_BUF struct buf none = {0};
    AUTO_STRV struct strv again = {0};
    if (!helper_convert(&timed, (struct helper_step){"iconv", argv}, &(struct buf){""}, &none, &again))
        result_refuse(
            call->result, STATUS_INVALID,
            "iconv knows no encoding %s: `iconv -l` lists them. A file with a byte-order mark needs no name",
            name);
    else
        result_refuse(call->result, STATUS_INVALID, "%s %s, and nothing was changed%s",
                      decodes ? "the file cannot be read as" : "the new text cannot be written as", name,
                      remark);
    return false;
}

bool recode_decode(struct tool_call *call, const struct buf *bytes, struct buf *text)
{
    return convert(call, true, bytes, text);
}

/* iconv succeeds although it drops some characters and swaps others, such as a yen sign for a backslash. */
bool recode_encode(struct tool_call *call, const struct buf *text, struct buf *bytes)
{
    AUTO_BUF struct buf again = {0};
    if (!convert(call, false, text, bytes) || !convert(call, true, bytes, &again))
        return false;
    size_t same = 0;
    while (same < text->length && same < again.length && text->data[same] == again.data[same])
        same++;
    if (same == text->length && same == again.length)
        return true;
    uint32_t code = 0;
    same = utf8_boundary(buf_text(text), same);
    if (same < text->length)
        utf8_decode(text->data + same, text->length - same, &code);
    result_refuse(call->result, STATUS_INVALID,
                  "the new text cannot be written as %s, and nothing was changed: U+%04X would not be kept",
                  recode_encoding(call), code);
    return false;
}
