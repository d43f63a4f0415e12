/* What the web tools and their two helpers say to each other.
 *
 * stile-fetch has a SOCK_SEQPACKET socket as standard input, with one JSON object in each message:
 *
 *   tool:    {url, headers, redirects, limit}
 *   helper:  {host, port, url}     once for each hop. The answer is "{}" with a connected stream socket, or
 *                                  end-of-file for a refusal.
 *   helper:  {url, redirected, status, framed, headers}, with {fault, message} if it failed.
 *                                  A fault is "invalid", "refused" or "failed".
 *
 * It writes the last hop's body, decompressed, to standard output.
 *
 * `stile-convert html|text`, with CONTENT_TYPE and DOCUMENT_URL set, turns standard input into UTF-8 on
 * standard output. Each line on standard error is a note for the caller, or the reason for a status other
 * than 0. */
#pragma once

#include "base/macros.h"

#define WEB_URL_MAX 8192
#define WEB_MESSAGE_MAX (64 * KIB)
#define WEB_BODY_MAX (32 * MIB)
#define WEB_TEXT_MAX (48 * MIB)
