/* Text in an encoding that the caller names. iconv converts it, in a sandbox of its own. */
#pragma once

#include "tools/tool.h"

#define ENCODING_PARAMETER \
    "encoding", PARAMETER_STRING, "If not UTF-8, such as cp1252 or shift_jis.", .minimum = 1, .maximum = 40

/* NULL unless the call names another encoding than UTF-8. */
const char *recode_encoding(const struct tool_call *call);
/* For a tool's `describe`. */
MUST_CHECK int recode_check(const struct tool_call *call, struct error *error);
/* Neither may be called inside the view. False if the call was refused. */
MUST_CHECK bool recode_decode(struct tool_call *call, const struct buf *bytes, struct buf *text);
MUST_CHECK bool recode_encode(struct tool_call *call, const struct buf *text, struct buf *bytes);
