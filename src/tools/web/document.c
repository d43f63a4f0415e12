#include "tools/web/document.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/process.h"
#include "base/size.h"
#include "base/text.h"
#include "helpers/web/protocol.h"

#define SNIFF_LENGTH 1024

enum kind {
    KIND_OTHER,
    KIND_TEXT,
    KIND_HTML,
    KIND_PDF,
};

/* "text/html" from "Text/HTML; charset=x", to be freed. */
static char *media_type(const struct web_response *response)
{
    const char *header = web_string(response->headers, "content-type");
    AUTO_FREE char *type = xstrndup(header, strcspn(header, "; ,\t"));
    text_make_lower(type);
    return text_visible(type);
}

static enum kind sniff(const struct buf *body)
{
    const char *start = buf_text(body);
    if (text_after(start, "\xff\xfe") || text_after(start, "\xfe\xff"))
        return KIND_TEXT;
    for (size_t i = 0; i < body->length && i < SNIFF_LENGTH; i++)
        if ((unsigned char)start[i] < ' ' && !isspace((unsigned char)start[i]) && start[i] != '\x1b')
            return KIND_OTHER;
    start += strspn(start, "\xef\xbb\xbf \t\r\n");
    return strncasecmp(start, "<!doctype html", 14) == 0 || strncasecmp(start, "<html", 5) == 0 ? KIND_HTML
                                                                                                : KIND_TEXT;
}

static enum kind kind_of(const char *type, const struct buf *body)
{
    static const char *const pages[] = {"text/html", "application/xhtml+xml", NULL};
    static const char *const texts[] = {"text/*", "*[/+]json", "*[/+]xml", NULL};
    /* Servers give source code and other plain files many such types, and none at all. */
    static const char *const doubtful[] = {"", "application/*", "binary/*", "message/*", NULL};
    if (text_after(buf_text(body), "%PDF-"))
        return KIND_PDF;
    /* A page that asks for a login often comes in a PDF's place, and under its type. */
    if (text_equal(type, "application/pdf"))
        return sniff(body) == KIND_HTML ? KIND_HTML : KIND_PDF;
    if (text_after(buf_text(body), "\x1f\x8b"))
        return KIND_OTHER;
    if (text_matches_any(type, pages))
        return KIND_HTML;
    if (text_matches_any(type, texts))
        return KIND_TEXT;
    return text_matches_any(type, doubtful) ? sniff(body) : KIND_OTHER;
}

static bool read_text(const struct timed_call *web, const struct web_response *response, bool html,
                      struct document *document)
{
    AUTO_FREE char *helper = NULL;
    AUTO_BUF struct buf output = {0};
    struct error error;
    if (program_find_helper("stile-convert", &helper, &error) < 0) {
        result_fail(web->call->result, STATUS_FAILED, &error);
        return false;
    }
    /* Any user can read a command line, so the address goes in the environment. */
    AUTO_STRV struct strv environment = {0};
    strv_format(&environment, "CONTENT_TYPE=%s", web_string(response->headers, "content-type"));
    strv_format(&environment, "DOCUMENT_URL=%s", response->url);
    struct helper_step step = {"converting the document", (char *[]){helper, html ? "html" : "text", NULL},
                               .environment = &environment};
    if (!helper_convert(web, step, &response->body, &output, &document->notes))
        return false;
    utf8_add_repaired(&document->text, output.data, output.length);
    if (html && !output.length)
        strv_add(&document->notes, "The page has no text. It may need JavaScript, which is not run.");
    return true;
}

/* pdftotext ends each page with a form feed. */
static void number_pages(const struct buf *output, struct document *document)
{
    json_int_t pages = 0;
    bool has_text = false;
    for (size_t at = 0, length; at < output->length; at += length + 1) {
        const char *page = output->data + at, *end = memchr(page, '\f', output->length - at);
        length = end ? (size_t)(end - page) : output->length - at;
        if (pages)
            buf_add_char(&document->text, PAGE_BREAK);
        buf_format(&document->text, "[Page %lld]\n", ++pages);
        utf8_add_repaired(&document->text, page, length);
        has_text |= strspn(page, " \n") < length;
    }
    json_object_set_new(document->facts, "total_pages", json_integer(pages));
    if (!has_text)
        strv_add(&document->notes, "The PDF has no text. It may be a scan, and stile does not read images.");
}

bool document_read_pdf(const struct timed_call *web, const struct buf *bytes, struct document *document)
{
    AUTO_FREE char *program = program_find("pdftotext", &web->call->workspace->writable);
    AUTO_BUF struct buf output = {0};
    AUTO_STRV struct strv remarks = {0};
    if (!program) {
        result_refuse(
            web->call->result, STATUS_FAILED,
            "reading a PDF needs pdftotext, which the operator can install (package poppler-utils)");
        return false;
    }
    char *argv[] = {program, "-layout", "-enc", "UTF-8", "-", "-", NULL};
    if (!helper_convert(web, (struct helper_step){"reading the PDF", argv}, bytes, &output, &remarks))
        return false;
    number_pages(&output, document);
    STRV_FOREACH (remark, &remarks)
        if (text_after(remark, "Syntax Error")) {
            strv_format(&document->notes, "The PDF is damaged, so text may be missing: %s", remark);
            break;
        }
    return true;
}

json_t *document_facts(const struct web_response *response)
{
    AUTO_FREE char *type = media_type(response);
    return json_pack("{so si so}", "url", json_text(response->url), "http_status", response->status,
                     "content_type", json_text(type[0] ? type : NULL));
}

bool document_make(const struct timed_call *web, const struct web_response *response,
                   struct document *document)
{
    document->facts = document_facts(response);
    const char *type = web_string(document->facts, "content_type");
    enum kind kind = kind_of(type, &response->body);
    if (!response->body.length)
        strv_add(&document->notes, "The response is empty.");
    else if (kind == KIND_OTHER)
        buf_format(&document->text, "This is not text: %s, %zu bytes. save_as writes it to a file.\n",
                   type[0] ? type : "no stated type", response->body.length);
    else if (kind == KIND_PDF)
        return document_read_pdf(web, &response->body, document);
    else
        return read_text(web, response, kind == KIND_HTML, document);
    return true;
}

void document_free(struct document *document)
{
    buf_free(&document->text);
    json_decrefp(&document->facts);
    strv_free(&document->notes);
}
