#include "view/certificates.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "model/certificates.h"
#include "view/operator_file.h"
#include "workspace/environment.h"

#define BUNDLE_MAX (2 * MIB)
#define COPIES_MAX 512
#define BEGIN "-----BEGIN "
#define END "-----END "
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
        const char *label = text_after(body, "TRUSTED ") ? "TRUSTED CERTIFICATE-----" : "CERTIFICATE-----";
        const char *content = text_after(body, label);
        const char *last = content ? text_after(content + strspn(content, BODY), END) : NULL;
        const char *end = last ? text_after(last, label) : NULL;
        if (end)
            buf_format(public, "%.*s\n", (int)(end - text), text);
    }
}

static bool is_shown(const struct workspace *workspace, const struct view *system, const char *real)
{
    const struct view_entry *entry = view_find(system, real);
    return path_within(real, &workspace->roots) || (entry && view_kind_shows_host(entry->kind));
}

static bool copy(const struct workspace *workspace, const char *path, const char *inside, struct view *view)
{
    AUTO_BUF struct buf text = {0}, public = {0};
    if (operator_file_read(workspace, path, BUNDLE_MAX, &text, NULL))
        keep_certificates(buf_text(&text), &public);
    if (public.length)
        view_add(view, VIEW_FILE, inside, public.data);
    return public.length;
}

/* Where it leads, to be freed, or NULL. A command may have made a link in a root, and must not learn from the
 * variable what lies behind that. So such a path is left for the sandbox to follow. */
static char *locate(const struct workspace *workspace, const struct view *system, const char *path,
                    bool *is_in_view)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = path[0] == '/' ? resolve_path(path, false, &links) : NULL;
    bool by_link = resolve_link_within(&links, &workspace->roots);
    *is_in_view = by_link || (real && is_shown(workspace, system, real));
    return by_link ? xstrdup(path) : TAKE(real);
}

char *certificates_show(const struct workspace *workspace, const struct view *system, const char *name,
                        const char *path, struct view *view)
{
    AUTO_FREE char *current = path[0] && path[0] != '/' ? realpath(".", NULL) : NULL;
    bool is_in_view;
    AUTO_FREE char *whole = path_join(current ?: "", path),
                   *real = locate(workspace, system, whole, &is_in_view);
    if (!real || is_in_view)
        return TAKE(real);
    AUTO_FREE char *inside = xformat(OPERATOR_CERTIFICATES("%s"), name);
    return copy(workspace, whole, inside, view) ? TAKE(inside) : NULL;
}

static void add_folders(const struct workspace *workspace, const struct view *system, struct view *view,
                        struct strv *environment)
{
    AUTO_STRV struct strv folders = {0}, shown = {0};
    unsigned copies = 0;
    strv_split(&folders, getenv("SSL_CERT_DIR") ?: "", ':');
    STRV_FOREACH (path, &folders) {
        bool is_in_view;
        AUTO_FREE char *real = locate(workspace, system, path, &is_in_view);
        AUTO_DIR DIR *folder = real && !is_in_view ? folder_open(AT_FDCWD, real) : NULL;
        AUTO_FREE char *inside = folder ? xformat("/etc/stile/certificates-%zu", shown.count) : TAKE(real);
        for (const struct dirent *entry; folder && copies < COPIES_MAX && (entry = folder_next(folder));) {
            AUTO_FREE char *from = path_join(path, entry->d_name), *to = path_join(inside, entry->d_name);
            copies += fnmatch(HASHED_NAME, entry->d_name, 0) == 0 && copy(workspace, from, to, view);
        }
        if (inside)
            strv_add(&shown, inside);
    }
    AUTO_FREE char *list = shown.count ? strv_join(&shown, ":") : NULL;
    environment_put(environment, "SSL_CERT_DIR", list);
}

void certificates_add(const struct workspace *workspace, const struct view *system,
                      const struct strv *defaults, struct view *view, struct strv *environment)
{
    AUTO_FREE char *inside = NULL;
    const char *last = NULL;
    for (const char *const *name = certificate_variables; *name; name++) {
        const char *path = getenv(*name) ?: environment_get(defaults, *name);
        if (path && !text_equal(path, last)) {
            free(inside);
            inside = certificates_show(workspace, system, *name, last = path, view);
        }
        environment_put(environment, *name, path ? inside : NULL);
    }
    const char *cargos = getenv(CARGO_CERTIFICATES);
    AUTO_FREE char *shown = cargos ? certificates_show(workspace, system, "cargo", cargos, view) : NULL;
    environment_put(environment, CARGO_CERTIFICATES, shown);
    add_folders(workspace, system, view, environment);
}
