#include "session/client_path.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "session/run.h"
#include "workspace/environment.h"

static bool has_program(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    return name[0] && !strchr(name, '/') && access(path, X_OK) == 0;
}

/* Its name for a note, to be freed, if it exists and the session does not show it. */
static char *name_unshown(const struct call *call, const char *folder)
{
    AUTO_FREE char *real = folder[0] == '/' ? realpath(folder, NULL) : NULL;
    return real && !path_within(real, session_visible(call->session)) ? text_visible(folder) : NULL;
}

static void check_shown(const struct call *call, const char *program, const char *folder)
{
    bool is_used = has_program(folder, program);
    STRV_FOREACH (name, &call->decision.programs)
        is_used = is_used || has_program(folder, name);
    AUTO_FREE char *shown = is_used ? name_unshown(call, folder) : NULL;
    if (!shown)
        return;
    strv_format(
        &call->tool.result->notes,
        "%s is on your PATH and has a program that the command names, but the session does not show it. "
        "Start the session again from here.",
        shown);
}

void client_path_merge(struct call *call, const char *program, struct strv *environment)
{
    const char *wanted = environment_get(environment, "PATH"),
               *own = session_variable(call->session, "PATH") ?: "";
    AUTO_STRV struct strv given = {0}, known = {0}, merged = {0};
    if (!wanted || text_equal(wanted, own))
        return;
    strv_split(&given, wanted, ':');
    strv_split(&known, own, ':');
    size_t next = 0;
    STRV_FOREACH (folder, &given) {
        if (!strv_has(&known, folder)) {
            strv_add(&merged, folder);
            check_shown(call, program, folder);
        }
        while (!strv_has(&merged, folder))
            strv_add(&merged, known.items[next++]);
    }
    while (next < known.count)
        strv_add(&merged, known.items[next++]);
    call->search_path = strv_join(&merged, ":");
    environment_put(environment, "PATH", call->search_path);
}

void client_path_check_others(const struct call *call, const struct strv *environment)
{
    static const char *const names[] = {"PYTHONPATH",        "NODE_PATH", "PERL5LIB",     "RUBYLIB",
                                        "CLASSPATH",         "CPATH",     "LIBRARY_PATH", "PKG_CONFIG_PATH",
                                        "CMAKE_PREFIX_PATH", NULL};
    for (const char *const *name = names; *name && text_equal(call->decision.class_name, "complex"); name++) {
        AUTO_STRV struct strv given = {0}, known = {0};
        strv_split(&given, environment_get(environment, *name) ?: "", ':');
        strv_split(&known, session_variable(call->session, *name) ?: "", ':');
        STRV_FOREACH (folder, &given) {
            AUTO_FREE char *shown = strv_has(&known, folder) ? NULL : name_unshown(call, folder);
            if (shown)
                strv_format(
                    &call->tool.result->notes,
                    "%s is on your %s, but the session does not show it. Start the session again from here.",
                    shown, *name);
        }
    }
}
