/* What differs between agents, as data. docs/profiles.md describes the format. A profile that has been read
 * has only known keys, each of its type, so its users need not check. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define PROFILE_VERSION 1
#define PROFILE_SIZE_MAX MIB

/* Ends with a zeroed entry. */
extern const struct built_in_profile {
    const char *name, *text;
} built_in_profiles[];

/* The text of the built-in profile, or NULL. */
const char *profile_built_in(const char *name);
/* `name` is for messages. */
MUST_CHECK int profile_read(const char *name, const char *text, size_t length, json_t **profile,
                            struct error *error);

/* NULL if the object has no such string. */
static inline const char *member_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* Declares `json_t *item` for each item of the object's list, if it has that. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator
#define MEMBER_FOREACH(item, object, key)                                             \
    for (json_t * item, *item##_index = NULL;                                         \
         (item = json_array_get(json_object_get(object, key), (size_t)item##_index)); \
         item##_index = (json_t *)((size_t)item##_index + 1))
// NOLINTEND(bugprone-macro-parentheses)
