/* What defines a tool. Each is one `const struct tool` in a file of its own, and one row in table.c. */
#pragma once

#include "tools/table.h"

enum parameter_type {
    PARAMETER_STRING,  /* never holds a NUL */
    PARAMETER_INTEGER, /* from `minimum` to `maximum` */
    PARAMETER_NUMBER,  /* the same, and may have a fraction */
    PARAMETER_BOOLEAN,
    PARAMETER_STRINGS, /* an array */
    PARAMETER_OBJECTS, /* an array, of objects with `fields` */
};

/* The schema that clients see and the validation both come from this. */
struct parameter {
    const char *name;
    enum parameter_type type;
    const char *description;
    bool required;
    /* For a string, its length in bytes. An array of strings has at most 64 unless `maximum` is set. */
    double minimum, maximum;
    const char *const *choices; /* for a string: all that it may be, NULL-terminated; or NULL */
    bool quotable;              /* for an integer: a string of digits will do */
    bool content;               /* the audit trail gets its length alone */
    const struct parameter *fields;
};

#define PATH_PARAMETER .type = PARAMETER_STRING, .minimum = 1, .maximum = 4095

enum tool_offer {
    OFFER_CODING,
    OFFER_BOTH,
    OFFER_WEB, /* on the research surface or with --web, and never with --no-network */
};

struct tool {
    const char *name, *title, *description;
    enum tool_offer offer;
    const struct parameter *parameters; /* ends with a zeroed one */
    bool read_only, destructive, idempotent, open_world;
    /* Fills the zeroed intent, but for `details`, which the table has made already. The call has no profile
     * yet. A failure makes the call `invalid`. */
    int (*describe)(const struct tool_call *call, struct tool_intent *intent, struct error *error);
    /* Fills call->result, with its status. */
    void (*run)(struct tool_call *call);
};

/* An optional argument may be absent or null: then these give NULL, the fallback and false. */
const char *argument_string(const struct tool_call *call, const char *name);
int64_t argument_integer(const struct tool_call *call, const char *name, int64_t fallback);
double argument_number(const struct tool_call *call, const char *name, double fallback);
bool argument_boolean(const struct tool_call *call, const char *name);

/* The absolute form of a path argument, to be freed: beneath the workspace, or HOME after "~/". Links and
 * ".." are left for the kernel. */
char *tool_path(const struct tool_call *call, const char *path);
/* The intent of a call on one path: sets the path, adds the capabilities, and has "VERB PATH" as summary. */
void tool_intend_path(const struct tool_call *call, const char *verb, const char *path, unsigned capabilities,
                      struct tool_intent *intent);
/* Adds those that the `capabilities` argument names. */
MUST_CHECK int tool_intend_capabilities(const struct tool_call *call, struct tool_intent *intent,
                                        struct error *error);
/* A clean absolute path as a caller would write it: relative, if it is in the workspace. */
const char *tool_short_path(const struct tool_call *call, const char *path);
/* Appends the first lines of the text, each after the prefix, and says how much was left out. */
void tool_add_preview(struct buf *preview, const char *prefix, const char *text);
bool tool_cancelled(const struct tool_call *call);
