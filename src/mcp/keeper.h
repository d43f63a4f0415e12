/* What libstile and its keeper, `stile mcp`, agree on beyond MCP. A client that declares this experimental
 * capability in `initialize`, and sees it echoed:
 *
 * - gets the whole result object as the result of `tools/call`, for an unknown tool too;
 * - gets that result after cancelling as well, so that it knows when the call's processes are dead;
 * - is asked with KEEPER_QUESTION {call, subject, access, detail, session_choice}, and answers as it would an
 *   elicitation;
 * - may send KEEPER_OPERATE, which is as `tools/call` but names an operation for programs. Its input is what
 * the KEEPER_INPUT {data} notifications just before it had. Its output comes in KEEPER_OUTPUT {call, stream,
 * data} notifications before the result. `data` is base64, and `stream` is 1 or 2.
 *
 * The policy judges these as it does a plain client's calls. An incompatible change takes a new name. */
#pragma once

#define KEEPER_CAPABILITY "stile/keeper-1"
#define KEEPER_QUESTION "stile/question"
#define KEEPER_REVISION "2025-11-25"
#define KEEPER_OPERATE "stile/operate"
#define KEEPER_INPUT "stile/input"
#define KEEPER_OUTPUT "stile/output"
