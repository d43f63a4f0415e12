/* An append takes the lock, reads the head, writes the record and then the new head. A writer that dies in
 * between leaves a segment longer than the head says, and the next one catches up. Any other disagreement is
 * left as it is for verification to find: the chain goes on from the head, so a gap never closes. */
#include "audit/audit.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "audit/chain.h"
#include "audit/redact.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "model/limits.h"

#define STEP "write audit trail"
#define SEGMENTS_PER_BUDGET 8
#define FIELD_MAX (64 * KIB)
#define FIELDS_PER_BUDGET 32

struct audit {
    char *path;
    uint64_t budget;
    char session[13];
    pthread_mutex_t mutex; /* guards the rest, since threads share one flock */
    int folder, head_fd, segment_fd;
    uint64_t segment; /* the one that segment_fd has open */
    struct chain_key key;
};

static int failure(const struct audit *audit, int r, struct error *error)
{
    if (r == -EBADMSG || r == -EPROTONOSUPPORT) {
        (void)error_set(error, -r, STEP, "%s %s", audit->path,
                        r == -EBADMSG ? "has lost its key or head file, or one of them was changed"
                                      : "was written by another version of stile");
        return error_remedy(error, "Keep that folder as evidence by renaming it; a new trail then starts");
    }
    if (r == -ETIMEDOUT)
        return error_set(error, -r, STEP, "another process, perhaps a stopped one, holds the lock on %s/head",
                         audit->path);
    (void)error_from(error, r, STEP, "%s", audit->path);
    return error_remedy(error, "Nothing runs unrecorded: make room there, or set XDG_STATE_HOME to a "
                               "writable folder");
}

static bool has_records(int folder)
{
    struct segments segments = {0};
    bool found = segments_list(folder, &segments) < 0;
    struct stat status;
    for (size_t i = 0; i < segments.count && !found; i++)
        found = fstatat(folder, segment_name(segments.starts[i]).text, &status, 0) < 0 || status.st_size > 0;
    free(segments.starts);
    return found;
}

/* Call with the lock held. A trail that has records never gets a new key or head, since a truncated trail
 * would then verify as intact. */
static int load_or_start(struct audit *audit)
{
    struct chain_head head = {.first = 1, .segment = 1};
    int r = chain_read_key(audit->folder, &audit->key);
    if (r == 0)
        r = chain_read_head(audit->head_fd, &audit->key, &head);
    if (r != -ENOENT && r != -EBADMSG)
        return r;
    if (has_records(audit->folder))
        return -EBADMSG;
    if (getrandom(audit->key.bytes, sizeof audit->key.bytes, 0) < 0 || ftruncate(audit->head_fd, 0) < 0)
        return -errno;
    memset(head.mac.digits, '0', CHAIN_MAC_DIGITS);
    r = file_replace(audit->folder, "key", audit->key.bytes, sizeof audit->key.bytes, 0600);
    return r < 0 ? r : chain_write_head(audit->head_fd, &audit->key, &head);
}

static void detach(struct audit *audit)
{
    fd_close(&audit->folder);
    fd_close(&audit->head_fd);
    fd_close(&audit->segment_fd);
}

