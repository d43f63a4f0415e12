/* `stile claude` and its like: a whole agent in one sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/access.h"
#include "agent/server.h"
#include "agent/survey.h"
#include "agent/version.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/agent_report.h"
#include "cli/commands.h"
#include "cli/front.h"
#include "helpers/shell/protocol.h"
#include "policy/decide.h"

#define STEP "start the agent"
#define NO_PROFILE "{\"version\": 1, \"name\": \"agent\"}"
#define ALL_ASKED \
    (CAP_WORKSPACE_WRITE | CAP_GIT_WRITE | CAP_NETWORK | CAP_SECRETS | CAP_REMOTE_WRITE | CAP_SSH)

#define ABOUT                                                                                               \
    "Its key stays outside, and the commands of its $SHELL are recorded and can be undone. Without a mode " \
    "it asks "                                                                                              \
    "for\n"                                                                                                 \
    "one, or is --safe if there is no terminal. `stile allow` widens its reach while it runs.\n\n"

static const char own_help[] = "Usage: stile %s [POLICY] [--print-profile] [-- ARG...]\n\n"
                               "Runs that agent in the sandbox, with your settings and login.\n" ABOUT
                               "  --print-profile              Print its profile, to start your own from\n\n"
                               "  stile %s --auto --allow-host registry.example.org\n";
static const char other_help[] =
    "Usage: stile agent [POLICY] [--profile FILE] -- COMMAND [ARG...]\n\n"
    "Runs any agent in the sandbox. A profile says where its key and settings are.\n" ABOUT
    "  --profile FILE               The agent's profile\n\n"
    "  stile agent --auto --secret OPENAI_API_KEY@api.openai.com -- aider\n";

struct launch {
    struct policy policy;
    struct strv words; /* the operator's */
    const char *profile_file;
    bool prints_profile;
    json_t *profile, *survey;
    char *program;
    const char *name;
    struct strv models;
};

static void launch_free(struct launch *launch)
{
    policy_free(&launch->policy);
    strv_free(&launch->words);
    json_decref(launch->profile);
    json_decref(launch->survey);
    free(launch->program);
    strv_free(&launch->models);
}

static int parse(char **argv, const char *mode, const char *directory, struct launch *launch)
{
    bool is_other = !profile_built_in(argv[0]);
    const struct own_option own[] = {
        is_other ? (struct own_option){"--profile", .value = &launch->profile_file}
                 : (struct own_option){"--print-profile", .set = &launch->prints_profile},
        {0}};
    AUTO_FREE char *help = is_other ? xstrdup(other_help) : xformat(own_help, argv[0], argv[0]);
    struct options options = {help, own, .mode = mode, .directory = directory, .starts_agent = true};
    int argc = 0;
    while (argv[argc])
        argc++;
    policy_free(&launch->policy);
    strv_free(&launch->words);
    return options_parse(&options, argc, argv, &launch->policy, &launch->words);
}

/* NULL if this folder has limits that the repository's root would not have. */
static char *find_root(const struct policy *policy)
{
    AUTO(workspace_close) struct workspace workspace = {0};
    AUTO_FREE char *own = path_join(policy->workspace, ".stile.json");
    if (policy->writable.count || access(own, F_OK) == 0)
        return NULL;
    return open_workspace(policy, &workspace, &(struct error){0}) < 0 || !workspace.repo
               ? NULL
               : xstrdup(workspace.repo);
}

static char *list_shown(const struct policy *policy)
{
    AUTO_STRV struct strv paths = {0};
    strv_add_all(&paths, &policy->read);
    strv_add_all(&paths, &policy->add_dirs);
    return strv_join(&paths, "\n");
}

