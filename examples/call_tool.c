/* Makes one tool call in the current folder, and asks on standard input before it may write.
 *
 *     cc call_tool.c $(pkg-config --cflags --libs stile) -o call_tool
 *     ./call_tool terminal '{"command": "touch hello && ls"}'
 */
#include <stdio.h>
#include <stdlib.h>

#include <stile.h>

static stile_answer ask(void *context, const stile_question *question)
{
    char line[64];
    (void)context;
    fprintf(stderr, "%s\nAccess: %s\n%s\nAllow? [y/N] ", stile_question_subject(question),
            stile_question_access(question), stile_question_detail(question));
    return fgets(line, sizeof line, stdin) && line[0] == 'y' ? STILE_ALLOW_ONCE : STILE_DENY;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: call_tool TOOL JSON\n");
        return 2;
    }

    const char *const flags[] = {"--ask", NULL};
    char *error;
    stile_session *session = stile_open(flags, &error);
    if (!session) {
        fprintf(stderr, "call_tool: %s\n", error ? error : "out of memory");
        free(error);
        return 2;
    }
    stile_set_approver(session, ask, NULL);

    stile_call *call = stile_call_new(session, argv[1], argv[2]);
    stile_status status = stile_call_run(call);
    puts(stile_call_text(call));

    stile_call_free(call);
    stile_close(session);
    return status == STILE_OK ? 0 : 1;
}
