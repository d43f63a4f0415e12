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
    ENCODING_LEGACY, /* any other: each byte stands for its Windows-1252 character, so none is lost */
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

/* Judges a file by its start, or by the whole of it. */
struct text_format text_format_of(const char *bytes, size_t length);
const char *encoding_name(enum encoding encoding);
/* The size of a code unit, in bytes. */
size_t encoding_unit(enum encoding encoding);
/* Reads one character from at least one byte, and returns its length, which is never 0. */
size_t encoding_decode(enum encoding encoding, const char *bytes, size_t length, uint32_t *code);
/* False, with nothing added, if the encoding lacks the character. */
bool encoding_add(enum encoding encoding, struct buf *into, uint32_t code);
