/* The one result object: for `run --json`, `call`, MCP and the library. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* A zeroed result is a refusal. */
enum status {
    STATUS_DENIED,
    STATUS_OK,
    STATUS_CANCELLED,
    STATUS_INVALID,
    STATUS_NOT_FOUND,
    STATUS_TIMEOUT,
    STATUS_FAILED,
};

/* Who has heard of the Ctrl-C that ended a command. */
enum interruption {
    NOT_INTERRUPTED,
    INTERRUPTED_JOB,     /* the terminal has told this process's whole group */
    INTERRUPTED_COMMAND, /* the key was relayed */
};

struct result {
    enum status status;
    char *reason; /* why not ok */
    struct strv notes;
    /* The tool's own answer. The JSON `text` is this, then the reason and the notes. */
    struct buf text;

    bool ran;                       /* a command ran: the next two lines hold */
    int exit_code, signal;          /* -1 after a signal; 0 after an exit */
    enum interruption interruption; /* not in the JSON */
    struct buf out, err;
    const char *limit; /* "memory", "tasks", "timeout" or NULL */
    /* Microseconds, bytes and a count; -1 where unknown. */
    int64_t wall, cpu, throttled, peak_memory, peak_tasks;

    struct strv enforced, waived;
    struct strv changed;
    bool changed_complete;
    json_t *extra; /* an object of further fields that one tool adds, or NULL */
};

const char *status_name(enum status status);
/* Sets the status and the reason. */
void result_refuse(struct result *result, enum status status, const char *format, ...) PRINTF(3, 4);
/* The same, with the error's message as the reason. */
void result_fail(struct result *result, enum status status, const struct error *error);
/* Sets a further field, and takes over the reference to its value. */
void result_set(struct result *result, const char *name, json_t *value);
json_t *result_json(const struct result *result);
void result_free(struct result *result);
