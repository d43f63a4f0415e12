/* Replaces exact text in the bytes of a file, and leaves every other byte alone. Pure. */
#pragma once

#include "tools/files/encoding.h"

#define EDIT_LINES_LISTED 10

enum edit_outcome {
    EDIT_DONE,
    EDIT_BINARY,
    EDIT_NO_MATCH,
    EDIT_AMBIGUOUS,
    EDIT_MAY_SPLIT, /* in a file that is not UTF-8, it starts or ends where a character may go on */
    EDIT_MIXES,     /* it would put UTF-8 into such a file */
    EDIT_TOO_LARGE,
};

struct edit {
    /* UTF-8. The old text is not empty. LF in it matches any line ending, and LF in the new text becomes the
     * ending of the lines that it joins. If the old text holds a CR, both are taken literally. */
    const char *old_text, *new_text;
    bool all;
    size_t limit;       /* on the length of the output */
    bool is_named_utf8; /* the caller says that it is, so any invalid byte is a stray */

    struct text_format format;
    struct buf plain;  /* the file as it was searched: UTF-8 with LF, and a BYTE_MARK or else 0xff for what is
                          invalid */
    struct buf output; /* the new file */
    size_t matches;
    size_t lines[EDIT_LINES_LISTED]; /* where the first matches start */
    bool has_marks;
    bool is_mixed; /* its lines end in more than one way */
};

enum edit_outcome edit_apply(struct edit *edit, const char *bytes, size_t length);
void edit_free(struct edit *edit);
#define AUTO_EDIT AUTO(edit_free)
