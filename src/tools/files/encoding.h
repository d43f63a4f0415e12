/* How a text file spells its characters and ends its lines. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

enum encoding {
    ENCODING_UTF8,
    ENCODING_UTF16LE,
    ENCODING_UTF16BE,
    ENCODING_UTF32LE,
    ENCODING_UTF32BE,
    ENCODING_BINARY,
};

struct text_format {
    enum encoding encoding;
    size_t mark;  /* the length of its byte-order mark */
    char newline; /* what ends a line: LF, or CR in a file that has no LF */
    bool crlf;    /* whether the first line ends in CRLF */
};

/* What encoding_decode gives for bytes that spell no character. */
#define CODE_INVALID 0x110000U
#define ENCODED_MAX 4

/* In UTF-8, such a byte is shown as this, with its value. */
#define BYTE_MARK "⟨%02X⟩"
#define BYTE_MARK_LENGTH 8
/* The byte that the text's first characters stand for, or 0. */
unsigned char byte_mark_read(const char *text);

/* Judges a file by its start: UTF-8, unless it has another encoding's byte-order mark or is no text. */
struct text_format text_format_of(const char *bytes, size_t length);
const char *encoding_name(enum encoding encoding);
/* The size of a code unit, in bytes. */
size_t encoding_unit(enum encoding encoding);
/* Reads one character from at least one byte, and returns its length, which is never 0. */
size_t encoding_decode(enum encoding encoding, const char *bytes, size_t length, uint32_t *code);
void encoding_add(enum encoding encoding, struct buf *into, uint32_t code);
