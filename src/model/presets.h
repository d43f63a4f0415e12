/* What is known about common services: the header that carries their key, and the requests that ordinary work
 * needs. */
#pragma once

struct preset {
    const char *name;
    const char *const *hosts; /* where it applies unasked. Every list ends in NULL */
    const char *const *headers;
    const char *user;
    const char *const *allow, *const *deny; /* may be NULL */
};

/* Ends with a zeroed entry. */
extern const struct preset presets[];