static int attach(struct audit *audit)
{
    const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
    int r = 0;
    audit->folder = open(audit->path, flags);
    if (audit->folder < 0 && errno == ENOENT && (r = folder_make(AT_FDCWD, audit->path, 0700)) == 0)
        audit->folder = open(audit->path, flags);
    if (audit->folder < 0)
        return r < 0 ? r : -errno;
    audit->head_fd = openat(audit->folder, "head", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    r = audit->head_fd < 0 ? -errno : chain_lock(audit->head_fd, LOCK_EX);
    if (r == 0) {
        r = load_or_start(audit);
        flock(audit->head_fd, LOCK_UN);
    }
    if (r < 0)
        detach(audit);
    return r;
}

int audit_open(const char *state, uint64_t budget, struct audit **audit, struct error *error)
{
    if (budget == 0 || budget == LIMIT_DEFAULT)
        budget = AUDIT_BUDGET_DEFAULT;
    if (budget < AUDIT_BUDGET_MIN)
        return error_set(error, EINVAL, STEP, "its budget must be at least %s",
                         size_format(AUDIT_BUDGET_MIN).text);
    struct audit *made = xalloc(sizeof *made);
    *made = (struct audit){.path = path_join(state, CHAIN_FOLDER),
                           .budget = budget,
                           .folder = -1,
                           .head_fd = -1,
                           .segment_fd = -1,
                           .mutex = PTHREAD_MUTEX_INITIALIZER};
    unsigned char session[sizeof made->session / 2];
    int r = getrandom(session, sizeof session, 0) < 0 ? -errno : attach(made);
    if (r < 0) {
        r = failure(made, r, error);
        audit_close(made);
        return r;
    }
    sodium_bin2hex(made->session, sizeof made->session, session, sizeof session);
    *audit = made;
    return 0;
}

void audit_close(struct audit *audit)
{
    if (!audit)
        return;
    detach(audit);
    sodium_memzero(&audit->key, sizeof audit->key);
    free(audit->path);
    free(audit);
}

/* The time in UTC, without gmtime, which would first load the time zone. Years here start in March, so that
 * a leap day comes last. */
static void add_time(struct buf *into)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long long days = now.tv_sec / 86400 + 719468, second = now.tv_sec % 86400;
    long long year = (400 * days + 591) / 146097;
    if (days < 365 * year + year / 4 - year / 100 + year / 400)
        year--;
    long long day = days - (365 * year + year / 4 - year / 100 + year / 400), month = (5 * day + 2) / 153;
    char text[] = "YYYY-MM-DDThh:mm:ss.mmmZ";
    chain_put_digits(text, 4, year + (month >= 10));
    chain_put_digits(text + 5, 2, (month + 2) % 12 + 1);
    chain_put_digits(text + 8, 2, day - (153 * month + 2) / 5 + 1);
    chain_put_digits(text + 11, 2, second / 3600);
    chain_put_digits(text + 14, 2, second / 60 % 60);
    chain_put_digits(text + 17, 2, second % 60);
    chain_put_digits(text + 20, 3, now.tv_nsec / 1000000);
    buf_add_text(into, text);
}

static void add_fields(const struct audit *audit, const char *event, const json_t *details, struct buf *into)
{
    static const char *const own[] = {"version", "seq", "time", "session", "event", "prev", "mac"};
    size_t share = audit->budget / FIELDS_PER_BUDGET;
    AUTO_JSON json_t *fields = json_object();
    json_object_set_new(fields, "event", json_text(event));
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)details, key, value) {
        AUTO_FREE char *renamed = NULL;
        for (size_t i = 0; i < COUNT(own) && !renamed; i++)
            renamed = text_equal(key, own[i]) ? xformat("_%s", key) : NULL;
        json_object_set_new(fields, renamed ? renamed : key,
                            redact_json(value, share < FIELD_MAX ? share : FIELD_MAX));
    }
    buf_reserve(into, KIB);
    buf_add_text(into, "\"time\":\"");
    add_time(into);
    buf_format(into, "\",\"session\":\"%s\"", audit->session);
    size_t brace = into->length;
    json_add_compact(into, fields);
    into->data[brace] = ',';
    buf_truncate(into, into->length - 1);
}

