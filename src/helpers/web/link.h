#pragma once

/* The absolute form of a reference, safe between Markdown's parentheses, to be freed. NULL for one that is
 * broken, too long, or holds a script or data rather than an address. */
char *link_resolve(const char *base, const char *reference);
