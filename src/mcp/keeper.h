/* What libstile and its keeper, `stile mcp`, agree on beyond MCP. A client that declares this experimental
 * capability in `initialize`, and sees it echoed:
 *
 * - gets the whole result object as the result of `tools/call`, for an unknown tool too;
 * - gets that result after cancelling as well, so that it knows when the call's processes are dead;
 * - is asked with KEEPER_QUESTION {call, subject, access, detail, session_choice}, and answers as it would an
 *   elicitation.
 *
 * It grants nothing that a plain client lacks. An incompatible change takes a new name. */
#pragma once

#define KEEPER_CAPABILITY "stile/keeper-1"
#define KEEPER_QUESTION "stile/question"
#define KEEPER_REVISION "2025-11-25"