/* Gives -ESTALE if the segment was deleted or replaced since it was opened. */
static int open_segment(struct audit *audit, uint64_t segment, uint64_t *size)
{
    if (audit->segment_fd < 0 || audit->segment != segment) {
        fd_close(&audit->segment_fd);
        audit->segment = segment;
        audit->segment_fd = openat(audit->folder, segment_name(segment).text,
                                   O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    }
    struct stat status;
    if (audit->segment_fd < 0 || fstat(audit->segment_fd, &status) < 0)
        return errno == ENOENT ? -ESTALE : -errno;
    *size = (uint64_t)status.st_size;
    return !S_ISREG(status.st_mode) ? -EINVAL : status.st_nlink ? 0 : -ESTALE;
}

/* Starts a segment for a record of `length` bytes, and drops the oldest ones to make room for it. */
static int rotate(struct audit *audit, struct chain_head *head, uint64_t length)
{
    struct segments segments = {0};
    int r = segments_list(audit->folder, &segments);
    if (r < 0)
        return r;
    head->segment = head->last + 1;
    head->size = 0;
    uint64_t share = audit->budget / SEGMENTS_PER_BUDGET, total = length > share ? length : share;
    uint64_t oldest_kept = head->segment;
    size_t dropped = segments.count;
    for (struct stat status; dropped; oldest_kept = segments.starts[--dropped])
        if (fstatat(audit->folder, segment_name(segments.starts[dropped - 1]).text, &status, 0) == 0 &&
            (total += (uint64_t)status.st_size) > audit->budget)
            break;
    if (dropped && oldest_kept > head->first)
        head->first = oldest_kept;
    /* The head is written before the segments are deleted: a reader ignores a segment that is older than the
     * head's first record, but reports a missing one. */
    r = chain_write_head(audit->head_fd, &audit->key, head);
    for (size_t i = 0; r == 0 && i < dropped; i++)
        if (unlinkat(audit->folder, segment_name(segments.starts[i]).text, 0) < 0)
            r = -errno;
    free(segments.starts);
    return r < 0 ? r : open_segment(audit, head->segment, &head->size);
}

static int write_record(struct audit *audit, struct chain_head *head, const struct buf *fields)
{
    AUTO_BUF struct buf line = {0};
    struct mac mac;
    chain_seal(&audit->key, head, fields, &line, &mac);
    if (line.length > CHAIN_RECORD_MAX || line.length > audit->budget)
        return -EMSGSIZE;
    bool full = head->size + line.length > audit->budget / SEGMENTS_PER_BUDGET && head->last >= head->segment;
    int r = full ? rotate(audit, head, line.length) : 0;
    if (r == 0)
        r = fd_write_all(audit->segment_fd, line.data, line.length);
    if (r < 0)
        return r;
    head->last++;
    head->size += line.length;
    head->mac = mac;
    return chain_write_head(audit->head_fd, &audit->key, head);
}

/* Moves the head over the records that follow it, and gives the length of an unfinished line after them. */
static int adopt_records(struct audit *audit, struct chain_head *head, uint64_t *unfinished)
{
    AUTO_BUF struct buf tail = {0};
    int r = lseek(audit->segment_fd, (off_t)head->size, SEEK_SET) < 0
                ? -errno
                : fd_read_all(audit->segment_fd, audit->budget, &tail);
    if (r < 0)
        return r == -EFBIG ? 0 : r;
    const char *line = buf_text(&tail), *end = line + tail.length;
    for (const char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
        struct chain_link link;
        if (!chain_check(&audit->key, line, (size_t)(newline + 1 - line), &link) ||
            link.number != head->last + 1)
            return 0;
        head->last = link.number;
        head->mac = link.mac;
    }
    *unfinished = (uint64_t)(end - line);
    return 0;
}

/* The segment is `size` bytes long, which is not what the head says. */
static int catch_up(struct audit *audit, struct chain_head *head, uint64_t size)
{
    uint64_t unfinished = 0;
    int r = size > head->size ? adopt_records(audit, head, &unfinished) : 0;
    if (r < 0)
        return r;
    head->size = size - unfinished;
    if (unfinished && ftruncate(audit->segment_fd, (off_t)head->size) < 0)
        return -errno;
    char last = '\n';
    if (head->size && pread(audit->segment_fd, &last, 1, (off_t)head->size - 1) < 0)
        return -errno;
    if (last != '\n' && (r = fd_write_all(audit->segment_fd, "\n", 1)) == 0)
        head->size++;
    if (r < 0 || !unfinished)
        return r;
    AUTO_JSON json_t *details = json_pack("{sI}", "dropped_bytes", (json_int_t)unfinished);
    AUTO_BUF struct buf fields = {0};
    add_fields(audit, "unfinished_record", details, &fields);
    return write_record(audit, head, &fields);
}

static int append(struct audit *audit, const struct buf *fields)
{
    int r = audit->head_fd < 0 ? attach(audit) : 0;
    if (r < 0 || (r = chain_lock(audit->head_fd, LOCK_EX)) < 0)
        return r;
    struct chain_head head;
    uint64_t size = 0;
    r = chain_read_head(audit->head_fd, &audit->key, &head);
    if (r == 0)
        r = open_segment(audit, head.segment, &size);
    if (r == 0 && size != head.size)
        r = catch_up(audit, &head, size);
    if (r == 0)
        r = write_record(audit, &head, fields);
    flock(audit->head_fd, LOCK_UN);
    if (r < 0)
        detach(audit);
    return r;
}

int audit_append(struct audit *audit, const char *event, const json_t *details, struct error *error)
{
    AUTO_BUF struct buf fields = {0};
    add_fields(audit, event, details, &fields);
    pthread_mutex_lock(&audit->mutex);
    int r = append(audit, &fields);
    if (r == -ESTALE)
        r = append(audit, &fields);
    pthread_mutex_unlock(&audit->mutex);
    return r < 0 ? failure(audit, r, error) : 0;
}
