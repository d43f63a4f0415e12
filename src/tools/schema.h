/* All that follows from a tool's parameters. */
#pragma once

#include "tools/tool.h"

/* The JSON Schema that clients see. */
json_t *schema_json(const struct tool *tool);
/* NULL counts as an empty object, and a null field as an absent one. */
MUST_CHECK int schema_validate(const struct tool *tool, const json_t *arguments, struct error *error);
/* Valid arguments for the audit trail: in the place of content NAME stands NAME_bytes. */
json_t *schema_metadata(const struct tool *tool, const json_t *arguments);
