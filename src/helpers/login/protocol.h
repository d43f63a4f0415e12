/* stile-login SOURCE FOLDER prints the key or token that an agent keeps in a file on the host, and first
 * refreshes a login that is about to expire. SOURCE is one of a profile's, as JSON, with a whole path. FOLDER
 * holds the agent's program. stile runs it as a secret's command. */
#pragma once

#define LOGIN_PROGRAM "stile-login"
#define LOGIN_CACHE_SECONDS 20
/* Well above that, so that a token never expires while it is cached. */
#define LOGIN_MARGIN_SECONDS 120
