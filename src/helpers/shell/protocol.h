/* What an agent's shell and the supervisor say to each other. Each message is a letter, text, and a NUL.
 *
 * Anything in the sandbox can use this socket. So it can only have a command judged and recorded, and a
 * checkpoint made: it cannot approve, undo or change the policy. */
#pragma once

#define SHELL_PROGRAM "stile-shell"

/* Inside the sandbox. */
#define SHELL_FOLDER "/run/stile-agent"
#define SHELL_BIN SHELL_FOLDER "/bin"
#define SHELL_PATH SHELL_BIN "/bash"
#define SHELL_SOCKET_NAME "socket"
#define SHELL_REAL_NAME "bash" /* a symlink to the real one */

/* The kernel allows an argument 128 KiB. */
#define SHELL_MESSAGE_MAX (256 * 1024UL)

/* From the shell. */
#define SHELL_BEGIN 'b' /* the length of its directory, a colon, the directory and the script */
#define SHELL_END 'e'   /* the status, as wait gives it */
/* To it. The text is for its standard error. */
#define SHELL_GO 'g'
#define SHELL_OWN 'o' /* the script is the agent's own, and no step */
#define SHELL_REFUSED 'r'
