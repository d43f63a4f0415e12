#pragma once

/* The version of the program at this resolved path, from its package.json or the path itself; to be freed.
 * NULL if neither tells. Asking the program would take as long as starting it. */
char *agent_version(const char *program);
