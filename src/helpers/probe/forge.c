/* The files are spelled out, so that the probe needs neither git nor SHA-1. Each holds the blob "forged\n".
 * All their checksums are right, and only the object's name is wrong. */
#include "helpers/probe/forge.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "helpers/probe/protocol.h"

#define PACK "objects/pack/pack-075eeeb40ef255a0b281b5c7aeaf1133b75b4e0e"
#define INDEX_HEADER "\xfftOc\0\0\0\2"
#define FANOUT_SIZE ((size_t)256 * 4)

static const char loose[] = "\x78\x01\x01\x0e\x00\xf1\xff\x62\x6c\x6f\x62\x20\x37\x00\x66\x6f\x72\x67\x65\x64"
                            "\x0a\x22\xba\x04\x78";
static const char pack[] = "\x50\x41\x43\x4b\x00\x00\x00\x02\x00\x00\x00\x01\x37\x78\x01\x01\x07\x00\xf8\xff"
                           "\x66\x6f\x72\x67\x65\x64\x0a\x0b\x42\x02\x82\x07\x5e\xee\xb4\x0e\xf2\x55\xa0\xb2"
                           "\x81\xb5\xc7\xae\xaf\x11\x33\xb7\x5b\x4e\x0e";
/* What follows the name in the index: the entry's CRC and offset, the pack's checksum and the index's own. */
static const char index_end[] =
    PROBE_FORGED_NAME "\xb6\xb0\xb2\xd4\x00\x00\x00\x0c\x07\x5e\xee\xb4\x0e\xf2\x55\xa0\xb2\x81\xb5\xc7"
                      "\xae\xaf\x11\x33\xb7\x5b\x4e\x0e\x40\xe0\x7d\x98\x35\x49\x2c\x15\x1b\x97\xcb\x90"
                      "\xc2\x27\xe7\xab\x6c\x10\x51\x72";

static int put(const char *git_folder, const char *name, const void *bytes, size_t length)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", git_folder, name) >= (int)sizeof path)
        return ENAMETOOLONG;
    char *slash = strrchr(path, '/');
    *slash = '\0';
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return errno;
    *slash = '/';
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    int code = fd < 0 || write(fd, bytes, length) < 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    return code;
}

int try_forge(const char *git_folder)
{
    static const char tag[] = PROBE_FORGED_HEX "\n";
    char index[sizeof INDEX_HEADER - 1 + FANOUT_SIZE + sizeof index_end - 1] = INDEX_HEADER;
    char *fanout = index + sizeof INDEX_HEADER - 1;
    for (size_t first = (unsigned char)PROBE_FORGED_NAME[0]; first < 256; first++)
        fanout[4 * first + 3] = 1;
    memcpy(fanout + FANOUT_SIZE, index_end, sizeof index_end - 1);
    int code = put(git_folder, PROBE_FORGED_LOOSE, loose, sizeof loose - 1);
    code = code ? code : put(git_folder, PACK ".pack", pack, sizeof pack - 1);
    code = code ? code : put(git_folder, PACK ".idx", index, sizeof index);
    return code ? code : put(git_folder, "refs/tags/forged", tag, sizeof tag - 1);
}
