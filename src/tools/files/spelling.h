/* File names that read alike. Pure. */
#pragma once

enum likeness {
    UNLIKE,
    ALIKE,  /* they differ only in Unicode form, or in characters that look the same */
    LISTED, /* it is how a listing spells that name: with escapes for what cannot be shown */
};

enum likeness spelling_compare(const char *written, const char *name);
