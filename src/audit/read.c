/* The lock is held only to read the head and to open and measure the segments. Each record proves its own
 * number, so one fault does not hide the next, and a record that turns up late was moved, not removed. */
#include "audit/read.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#define CHUNK (256 * KIB)

enum fault_kind {
    FAULT_HEAD,
    FAULT_EDITED,
    FAULT_INSERTED,
    FAULT_REMOVED,
    FAULT_REORDERED,
    FAULT_REPEATED,
    FAULT_CUT_OFF,
};

static const struct {
    const char *name, *words;
} fault_kinds[] = {
    [FAULT_HEAD] = {"head", "the trail's key or head file is missing or was changed"},
    [FAULT_EDITED] = {"edited", "was edited"},
    [FAULT_INSERTED] = {"inserted", "comes after a line that stile did not write"},
    [FAULT_REMOVED] = {"removed", "was removed"},
    [FAULT_REORDERED] = {"reordered", "was reordered"},
    [FAULT_REPEATED] = {"repeated", "appears again"},
    [FAULT_CUT_OFF] = {"cut_off", "is missing: the end was cut off, or lost in a power cut"},
};

struct trail_position {
    uint64_t segment, line;
};

struct fault {
    enum fault_kind kind;
    uint64_t record, last; /* the run of records that it concerns */
    struct trail_position place;
};

struct open_segment {
    int fd;
    uint64_t start, size;
};

struct trail_walk {
    struct chain_key key;
    struct chain_head head;
    bool has_head;
    struct open_segment *segments;
    size_t segment_count;

    const struct audit_reader *reader;
    struct audit_verdict *verdict;
    struct trail_position place;
    uint64_t expected;
    struct mac previous; /* of record `expected` - 1, or empty */
    uint64_t strangers;  /* lines that were not authentic, since the last that was */
    struct trail_position first_stranger;
    struct fault faults[AUDIT_FAULTS_MAX];
    size_t fault_count;
};

static void add_fault(struct trail_walk *walk, enum fault_kind kind, uint64_t record, uint64_t last,
                      struct trail_position at)
{
    if (walk->fault_count < AUDIT_FAULTS_MAX)
        walk->faults[walk->fault_count++] = (struct fault){kind, record, last, at};
}

/* Accounts for all that lies between the last good record and record `number`. */
static void close_gap(struct trail_walk *walk, uint64_t number, enum fault_kind absence)
{
    uint64_t missing = number > walk->expected ? number - walk->expected : 0;
    uint64_t edited = missing < walk->strangers ? missing : walk->strangers;
    if (edited)
        add_fault(walk, FAULT_EDITED, walk->expected, walk->expected + edited - 1, walk->first_stranger);
    else if (walk->strangers)
        add_fault(walk, FAULT_INSERTED, walk->expected, walk->expected, walk->first_stranger);
    if (missing > edited)
        add_fault(walk, absence, walk->expected + edited, number - 1, walk->place);
    walk->strangers = 0;
}

static void note_late_record(struct trail_walk *walk, uint64_t number)
{
    for (struct fault *fault = walk->faults; fault < walk->faults + walk->fault_count; fault++)
        if (number >= fault->record && number <= fault->last &&
            (fault->kind == FAULT_REMOVED || fault->kind == FAULT_REORDERED)) {
            fault->kind = number == fault->record ? FAULT_REORDERED : fault->kind;
            return;
        }
    add_fault(walk, FAULT_REPEATED, number, number, walk->place);
}

static void take_line(struct trail_walk *walk, const char *line, size_t length)
{
    struct chain_link link;
    bool authentic = chain_check(&walk->key, line, length, &link);
    walk->place.line++;
    if (walk->reader)
        walk->reader->line(walk->reader->context, line, length, authentic);
    if (!authentic) {
        if (walk->strangers++ == 0)
            walk->first_stranger = walk->place;
        return;
    }
    walk->verdict->records++;
    if (link.number < walk->expected) {
        note_late_record(walk, link.number);
        return;
    }
    close_gap(walk, link.number, FAULT_REMOVED);
    /* A record with a valid MAC may still come from a copy of the trail that was extended separately, so the
     * link to the previous record is checked too. */
    if (link.number == walk->expected && walk->previous.digits[0] &&
        !text_equal(link.previous.digits, walk->previous.digits))
        add_fault(walk, FAULT_EDITED, link.number - 1, link.number - 1, walk->place);
    if (walk->has_head && link.number == walk->head.last &&
        !text_equal(link.mac.digits, walk->head.mac.digits))
        add_fault(walk, FAULT_EDITED, link.number, link.number, walk->place);
    walk->expected = link.number + 1;
    walk->previous = link.mac;
}

