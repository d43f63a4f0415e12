#include "agent/setup.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/access.h"
#include "agent/control.h"
#include "agent/home.h"
#include "agent/survey.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "helpers/shell/protocol.h"
#include "session/run.h"

/* Claude Code remembers a key by so many of its last letters. */
#define PLACEHOLDER_END 20

/* What agents read to know their terminal and editor. */
static const char *const passed[] = {"TERM_PROGRAM", "TERM_PROGRAM_VERSION", "COLORFGBG", "EDITOR", "VISUAL"};

struct filling {
    struct agent_setup *setup;
    json_t *words; /* what each ${name} stands for */
    json_t *files;
};

static void define(struct filling *filling, const char *name, const char *value)
{
    AUTO_FREE char *quoted = xformat("%s_quoted", name);
    AUTO_JSON json_t *text = json_text(value ? value : "");
    AUTO_BUF struct buf as_json = {0};
    json_add_compact(&as_json, text);
    json_object_set(filling->words, name, text);
    json_object_set_new(filling->words, quoted, json_text(as_json.data));
}

static char *expand(const struct filling *filling, const char *text)
{
    struct buf whole = {0};
    while (*text) {
        size_t length = text_after(text, "${") ? strcspn(text, "}") : 0;
        const char *value = length && text[length]
                                ? json_string_value(json_object_getn(filling->words, text + 2, length - 2))
                                : NULL;
        if (value)
            buf_add_text(&whole, value);
        else
            buf_add_char(&whole, *text);
        text += value ? length + 1 : 1;
    }
    return buf_take(&whole);
}

static json_t *expand_value(const struct filling *filling, json_t *value)
{
    const char *key;
    json_t *item, *copy = json_is_object(value) ? json_object() : json_is_array(value) ? json_array() : NULL;
    size_t index;
    json_object_foreach (value, key, item) {
        AUTO_FREE char *name = expand(filling, key);
        json_object_set_new(copy, name, expand_value(filling, item));
    }
    json_array_foreach (value, index, item)
        json_array_append_new(copy, expand_value(filling, item));
    AUTO_FREE char *text = json_is_string(value) ? expand(filling, json_string_value(value)) : NULL;
    return copy ? copy : text ? json_text(text) : json_incref(value);
}

static void apply(struct filling *filling, const json_t *settings)
{
    const char *name;
    json_t *value;
    MEMBER_FOREACH(argument, settings, "args")
    strv_add_owned(&filling->setup->arguments, expand(filling, json_string_value(argument)));
    json_object_foreach (json_object_get(settings, "env"), name, value) {
        AUTO_FREE char *text = expand(filling, json_string_value(value));
        strv_format(&filling->setup->environment, "%s=%s", name, text);
    }
    json_object_foreach (json_object_get(settings, "files"), name, value) {
        if (!json_object_get(value, "set"))
            continue;
        AUTO_JSON json_t *changes = expand_value(filling, json_object_get(value, "set"));
        if (!json_is_object(json_object_get(filling->files, name)))
            json_object_set_new(filling->files, name, json_object());
        json_object_update_recursive(json_object_get(filling->files, name), changes);
    }
}

static void apply_provider(struct filling *filling, const json_t *profile, const json_t *found,
                           const struct session *session)
{
    const char *name = member_text(found, "name"),
               *placeholder = name ? session_variable(session, name) : NULL;
    size_t length = placeholder ? strlen(placeholder) : 0;
    define(filling, "url", member_text(found, "url"));
    define(filling, "placeholder", placeholder);
    define(filling, "placeholder_end",
           length > PLACEHOLDER_END ? placeholder + length - PLACEHOLDER_END : placeholder);
    if (member_text(found, "url"))
        apply(filling, json_object_get(access_provider(profile, found), "with_url"));
    apply(filling, access_key(profile, found));
}

static void pass(struct agent_setup *setup, const char *name)
{
    if (getenv(name))
        strv_format(&setup->environment, "%s=%s", name, getenv(name));
}

static int add_shell(const struct session *session, struct agent_setup *setup, struct error *error)
{
    AUTO_FREE char *helper = NULL, *shown = path_join(setup->folder.path, "shown");
    int folder = setup->folder.fd, r = program_find_helper(SHELL_PROGRAM, &helper, error);
    if (r < 0)
        return r;
    if (mkdirat(folder, "shown", 0700) < 0 || mkdirat(folder, "shown/bin", 0700) < 0 ||
        mkdirat(folder, "home", 0700) < 0 || fchmodat(folder, "shown", 0755, 0) < 0 ||
        fchmodat(folder, "shown/bin", 0755, 0) < 0 ||
        mknodat(folder, "shown/bin/bash", S_IFREG | 0600, 0) < 0 ||
        symlinkat(session_shell(session), folder, "shown/" SHELL_REAL_NAME) < 0)
        return error_system(error, "make the agent's folders", "%s", shown);
    if ((r = setup->shell_socket = session_folder_listen(&setup->folder, "shown/" SHELL_SOCKET_NAME, error)) <
            0 ||
        (r = setup->control_socket = session_folder_listen(&setup->folder, CONTROL_SOCKET_NAME, error)) < 0)
        return r;
    view_add(&setup->view, VIEW_SESSION, SHELL_FOLDER, shown);
    view_add(&setup->view, VIEW_READ, SHELL_PATH, helper);
    strv_format(&setup->environment, "PATH=" SHELL_BIN ":%s", session_variable(session, "PATH"));
    strv_add(&setup->environment, "SHELL=" SHELL_PATH);
    return 0;
}

int agent_setup_make(const json_t *profile, const json_t *survey, const struct policy *policy,
                     const struct session *session, struct agent_setup *setup, struct error *error)
{
    const struct workspace *workspace = session_workspace(session);
    AUTO_JSON json_t *words = json_object(), *files = json_deep_copy(json_object_get(survey, "files"));
    struct filling filling = {setup, words, files};
    int r;
    *setup = (struct agent_setup){.shell_socket = -1, .control_socket = -1};
    if ((r = session_folder_open(workspace, &setup->folder, error)) < 0 ||
        (r = add_shell(session, setup, error)) < 0)
        return r;
    for (size_t i = 0; i < COUNT(passed); i++)
        pass(setup, passed[i]);
    MEMBER_FOREACH(name, profile, "pass")
    pass(setup, json_string_value(name));
    define(&filling, "home", workspace->home);
    define(&filling, "workspace", workspace->path);
    apply(&filling, profile);
    if (policy->mode != MODE_ASK)
        apply(&filling, json_object_get(profile, "unattended"));
    MEMBER_FOREACH(found, survey, "providers")
    apply_provider(&filling, profile, found, session);
    AUTO_FREE char *folder = path_join(setup->folder.path, "home");
    MEMBER_FOREACH(note, survey, "notes")
    strv_add(&setup->notes, json_string_value(note));
    survey_list_key_files(profile, policy->home, &setup->key_files);
    return home_make(&(struct agent_home){profile, workspace, folder, &setup->view, &setup->notes,
                                          &setup->key_files, session_visible(session)},
                     files, error);
}

void agent_setup_free(struct agent_setup *setup)
{
    fd_close(&setup->shell_socket);
    fd_close(&setup->control_socket);
    session_folder_close(&setup->folder);
    view_free(&setup->view);
    strv_free(&setup->environment);
    strv_free(&setup->arguments);
    strv_free(&setup->notes);
    strv_free(&setup->key_files);
}
