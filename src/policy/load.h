/* Policy files: strict JSON, of at most POLICY_SIZE_MAX bytes. */
#pragma once

#include "base/error.h"
#include "policy/policy.h"

#define POLICY_VERSION 1
#define POLICY_SIZE_MAX MIB

/* The defaults, for a workspace and a HOME that are absolute and clean. */
void policy_init(struct policy *policy, const char *workspace, const char *home);

/* Applies a file's content. `name` is for messages. With `tighten_only`, a setting that could allow more is
 * an error, and the policy's limits must have their defaults applied. */
MUST_CHECK int policy_apply_text(struct policy *policy, const char *name, const char *text, size_t length,
                                 bool tighten_only, struct error *error);