static int walk_segment(struct trail_walk *walk, const struct open_segment *segment)
{
    AUTO_BUF struct buf pending = {0};
    walk->place = (struct trail_position){.segment = segment->start};
    for (uint64_t left = segment->size; left;) {
        ssize_t got = read(segment->fd, buf_reserve(&pending, CHUNK), left < CHUNK ? left : CHUNK);
        if (got < 0)
            return -errno;
        left = got ? left - (uint64_t)got : 0;
        buf_commit(&pending, (size_t)got);
        size_t done = 0;
        for (char *end; (end = memchr(pending.data + done, '\n', pending.length - done));) {
            size_t length = (size_t)(end + 1 - pending.data) - done;
            take_line(walk, pending.data + done, length);
            done += length;
        }
        buf_consume(&pending, done);
        buf_truncate(&pending, CHAIN_RECORD_MAX);
    }
    if (pending.length && segment->start == walk->head.segment)
        walk->verdict->unfinished = walk->expected > walk->head.last;
    else if (pending.length)
        take_line(walk, pending.data, pending.length);
    return 0;
}

static int open_segments(struct trail_walk *walk, int folder)
{
    struct segments list = {0};
    int r = segments_list(folder, &list);
    walk->segments = xalloc((list.count + 1) * sizeof *walk->segments);
    for (size_t i = 0; r == 0 && i < list.count; i++) {
        if (list.starts[i] < walk->head.first)
            continue;
        struct stat status;
        AUTO_CLOSE int fd =
            openat(folder, segment_name(list.starts[i]).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0 || fstat(fd, &status) < 0)
            r = -errno;
        else
            walk->segments[walk->segment_count++] =
                (struct open_segment){fd_take(&fd), list.starts[i], (uint64_t)status.st_size};
    }
    free(list.starts);
    return r;
}

static int take_snapshot(struct trail_walk *walk, const char *path)
{
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno == ENOENT ? 0 : -errno;
    AUTO_CLOSE int head_fd = openat(folder, "head", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int opened = head_fd < 0 ? -errno : chain_lock(head_fd, LOCK_SH);
    int r = chain_read_key(folder, &walk->key);
    if (r == 0)
        r = opened < 0 ? opened : chain_read_head(head_fd, &walk->key, &walk->head);
    if (r < 0 && r != -ENOENT && r != -EBADMSG)
        return r;
    walk->has_head = r == 0;
    r = open_segments(walk, folder);
    /* Without a head there was no lock to take, so the first writer may have begun meanwhile. */
    if (opened == -ENOENT && faccessat(folder, "head", F_OK, 0) == 0) {
        while (walk->segment_count)
            fd_close(&walk->segments[--walk->segment_count].fd);
        free(TAKE(walk->segments));
        return take_snapshot(walk, path);
    }
    if (!walk->has_head && walk->segment_count) {
        add_fault(walk, FAULT_HEAD, 0, 0, walk->place);
        walk->head.first = walk->segments[0].start;
    }
    return r;
}

static json_t *describe(const struct fault *fault)
{
    AUTO_BUF struct buf message = {0};
    if (fault->record)
        buf_format(&message, "record %" PRIu64 " ", fault->record);
    buf_add_text(&message, fault_kinds[fault->kind].words);
    if (fault->last > fault->record && fault->kind != FAULT_REORDERED)
        buf_format(&message, "; likewise up to record %" PRIu64, fault->last);
    if (fault->place.line && fault->kind != FAULT_CUT_OFF)
        buf_format(&message, " (%s, line %" PRIu64 ")", segment_name(fault->place.segment).text,
                   fault->place.line);
    return json_pack("{sI ss ss}", "record", (json_int_t)fault->record, "fault",
                     fault_kinds[fault->kind].name, "message", message.data);
}

int audit_read(const char *state, const struct audit_reader *reader, struct audit_verdict *verdict,
               struct error *error)
{
    AUTO_FREE char *path = path_join(state, CHAIN_FOLDER);
    struct audit_verdict found = {0};
    struct trail_walk walk = {.reader = reader, .verdict = &found, .head.first = 1};
    int r = take_snapshot(&walk, path);
    walk.expected = walk.head.first;
    for (size_t i = 0; i < walk.segment_count; i++) {
        r = r < 0 ? r : walk_segment(&walk, &walk.segments[i]);
        fd_close(&walk.segments[i].fd);
    }
    free(walk.segments);
    sodium_memzero(&walk.key, sizeof walk.key);
    if (r == -EPROTONOSUPPORT)
        return error_set(error, -r, "read audit trail", "%s was written by another version of stile", path);
    if (r < 0)
        return error_from(error, r, "read audit trail", "%s", path);
    if (walk.has_head)
        close_gap(&walk, walk.head.last + 1, FAULT_CUT_OFF);
    found.first = walk.head.first;
    found.last = walk.expected > walk.head.last ? walk.expected - 1 : walk.head.last;
    found.mac = walk.previous;
    found.faults = json_array();
    for (size_t i = 0; i < walk.fault_count; i++)
        json_array_append_new(found.faults, describe(&walk.faults[i]));
    *verdict = found;
    return 0;
}
