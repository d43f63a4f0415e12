#include "audit/chain.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"

#define LOCK_PATIENCE (20 * SECOND)
#define RECORD_START "{\"version\":1,\"seq\":"
#define PREVIOUS_FIELD ",\"prev\":\""
#define MAC_FIELD "\",\"mac\":\""
#define RECORD_END "\"}\n"
#define LENGTH(literal) (sizeof(literal) - 1)

/* The head has one length, and fits a sector, so that a write in place replaces all of it or none. */
#define HEAD_NAME "stile-audit-head "
#define HEAD_START HEAD_NAME "1 "
#define HEAD_NUMBER_WIDTH 21
#define HEAD_SIGNED (LENGTH(HEAD_START) + 4 * HEAD_NUMBER_WIDTH + CHAIN_MAC_DIGITS + 1)
#define HEAD_SIZE (HEAD_SIGNED + CHAIN_MAC_DIGITS + 1)

/* Keyed BLAKE2b. It needs no sodium_init, which would only pick a faster variant at a cost to start-up. */
static struct mac mac_of(const struct chain_key *key, const char *bytes, size_t length)
{
    unsigned char hash[CHAIN_MAC_DIGITS / 2];
    struct mac mac;
    if (crypto_generichash(hash, sizeof hash, (const unsigned char *)bytes, length, key->bytes,
                           sizeof key->bytes) != 0)
        abort();
    sodium_bin2hex(mac.digits, sizeof mac.digits, hash, sizeof hash);
    return mac;
}

static struct mac mac_at(const char *digits)
{
    struct mac mac = {{0}};
    memcpy(mac.digits, digits, CHAIN_MAC_DIGITS);
    return mac;
}

/* Whether the first `length` bytes are followed by their MAC. */
static bool is_signed(const struct chain_key *key, const char *bytes, size_t length)
{
    struct mac mac = mac_of(key, bytes, length);
    return sodium_memcmp(mac.digits, bytes + length, CHAIN_MAC_DIGITS) == 0;
}

int chain_lock(int head_fd, int kind)
{
    return fd_lock(head_fd, kind, LOCK_PATIENCE);
}

int chain_read_key(int folder, struct chain_key *key)
{
    AUTO_BUF struct buf bytes = {0};
    int r = file_read(folder, "key", sizeof key->bytes, &bytes);
    if (r == -EFBIG || (r == 0 && bytes.length != sizeof key->bytes))
        return -EBADMSG;
    if (r == 0) {
        memcpy(key->bytes, bytes.data, sizeof key->bytes);
        sodium_memzero(bytes.data, bytes.length);
    }
    return r;
}

int chain_read_head(int head_fd, const struct chain_key *key, struct chain_head *head)
{
    char text[HEAD_SIZE + 2] = "";
    ssize_t got = pread(head_fd, text, sizeof text - 1, 0);
    if (got < 0)
        return -errno;
    if (text_after(text, HEAD_NAME) && !text_after(text, HEAD_START))
        return -EPROTONOSUPPORT;
    if (got != HEAD_SIZE || !is_signed(key, text, HEAD_SIGNED))
        return -EBADMSG;
    char *at = text + LENGTH(HEAD_START);
    head->first = strtoull(at, &at, 10);
    head->last = strtoull(at, &at, 10);
    head->segment = strtoull(at, &at, 10);
    head->size = strtoull(at, &at, 10);
    head->mac = mac_at(at + 1);
    return 0;
}

void chain_put_digits(char *at, size_t width, uint64_t number)
{
    for (; width--; number /= 10)
        at[width] = (char)('0' + number % 10);
}

int chain_write_head(int head_fd, const struct chain_key *key, const struct chain_head *head)
{
    const uint64_t numbers[] = {head->first, head->last, head->segment, head->size};
    char text[HEAD_SIZE] = HEAD_START, *at = text + LENGTH(HEAD_START);
    memset(at, ' ', HEAD_SIZE - LENGTH(HEAD_START));
    for (size_t i = 0; i < COUNT(numbers); i++, at += HEAD_NUMBER_WIDTH)
        chain_put_digits(at, HEAD_NUMBER_WIDTH - 1, numbers[i]);
    memcpy(at, head->mac.digits, CHAIN_MAC_DIGITS);
    struct mac mac = mac_of(key, text, HEAD_SIGNED);
    memcpy(text + HEAD_SIGNED, mac.digits, CHAIN_MAC_DIGITS);
    text[HEAD_SIZE - 1] = '\n';
    ssize_t written = pwrite(head_fd, text, HEAD_SIZE, 0);
    return written < 0 ? -errno : written == HEAD_SIZE ? 0 : -ENOSPC;
}

void chain_seal(const struct chain_key *key, const struct chain_head *head, const struct buf *fields,
                struct buf *line, struct mac *mac)
{
    buf_truncate(line, 0);
    buf_reserve(line, fields->length + 4 * CHAIN_MAC_DIGITS);
    buf_format(line, RECORD_START "%" PRIu64 ",", head->last + 1);
    buf_add(line, fields->data, fields->length);
    buf_add_text(line, PREVIOUS_FIELD);
    buf_add_text(line, head->mac.digits);
    buf_add_text(line, MAC_FIELD);
    *mac = mac_of(key, line->data, line->length);
    buf_add_text(line, mac->digits);
    buf_add_text(line, RECORD_END);
}

bool chain_check(const struct chain_key *key, const char *line, size_t length, struct chain_link *link)
{
    const size_t ending = CHAIN_MAC_DIGITS + LENGTH(RECORD_END),
                 chained = LENGTH(MAC_FIELD) + CHAIN_MAC_DIGITS;
    if (length < LENGTH(RECORD_START) + chained + ending ||
        memcmp(line, RECORD_START, LENGTH(RECORD_START)) != 0 ||
        memcmp(line + length - LENGTH(RECORD_END), RECORD_END, LENGTH(RECORD_END)) != 0 ||
        !is_signed(key, line, length - ending))
        return false;
    link->number = strtoull(line + LENGTH(RECORD_START), NULL, 10);
    link->previous = mac_at(line + length - ending - chained);
    link->mac = mac_at(line + length - ending);
    return true;
}

struct segment_name segment_name(uint64_t start)
{
    struct segment_name name;
    snprintf(name.text, sizeof name.text, "%012" PRIu64 ".jsonl", start);
    return name;
}

static int compare_starts(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

int segments_list(int folder, struct segments *segments)
{
    AUTO_DIR DIR *listing = folder_open(folder, ".");
    if (!listing)
        return -errno;
    *segments = (struct segments){0};
    for (struct dirent *entry; (entry = folder_next(listing));) {
        uint64_t start = strtoull(entry->d_name, NULL, 10);
        if (!text_equal(entry->d_name, segment_name(start).text))
            continue;
        segments->starts = xresize(segments->starts, segments->count + 1, sizeof start);
        segments->starts[segments->count++] = start;
    }
    if (segments->count)
        qsort(segments->starts, segments->count, sizeof *segments->starts, compare_starts);
    return 0;
}
