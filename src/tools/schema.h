/* The schema, the validation and the audit record, each derived from a tool's parameters. */
#pragma once

#include "tools/tool.h"

/* The JSON Schema that clients see. */
json_t *schema_json(const struct tool *tool);
/* NULL counts as an empty object, and a null field as an absent one. */
MUST_CHECK int schema_validate(const struct tool *tool, const json_t *arguments, struct error *error);
/* The valid arguments as the audit trail records them: a content argument NAME is replaced by its length,
 * NAME_bytes. */
json_t *schema_metadata(const struct tool *tool, const json_t *arguments);
