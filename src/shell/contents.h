/* A script without the file contents that it carries. */
#pragma once

/* The script with a count of bytes in the place of each here-document that cat or tee only copies. One that
 * may run as code, by a pipe or a substitution, stays. To be freed. */
char *shell_without_contents(const char *script);
