/* What secrets look like, and what they are called. Words are not NUL-terminated. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct word {
    const char *text;
    size_t length;
};

enum secrecy {
    SECRECY_NONE,
    SECRECY_PERHAPS, /* "key": a secret only if the value looks like one */
    SECRECY_CERTAIN,
};

enum flag_value {
    FLAG_PLAIN,
    FLAG_SECRET,   /* the rest of the word, or else the next one */
    FLAG_ATTACHED, /* only the rest of the word */
};

bool word_is(struct word word, const char *text);
/* What a variable, flag, header or parameter of this name holds. */
enum secrecy secret_name(struct word name);
/* A number above 0 for a program that takes a secret after a one-letter flag. */
unsigned secret_program(struct word word);
enum flag_value secret_flag(unsigned program, char letter);
