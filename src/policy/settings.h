/* The one table of settings. Flags, policy files, help and the schema all come from it. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "base/json.h"
#include "policy/policy.h"

enum setting_type {
    SETTING_SWITCH,  /* a flag without an argument; true or false in a file */
    SETTING_ONE,     /* a later value replaces an earlier one */
    SETTING_NUMBER,  /* the same; a file may give it as a number */
    SETTING_MANY,    /* values add up; a list in a file */
    SETTING_PORTS,   /* the same; a file may give them as numbers */
    SETTING_SECRETS, /* the same; a file may give them as objects */
    SETTING_RULES,
};

/* What a workspace's own .stile.json may do with a setting. */
enum tightening {
    TIGHTEN_NEVER,
    TIGHTEN_ADD,     /* any value tightens */
    TIGHTEN_ENABLE,  /* only true does */
    TIGHTEN_CEILING, /* the stricter of its value and the operator's holds */
};

struct setting {
    const char *key;      /* in a file; a dot separates the keys of nested objects */
    const char *flag;     /* or NULL */
    const char *argument; /* as help shows it; "a|b" lists all values */
    const char *help;
    enum setting_type type;
    int (*apply)(const struct setting *setting, const char *value, struct policy *policy,
                 struct error *error);
    size_t offset; /* of its field in struct policy */
    enum tightening tightening;
    uint64_t least; /* for numbers */
};

/* Ends with a zeroed entry. */
extern const struct setting settings[];

/* A flag that stands for a setting with a value: --auto. Ends with a zeroed entry. */
extern const struct shorthand {
    const char *flag, *key, *value, *help;
} shorthands[];

const struct setting *setting_find(const char *key);
/* A switch takes "true" or "false". The cause does not name the setting. */
MUST_CHECK int setting_apply(const struct setting *setting, const char *value, struct policy *policy,
                             struct error *error);
MUST_CHECK int setting_add_secret(const json_t *entry, struct policy *policy, struct error *error);
/* The JSON Schema of a policy file. */
json_t *settings_schema(void);
