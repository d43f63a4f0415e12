#include "view/certificates.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "model/certificates.h"
#include "view/operator_file.h"
#include "workspace/environment.h"

#define BUNDLE_MAX (2 * MIB)
#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"
#define BODY "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/= \t\r\n"

/* cargo reads the first; with CARGO_HTTP_CAINFO it cannot log in to git hosts. */
/* clang-format off */
const char *const certificate_variables[] = {
    "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT",
    "DENO_CERT", "AWS_CA_BUNDLE", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "NIX_SSL_CERT_FILE",
    "BUNDLE_SSL_CA_CERT", "CONDA_SSL_VERIFY", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", NULL};
/* clang-format on */

/* Such a file may hold a private key too. */
static void keep_certificates(const char *text, struct buf *public)
{
    for (const char *body; (text = strstr(text, BEGIN)); text = body) {
        body = text + strlen(BEGIN);
        const char *end = text_after(body + strspn(body, BODY), END);
        if (end)
            buf_format(public, "%.*s\n", (int)(end - text), text);
    }
}

/* The path inside, to be freed, or NULL. */
static char *show(const struct workspace *workspace, const struct view *system, const char *variable,
                  const char *path, struct view *view)
{
    AUTO_BUF struct buf text = {0}, public = {0};
    AUTO_FREE char *real = path[0] == '/' ? realpath(path, NULL) : NULL;
    const struct view_entry *entry = real ? view_find(system, real) : NULL;
    if (real && (path_within(real, &workspace->roots) || (entry && view_kind_shows_host(entry->kind))))
        return TAKE(real);
    if (real && operator_file_read(workspace, path, BUNDLE_MAX, &text, NULL))
        keep_certificates(buf_text(&text), &public);
    char *inside = public.length ? xformat(OPERATOR_CERTIFICATES("%s"), variable) : NULL;
    if (inside)
        view_add(view, VIEW_FILE, inside, public.data);
    return inside;
}

void certificates_add(const struct workspace *workspace, const struct view *system, struct view *view,
                      struct strv *environment)
{
    AUTO_FREE char *inside = NULL;
    const char *last = NULL;
    for (const char *const *name = certificate_variables; *name; name++) {
        const char *path = getenv(*name);
        if (path && !text_equal(path, last)) {
            free(inside);
            inside = show(workspace, system, *name, last = path, view);
        }
        AUTO_FREE char *assignment = path && inside ? xformat("%s=%s", *name, inside) : NULL;
        if (assignment)
            environment_set(environment, assignment);
    }
}