/* Relative paths start at the workspace, and the operator wrote them for the folder that is left. */
static int move_to_root(char **argv, const char *mode, const char *root, struct launch *launch)
{
    struct policy *policy = &launch->policy;
    AUTO_STRV struct strv hide = {0}, protect = {0};
    AUTO_FREE char *before = list_shown(policy);
    strv_add_all(&hide, &policy->hide);
    STRV_FOREACH (path, &policy->protect)
        strv_add_owned(&protect, path_clean(policy->workspace, path));
    int status = parse(argv, mode, root, launch);
    if (status != OPTIONS_CONTINUE)
        return status;
    strv_add_all(&policy->hide, &hide);
    strv_add_all(&policy->protect, &protect);
    AUTO_FREE char *after = list_shown(policy);
    return text_equal(before, after)
               ? OPTIONS_CONTINUE
               : complain("a relative --read or --add-dir would name another path in %s. Give its whole path",
                          root);
}

/* What the flags leave open is asked on the terminal, and then read as if it had been given. */
static int complete_policy(char **argv, struct launch *launch)
{
    static const char *const modes[] = {"auto", "ask", "safe", NULL}, *const places[] = {"yes", "no", NULL};
    const struct policy *policy = &launch->policy;
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return OPTIONS_CONTINUE;
    AUTO_FREE char *root = policy->workspace_was_named ? NULL : find_root(policy),
                   *shown = text_visible(root ? root : "");
    AUTO_FREE char *offer = xformat(
        "stile: this is one folder of the repository in %s.\nWork in all of it? [Y] yes, [n] no: ", shown);
    int place = root ? terminal_choose(offer, places, 0) : 1;
    int mode =
        place < 0 || policy->mode_was_chosen
            ? 0
            : terminal_choose("stile: what may the agent do here? (--auto, --ask or --safe answers this)\n"
                              "  1) auto   change the project without asking; it can be undone\n"
                              "  2) ask    the same, with the agent's own prompts\n"
                              "  3) safe   only read\nMode [1, 2, 3; default 3]: ",
                              modes, 2);
    if (place < 0 || mode < 0)
        return complain("cancelled: the agent was not started");
    const char *chosen = policy->mode_was_chosen ? NULL : modes[mode];
    if (place == 0)
        return move_to_root(argv, chosen, root, launch);
    return chosen ? parse(argv, chosen, NULL, launch) : OPTIONS_CONTINUE;
}

static int load_profile(const char *command, struct launch *launch, struct error *error)
{
    const char *file = launch->profile_file, *text = profile_built_in(command) ?: NO_PROFILE;
    AUTO_BUF struct buf content = {0};
    int r = file ? file_read(AT_FDCWD, file, PROFILE_SIZE_MAX, &content) : 0;
    if (r < 0)
        return error_from(error, r, "read profile", "%s", file);
    AUTO_FREE char *current = realpath(".", NULL),
                   *whole = file ? path_clean(current ? current : "/", file) : NULL;
    /* Like a policy file, it is protected from the agent. */
    if (file)
        strv_add_once(&launch->policy.files, whole);
    return profile_read(file ? file : command, file ? buf_text(&content) : text,
                        file ? content.length : strlen(text), &launch->profile, error);
}

static int find_program(struct launch *launch, const char *name, struct error *error)
{
    AUTO_STRV struct strv roots = {0};
    strv_add_owned(&roots, realpath(launch->policy.workspace, NULL) ?: xstrdup(launch->policy.workspace));
    AUTO_FREE char *path = path_join(launch->policy.workspace, name);
    if ((launch->program = strchr(name, '/') ? realpath(path, NULL) : program_find(name, &roots)))
        return 0;
    const char *install = member_text(launch->profile, "install");
    (void)error_set(error, ENOENT, STEP,
                    strchr(name, '/') ? "there is no %s" : "there is no %s on PATH, outside the workspace",
                    name);
    return install ? error_remedy(error, "Install it: %s", install) : -ENOENT;
}

