/* The encoding of the index and of records. A file is a series of frames: a length, a checksum, and that many
 * bytes. In a frame, numbers are LEB128, and strings end in a NUL. Nothing nests. */
#pragma once

#include <limits.h>

#include "base/buf.h"
#include "history/version.h"

/* The most that is read of one stored file. */
#define CODEC_FILE_MAX (2 * GIB)

void encode_number(struct buf *into, uint64_t number);
void encode_text(struct buf *into, const char *text);
void encode_version(struct buf *into, const struct version *version);

/* An entry of the index is a path and a version, stored as their differences from the entry before. The
 * context holds that entry, and is zeroed at the start of each frame. */
struct entry_context {
    struct version version;
    char path[PATH_MAX];
};

void encode_entry(struct buf *into, struct entry_context *last, const char *path,
                  const struct version *version);
/* Starts a frame in an empty buffer; encode_frame_end completes it. */
void encode_frame_begin(struct buf *into);
void encode_frame_end(struct buf *into);

/* After a failure, every function gives an empty value, so that `failed` need only be checked at the end. */
struct decoder {
    const char *bytes;
    size_t left;
    bool failed;
};

/* NULL if there are too few. */
const char *decode_bytes(struct decoder *decoder, size_t length);
uint64_t decode_number(struct decoder *decoder);
/* Both point into the decoder's bytes. A path is absolute, clean and shorter than PATH_MAX. */
const char *decode_text(struct decoder *decoder);
const char *decode_path(struct decoder *decoder);
struct version decode_version(struct decoder *decoder);
/* Leaves the path in the context. */
struct version decode_entry(struct decoder *decoder, struct entry_context *last);
/* Takes the next frame. False, with nothing taken, if it is cut short or damaged. */
bool decode_frame(struct decoder *file, struct decoder *frame);
