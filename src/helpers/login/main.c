#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/document.h"
#include "agent/profile.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "helpers/login/protocol.h"

#define ANSWER_MAX MIB
#define REQUEST_SECONDS 30L

struct login {
    const json_t *source, *refresh;
    const char *client_folder;
    char *path; /* without symlinks */
    json_t *document;
};

static const char *field(const struct login *login, const json_t *owner, const char *key)
{
    const char *name = member_text(owner, key);
    return name ? json_string_value(document_get(login->document, name)) : NULL;
}

static bool read_login(struct login *login)
{
    AUTO_BUF struct buf text = {0};
    json_decref(login->document);
    login->document =
        file_read(AT_FDCWD, login->path, DOCUMENT_SIZE_MAX, &text) < 0
            ? NULL
            : document_read(member_text(login->source, "file"), buf_text(&text), text.length, NULL);
    return field(login, login->source, "field");
}

/* Seconds until it expires: by the file, or else by the token, if that is a JWT. */
static double time_left(const struct login *login)
{
    const char *name = member_text(login->refresh, "expiry"),
               *dot = strchr(field(login, login->source, "field"), '.');
    double expiry = name ? json_number_value(document_get(login->document, name)) / 1000 : 0;
    size_t size = dot ? strcspn(dot + 1, ".=") : 0, length;
    AUTO_FREE char *claims = xalloc(size + 1);
    if (!name && dot &&
        sodium_base642bin((unsigned char *)claims, size, dot + 1, size, NULL, &length, NULL,
                          sodium_base64_VARIANT_URLSAFE_NO_PADDING) == 0) {
        AUTO_JSON json_t *object = json_loads(claims, 0, NULL);
        expiry = json_number_value(json_object_get(object, "exp"));
    }
    return expiry > 0 ? expiry - (double)time(NULL) : LOGIN_MARGIN_SECONDS;
}

/* The text between the marker and the next quote, in one of the client's scripts. */
static json_t *find_in_client(const struct login *login, const char *marker)
{
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, login->client_folder);
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        AUTO_BUF struct buf text = {0};
        const char *at = text_ends_with(entry->d_name, ".js") &&
                                 file_read(dirfd(folder), entry->d_name, DOCUMENT_SIZE_MAX, &text) == 0
                             ? strstr(buf_text(&text), marker)
                             : NULL;
        if (at)
            return json_bytes(at + strlen(marker), strcspn(at + strlen(marker), "\""));
    }
    return NULL;
}

static void make_request(const struct login *login, struct buf *body)
{
    AUTO_JSON json_t *request = json_pack("{ss ss?}", "grant_type", "refresh_token", "refresh_token",
                                          field(login, login->refresh, "token"));
    AUTO_STRV struct strv scopes = {0};
    const char *name, *listed = member_text(login->refresh, "scopes");
    json_t *value;
    size_t index;
    json_object_update(request, json_object_get(login->refresh, "send"));
    json_object_foreach (json_object_get(login->refresh, "send_from_client"), name, value)
        json_object_set_new(request, name, find_in_client(login, json_string_value(value)));
    json_array_foreach (listed ? document_get(login->document, listed) : NULL, index, value)
        strv_add(&scopes, json_string_value(value) ?: "");
    AUTO_FREE char *scope = strv_join(&scopes, " ");
    if (scopes.count)
        json_object_set_new(request, "scope", json_text(scope));
    if (!json_is_true(json_object_get(login->refresh, "is_form"))) {
        json_add_compact(body, request);
        return;
    }
    json_object_foreach (request, name, value) {
        char *escaped = curl_easy_escape(NULL, json_string_value(value) ?: "", 0);
        buf_format(body, "%s%s=%s", body->length ? "&" : "", name, escaped ? escaped : "");
        curl_free(escaped);
    }
}

static size_t collect(const char *bytes, size_t size, size_t count, void *context)
{
    struct buf *answer = context;
    buf_add(answer, bytes, size * count);
    return answer->length > ANSWER_MAX ? 0 : size * count;
}

static json_t *exchange(const struct login *login)
{
    AUTO_BUF struct buf body = {0}, answer = {0};
    bool is_form = json_is_true(json_object_get(login->refresh, "is_form"));
    struct curl_slist *headers = is_form ? NULL : curl_slist_append(NULL, "Content-Type: application/json");
    const char *own_roots = getenv("SSL_CERT_FILE") ?: getenv("NODE_EXTRA_CA_CERTS");
    CURL *curl = curl_easy_init();
    make_request(login, &body);
    bool done = curl && !curl_easy_setopt(curl, CURLOPT_URL, member_text(login->refresh, "url")) &&
                !curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "https") &&
                !curl_easy_setopt(curl, CURLOPT_USERAGENT, "stile/" STILE_VERSION) &&
                !(own_roots && own_roots[0] && curl_easy_setopt(curl, CURLOPT_CAINFO, own_roots)) &&
                !curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers) &&
                !curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data) &&
                !curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L) &&
                !curl_easy_setopt(curl, CURLOPT_TIMEOUT, REQUEST_SECONDS) &&
                !curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect) &&
                !curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer) && !curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    return done ? json_loadb(buf_text(&answer), answer.length, 0, NULL) : NULL;
}

