#include "credentials/trust.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "net/broker/protocol.h"
#include "view/certificates.h"
#include "workspace/environment.h"

#define STEP "read certificates"
#define SYSTEM_FOLDER "/etc/ssl/certs"

static const char *const system_bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                             "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                             "/etc/ssl/cert.pem"};
static const char *const java_stores[] = {"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"};

/* So many of the certificate variables, from the first, are also read on the host. */
#define OPERATOR_VARIABLES 5

static int add_named(const struct workspace *workspace, const char *variable, const char *path,
                     struct buf *pem, struct error *error)
{
    AUTO_FREE char *current = getcwd(NULL, 0), *whole = path_join(current ? current : "/", path);
    AUTO_FREE char *reachable = workspace_reaches(&workspace->roots, whole), *shown = text_visible(path);
    if (reachable) {
        (void)error_set(error, EPERM, STEP,
                        "%s names %s, which a command could change, and so have a secret sent to "
                        "a false server",
                        variable, shown);
        return error_remedy(error, "Keep it outside the workspace and every --add-dir, or unset %s",
                            variable);
    }
    int r = pem->length > BROKER_FILE_MAX / 2 ? -EFBIG : file_read(AT_FDCWD, path, BROKER_FILE_MAX / 4, pem);
    buf_add_char(pem, '\n');
    return r < 0 ? error_from(error, r, STEP, "%s names %s", variable, shown) : 0;
}

static int add_folder(const struct workspace *workspace, const char *path, struct buf *pem,
                      struct error *error)
{
    AUTO_FREE char *inside = path_join(path, ".");
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, inside);
    int r = 0;
    for (struct dirent *entry; folder && (r == 0 || r == -ENOENT) && (entry = folder_next(folder));) {
        AUTO_FREE char *file = path_join(path, entry->d_name);
        if (fnmatch(HASHED_NAME, entry->d_name, 0) == 0)
            r = add_named(workspace, "SSL_CERT_DIR", file, pem, error);
    }
    return r == -ENOENT ? 0 : r;
}

int trust_gather(const struct workspace *workspace, struct buf *pem, struct error *error)
{
    AUTO_STRV struct strv folders = {0};
    int r = 0;
    for (size_t i = 0; i < COUNT(system_bundles) && !pem->length; i++)
        if (file_read(AT_FDCWD, system_bundles[i], BROKER_FILE_MAX / 4, pem) == 0)
            buf_add_char(pem, '\n');
    if (!pem->length)
        strv_add(&folders, SYSTEM_FOLDER);
    for (size_t i = 0; i < OPERATOR_VARIABLES && r == 0; i++) {
        const char *path = getenv(certificate_variables[i]);
        r = path && path[0] ? add_named(workspace, certificate_variables[i], path, pem, error) : 0;
    }
    strv_split(&folders, getenv("SSL_CERT_DIR") ?: "", ':');
    STRV_FOREACH (folder, &folders)
        r = r < 0 ? r : add_folder(workspace, folder, pem, error);
    return r;
}

static void cover(struct view *view, const char *path, const char *source)
{
    AUTO_FREE char *real = realpath(path, NULL);
    const struct view_entry *entry = real ? view_find(view, real) : NULL;
    if (entry && view_kind_shows_host(entry->kind) && !text_equal(entry->path, real))
        view_add(view, VIEW_READ, real, source);
}

/* Java reads its variable only with a line on standard error. A JDK that is not the system's has a store of
 * its own. */
void trust_add_view(const struct session_folder *folder, struct view *view)
{
    AUTO_FREE char *bundle = path_join(folder->path, TRUST_BUNDLE),
                   *store = path_join(folder->path, TRUST_JAVA_STORE);
    AUTO_FREE char *java = program_find("java", &(struct strv){0});
    AUTO_FREE char *found = java ? path_clean(java, "../..") : NULL;
    const char *homes[] = {getenv("JAVA_HOME"), found};
    for (size_t i = 0; i < COUNT(system_bundles); i++)
        cover(view, system_bundles[i], bundle);
    for (size_t i = 0; i < COUNT(java_stores); i++)
        cover(view, java_stores[i], store);
    for (size_t i = 0; i < 2 * COUNT(homes); i++) {
        AUTO_FREE char *path =
            homes[i / 2] ? xformat("%s/%slib/security/cacerts", homes[i / 2], i % 2 ? "jre/" : "") : NULL;
        if (path)
            cover(view, path, store);
    }
}

void trust_add_variables(struct strv *environment)
{
    for (size_t i = 0; certificate_variables[i]; i++) {
        AUTO_FREE char *assignment = xformat("%s=" SESSION_FOLDER "/" TRUST_BUNDLE, certificate_variables[i]);
        environment_set(environment, assignment);
    }
    environment_set(environment, CARGO_CERTIFICATES);
}
