/* ask_vouch own|absent|remember PATH : vouch.h for the current directory's workspace. The version is standard
 * input, executable if a third argument follows. Prints "yes" or "no". stile's helpers must be beside it. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "cgroup/defaults.h"
#include "policy/load.h"
#include "protect/vouch.h"
#include "session/state.h"

int main(int argc, char **argv)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    const char *home = getenv("HOME");
    if (argc < 3 || !here || !home)
        return 2;
    AUTO_FREE char *path = path_clean(here, argv[2]);
    AUTO_HELD_VERSION struct held_version version = {0};
    AUTO(policy_free) struct policy policy = {0};
    struct session *session = NULL;
    struct error error;
    (void)signal(SIGPIPE, SIG_IGN);
    policy_init(&policy, here, home);
    limits_apply_defaults(&policy.limits);
    version.mode = text_equal(argv[1], "absent") ? 0 : S_IFREG | (argc > 3 ? 0755 : 0644);
    if (fd_read_all(STDIN_FILENO, HELD_SIZE_LIMIT, &version.bytes) < 0 ||
        session_open(&policy, SESSION_CALL, &session, &error) < 0)
        return 2;
    if (text_equal(argv[1], "remember"))
        vouch_remember(&session->workspace, path, &version);
    puts(vouch_is_users_own(&session->workspace, path, &version) ? "yes" : "no");
    session_close(session);
    return 0;
}