static void check_version(const struct launch *launch)
{
    const char *tested = member_text(launch->profile, "tested");
    AUTO_FREE char *version = tested ? agent_version(launch->program) : NULL;
    if (tested && (!version || !text_after(version, tested)))
        complain("note: the profile was tested with %s %sx, and this is %s%s. It is confined all the same, "
                 "but its "
                 "settings or login may not be found, and its commands may be logged with text of its own",
                 launch->name, tested, version ? "version " : "an unknown version", version ? version : "");
}

/* In every mode the agent needs its model. Safe mode gives it nothing else. */
static int add_model(struct launch *launch, struct error *error)
{
    struct policy *policy = &launch->policy;
    if (policy->stage)
        return error_set(error, EINVAL, STEP,
                         "--stage cannot hold back an agent's changes; `stile undo` takes them back");
    if (json_object_get(launch->profile, "providers") && !policy_can_give(policy, CAP_NETWORK))
        policy_drop_network(policy);
    if (json_object_get(launch->profile, "providers") && !policy_can_give(policy, CAP_SECRETS))
        policy_drop_secrets(policy);
    int r = access_add(launch->profile, launch->survey, launch->program, policy, &launch->models, error);
    policy->network.may_grow = true;
    if (r < 0 || !launch->models.count)
        return r;
    if (policy->network.off || policy->revoked & (CAP_NETWORK | CAP_SECRETS))
        return error_set(error, EPERM, STEP, "%s needs its model, and %s keeps it from that", launch->name,
                         policy->network.off ? "--no-network" : "--revoke");
    policy->granted |= CAP_NETWORK | CAP_SECRETS;
    return 0;
}

/* The repository above the workspace is shown without the operator's having named it. */
static int check_repository(const struct launch *launch, const struct workspace *workspace,
                            struct error *error)
{
    AUTO_STRV struct strv files = {0};
    survey_list_key_files(launch->profile, launch->policy.home, &files);
    STRV_FOREACH (file, &files)
        if (workspace->repo && path_beneath(file, workspace->repo) &&
            !path_within(file, &workspace->hidden)) {
            (void)error_set(error, EPERM, STEP,
                            "its key may be in %s, which it could read as part of the repository", file);
            return error_remedy(error, "Keep that outside the repository, or --hide it");
        }
    return 0;
}

/* Some of the agent's own flags clash with those that the profile adds. */
static int check_words(const struct launch *launch, const json_t *settings, struct error *error)
{
    const char *pattern;
    json_t *reason;
    json_object_foreach (json_object_get(settings, "refuse"), pattern, reason)
        for (size_t i = 1; i < launch->words.count; i++)
            if (text_matches_any(launch->words.items[i], (const char *const[]){pattern, NULL}))
                return error_set(error, EINVAL, STEP, "%s cannot be passed: %s", launch->words.items[i],
                                 json_string_value(reason));
    return 0;
}

static int prepare(const char *command, struct launch *launch, struct error *error)
{
    int r = load_profile(command, launch, error);
    if (r < 0)
        return r;
    const char *own = member_text(launch->profile, "command");
    if (profile_built_in(command) || (own && (!launch->words.count || launch->words.items[0][0] == '-'))) {
        struct strv words = {0};
        strv_add(&words, own);
        strv_add_all(&words, &launch->words);
        strv_free(&launch->words);
        launch->words = words;
    }
    if (!launch->words.count)
        return error_set(error, EINVAL, STEP, "name it after --, as in: stile agent --auto -- aider");
    launch->name = path_name(launch->words.items[0]);
    launch->policy.mediate = true;
    launch->policy.login_shell = SHELL_PATH;
    AUTO(workspace_close) struct workspace workspace = {0};
    const json_t *unattended =
        launch->policy.mode == MODE_ASK ? NULL : json_object_get(launch->profile, "unattended");
    if ((r = check_words(launch, launch->profile, error)) < 0 ||
        (r = check_words(launch, unattended, error)) < 0 ||
        (r = find_program(launch, launch->words.items[0], error)) < 0 ||
        (r = open_workspace(&launch->policy, &workspace, error)) < 0 ||
        (r = survey_take(launch->profile, launch->policy.home, &workspace, &launch->survey, error)) < 0 ||
        (r = check_repository(launch, &workspace, error)) < 0)
        return r;
    return add_model(launch, error);
}