static void update(struct login *login, const json_t *owner, const char *key, json_t *value)
{
    AUTO_JSON json_t *owned = value;
    if ((json_is_integer(value) || json_string_length(value)) && member_text(owner, key))
        document_set(login->document, member_text(owner, key), json_incref(value));
}

static void take_answer(struct login *login, const json_t *answer)
{
    char stamp[32];
    time_t now = time(NULL);
    json_int_t life = (json_int_t)json_number_value(json_object_get(answer, "expires_in"));
    strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &(struct tm){0}));
    update(login, login->source, "field", json_string(member_text(answer, "access_token")));
    update(login, login->refresh, "token", json_string(member_text(answer, "refresh_token")));
    update(login, login->refresh, "identity", json_string(member_text(answer, "id_token")));
    update(login, login->refresh, "expiry",
           life > 0 && life < INT32_MAX ? json_integer((now + life) * 1000) : NULL);
    update(login, login->refresh, "stamp", json_string(stamp));
}

/* A file that is a mount point, as in a container, cannot be replaced. */
static int store(const struct login *login, int folder, const char *draft, int fd)
{
    const char *name = path_name(login->path);
    AUTO_FREE char *text = json_dumps(login->document, JSON_INDENT(2));
    AUTO_CLOSE int own = -1;
    for (int target = fd; text && target >= 0; target = own = openat(folder, name, O_WRONLY | O_CLOEXEC)) {
        if (fd_write_all(target, text, strlen(text)) < 0 || ftruncate(target, (off_t)strlen(text)) < 0 ||
            fsync(target) < 0)
            return -EIO;
        if (target == own)
            return 0;
        if (renameat(folder, draft, folder, name) == 0)
            return fsync(folder) < 0 ? -errno : 0;
    }
    return -EIO;
}

/* The old refresh token may stop working, so the draft is made first: a login that could not be stored is
 * never refreshed. `folder` is locked. */
static bool refresh(struct login *login, int folder)
{
    const char *name = path_name(login->path);
    AUTO_FREE char *draft = xformat("%s.stile-draft", name);
    struct stat old;
    unlinkat(folder, draft, 0);
    AUTO_CLOSE int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool has_room = fd >= 0 && fstatat(folder, name, &old, 0) == 0 &&
                    (faccessat(folder, name, W_OK, 0) == 0 || errno != EROFS) &&
                    fchown(fd, old.st_uid, (gid_t)-1) == 0 &&
                    posix_fallocate(fd, 0, old.st_size + (off_t)(16 * KIB)) == 0;
    AUTO_JSON json_t *answer = has_room && field(login, login->refresh, "token") ? exchange(login) : NULL;
    AUTO_JSON json_t *before = json_incref(login->document);
    int r = member_text(answer, "access_token") ? 0 : -EPROTO;
    /* The agent may have saved other things in that file meanwhile. */
    if (r == 0 && !read_login(login)) {
        json_decref(login->document);
        login->document = json_incref(before);
    }
    /* If the user has logged in again, that login stays. */
    const char *token = member_text(login->refresh, "token");
    if (r == 0 && json_equal(document_get(before, token), document_get(login->document, token))) {
        take_answer(login, answer);
        r = store(login, folder, draft, fd);
    }
    unlinkat(folder, draft, 0);
    return r == 0;
}

/* stile kills this process group when the agent exits. The server may have replaced the refresh token by
 * then, so a process outside the group waits for the answer. It shares the lock. */
static bool refresh_apart(struct login *login, int folder)
{
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        _exit(setsid() < 0 || !refresh(login, folder));
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

static bool fetch(struct login *login)
{
    if (!read_login(login))
        return false;
    if (!login->refresh || time_left(login) >= LOGIN_MARGIN_SECONDS)
        return true;
    /* Another stile may be at it, and a refresh token may work only once. */
    AUTO_FREE char *parent = path_parent(login->path);
    AUTO_CLOSE int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX) < 0 || !read_login(login))
        return false;
    if (time_left(login) >= LOGIN_MARGIN_SECONDS)
        return true;
    bool is_new = refresh_apart(login, folder);
    return read_login(login) && (is_new || time_left(login) > 0);
}

int main(int argc, char **argv)
{
    AUTO_JSON json_t *source = argc == 3 ? json_loads(argv[1], 0, NULL) : NULL;
    if (!member_text(source, "file")) {
        fputs(LOGIN_PROGRAM ": only stile runs this program\n", stderr);
        return 2;
    }
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    AUTO_FREE char *path = realpath(member_text(source, "file"), NULL);
    struct login login = {source, json_object_get(source, "refresh"), argv[2], path};
    bool done = path && fetch(&login) && puts(field(&login, source, "field")) >= 0 && fflush(stdout) == 0;
    json_decref(login.document);
    return !done;
}