/* The one question of ask mode. From then on the agent has the terminal. */
static bool is_confirmed(struct launch *launch, const char *access)
{
    bool interrupted;
    enum answer answer = terminal_ask(&(struct question){launch->name, access}, -1, &interrupted);
    if (answer == ANSWER_NOBODY && !interrupted)
        complain("denied: --ask needs a terminal, to confirm that %s may %s. --auto or --safe needs none",
                 launch->name, access);
    else if (answer != ANSWER_ONCE)
        complain("denied: the agent was not started");
    launch->policy.granted |= ALL_ASKED;
    return answer == ANSWER_ONCE;
}

static int run_in(struct session *session, const struct launch *launch, struct agent_setup *setup,
                  const char *access)
{
    struct steps *steps = steps_new(session, launch->name);
    struct agent_server *server = NULL;
    AUTO(result_free) struct result result = {0};
    AUTO_STRV struct strv argv = {0}, flags = {0};
    struct error error;
    strv_add(&argv, launch->words.items[0]);
    strv_add_all(&argv, &setup->arguments);
    for (size_t i = 1; i < launch->words.count; i++)
        strv_add(&argv, launch->words.items[i]);
    if (agent_server_open(launch->profile, setup, steps, &server, &error) < 0) {
        result_fail(&result, STATUS_FAILED, &error);
    } else {
        AUTO(terminal_caller_close) struct caller caller;
        terminal_caller_open(&caller);
        complain("%s may %s", launch->name, access);
        STRV_FOREACH (note, &setup->notes)
            complain("note: %s", note);
        struct agent_run run = {launch->name, &setup->view, &setup->environment, steps,
                                agent_server_watch(server)};
        front_run(session, &(struct run_request){argv.items, .streams = RUN_STREAM, .agent = &run}, NULL,
                  &caller, &result);
    }
    agent_server_close(server);
    steps_list_flags(steps, &flags);
    steps_free(steps);
    if (result.reason)
        complain("%s: %s", status_name(result.status), result.reason);
    if (result.ran)
        agent_print_summary(launch->name, session_workspace(session), &result, &flags);
    return front_exit_status(&result);
}

static int run(struct launch *launch)
{
    AUTO_FREE char *access = agent_describe_access(&launch->policy, &launch->models);
    struct session *session = NULL;
    struct agent_setup setup;
    struct error error;
    check_version(launch);
    if (launch->policy.mode == MODE_ASK && !is_confirmed(launch, access))
        return EXIT_REFUSED;
    if (front_open(&launch->policy, SESSION_AGENT, &session, &error) < 0)
        return complain_error(&error);
    int status =
        agent_setup_make(launch->profile, launch->survey, &launch->policy, session, &setup, &error) < 0
            ? complain_error(&error)
            : run_in(session, launch, &setup, access);
    agent_setup_free(&setup);
    front_close(session);
    return status;
}

int command_agent(int argc, char **argv)
{
    AUTO(launch_free) struct launch launch = {0};
    struct error error;
    int status = argc > 0 ? parse(argv, NULL, NULL, &launch) : EXIT_REFUSED;
    if (status == OPTIONS_CONTINUE && launch.prints_profile)
        return fputs(profile_built_in(argv[0]), stdout) < 0 || fflush(stdout) ? EXIT_REFUSED : 0;
    if (status != OPTIONS_CONTINUE || (status = complete_policy(argv, &launch)) != OPTIONS_CONTINUE)
        return status;
    return prepare(argv[0], &launch, &error) < 0 ? complain_error(&error) : run(&launch);
}
