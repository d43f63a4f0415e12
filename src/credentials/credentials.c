#include "credentials/state.h"

#include <errno.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "credentials/sources.h"
#include "credentials/trust.h"
#include "net/forward.h"
#include "policy/decide.h"
#include "policy/reach.h"
#include "view/git_identity.h"
#include "workspace/environment.h"

#define STEP "read secret"
#define AGENT_SOCKET "ssh-agent"

/* The files with the values of the secrets that are in variables. */
struct taken {
    int fds[SECRETS_MAX];
    size_t count;
};

static void taken_free(struct taken *taken)
{
    while (taken->count)
        fd_close(&taken->fds[--taken->count]);
}

static int take_variables(const struct policy *policy, struct taken *taken, struct error *error)
{
    AUTO_JSON json_t *document = policy_credentials(policy, false);
    AUTO_BROKER_CONFIG struct broker_config all = {0};
    int r = broker_config_read(document, &all, error);
    if (r < 0)
        return r;
    taken->count = all.secret_count;
    return sources_take_variables(&all, &policy->env, taken->fds, error);
}

static int make_file(const struct buf *content, struct error *error)
{
    AUTO_CLOSE int fd = memfd_create("broker", MFD_CLOEXEC);
    if (fd < 0 || fd_write_all(fd, content->data, content->length) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return error_system(error, "start " BROKER_PROGRAM, "cannot make a file in memory");
    return fd_take(&fd);
}

static int start_broker(struct credentials *credentials, const json_t *document, struct error *error)
{
    AUTO_BUF struct buf text = {0}, pem = {0};
    AUTO_CLOSE int config = -1, roots = -1, bundle = -1, store = -1;
    int r;
    json_add_compact(&text, document);
    if ((r = config = make_file(&text, error)) < 0)
        return r;
    if (credentials->config.binding_count &&
        ((r = trust_gather(credentials->workspace, &pem, error)) < 0 ||
         (r = roots = make_file(&pem, error)) < 0 ||
         (r = bundle = session_folder_create(&credentials->folder, TRUST_BUNDLE, error)) < 0 ||
         (r = store = session_folder_create(&credentials->folder, TRUST_JAVA_STORE, error)) < 0))
        return r;
    struct broker_settings settings = {&credentials->config,
                                       credentials->journal,
                                       {config, roots, bundle, store},
                                       credentials_decide,
                                       credentials_note_unfit,
                                       credentials,
                                       credentials->policy->waive_namespaces};
    return broker_start(&settings, &credentials->broker, error);
}

static int hand_over(struct credentials *credentials, size_t index, int *taken, struct error *error)
{
    const struct secret *secret = &credentials->config.secrets[index];
    AUTO_FREE char *source = source_describe(secret), *text = NULL;
    AUTO_CLOSE int value = source_is_variable(secret)
                               ? fd_take(taken)
                               : source_open(secret, &credentials->workspace->roots, -1, error);
    if (value < 0 && source_is_variable(secret)) {
        (void)error_set(error, ENOKEY, STEP, "%s is not set", source);
        return error_remedy(error, "Export it where stile is started. --secret takes its name, without a $");
    }
    int r = value < 0 ? value : broker_give(credentials->broker, index, value, error);
    if (r == 0 && (r = broker_await_placeholder(credentials->broker, index, &text, error)) == -EINVAL)
        return error_set(error, EINVAL, STEP, "%s cannot be used: %s %.100s", secret->name, source, text);
    if (r == 0)
        strv_add_owned(&credentials->placeholders, TAKE(text));
    credentials->fresh_until[index] = clock_now() + secret->lifetime;
    return r;
}

static int fill(struct credentials *credentials, struct taken *taken, struct error *error)
{
    const struct policy *policy = credentials->policy;
    AUTO_JSON json_t *document = policy_credentials(policy, true);
    int listener = -1, r;
    if ((r = broker_config_read(document, &credentials->config, error)) < 0 ||
        (policy_can_give(policy, CAP_SSH) &&
         (r = ssh_setup_make(credentials->workspace, &policy->credentials, &credentials->config, document,
                             &credentials->ssh, error)) < 0) ||
        (r = session_folder_open(credentials->workspace, &credentials->folder, error)) < 0 ||
        (r = start_broker(credentials, document, error)) < 0)
        return r;
    for (size_t i = 0; i < credentials->config.secret_count; i++)
        if ((r = hand_over(credentials, i, &taken->fds[i], error)) < 0)
            return r;
    if (credentials->ssh.agent &&
        (listener = session_folder_listen(&credentials->folder, AGENT_SOCKET, error)) < 0)
        return listener;
    return broker_serve(credentials->broker, listener, credentials->ssh.agent, error);
}

int credentials_open(const struct policy *policy, const struct workspace *workspace,
                     const struct net_hooks *hooks, struct credentials **credentials, struct error *error)
{
    AUTO(taken_free) struct taken taken = {.count = 0};
    int r = policy->credentials.secrets ? take_variables(policy, &taken, error) : 0;
    if (r < 0 || !policy_can_give(policy, CAP_SECRETS | CAP_SSH))
        return r;
    struct credentials *made = xalloc(sizeof *made);
    *made = (struct credentials){policy, workspace, *hooks, net_journal_open(hooks)};
    if ((r = fill(made, &taken, error)) < 0)
        credentials_close(made);
    else
        *credentials = made;
    return r;
}

void credentials_close(struct credentials *credentials)
{
    if (!credentials)
        return;
    broker_close(credentials->broker);
    net_journal_close(credentials->journal);
    session_folder_close(&credentials->folder);
    ssh_setup_free(&credentials->ssh);
    broker_config_free(&credentials->config);
    strv_free(&credentials->placeholders);
    strv_free(&credentials->approved);
    strv_free(&credentials->declined);
    free(credentials);
}

const struct broker_config *credentials_config(const struct credentials *credentials)
{
    return credentials ? &credentials->config : NULL;
}

struct broker *credentials_broker(const struct credentials *credentials)
{
    return credentials ? credentials->broker : NULL;
}

struct net_journal *credentials_journal(const struct credentials *credentials)
{
    return credentials ? credentials->journal : NULL;
}

void credentials_add_system(const struct credentials *credentials, struct view *system)
{
    AUTO_BUF struct buf lines = {0};
    if (!credentials || !credentials->policy->network.open)
        return;
    forward_add_names(&credentials->config, &lines);
    view_extend_file(system, "/etc/hosts", buf_text(&lines));
}

/* git is given the placeholder of the first secret that a host takes in Authorization. */
static void add_git_helpers(const struct credentials *credentials, struct view *base)
{
    const struct broker_config *config = &credentials->config;
    AUTO_BUF struct buf text = {0};
    for (const struct binding *one = config->bindings; one < config->bindings + config->binding_count;
         one++) {
        AUTO_FREE char *authority = binding_authority(one);
        STRV_FOREACH (header, &one->headers)
            if (strcasecmp(header, "Authorization") == 0 && !one->other_requests)
                buf_format(&text,
                           "[credential \"http%s://%s\"]\n\thelper = \"!f() { [ $1 != get ] || "
                           "{ echo username=%s; echo password=%s; }; }; f\"\n",
                           one->is_cleartext ? "" : "s", authority, one->user,
                           credentials->placeholders.items[one->secret]);
    }
    view_extend_file(base, GIT_SETTINGS_PATH, buf_text(&text));
}

/* As with `git -c`, these come before a repository's own settings. */
static void force_signing(struct strv *environment)
{
    const char *given = "";
    STRV_FOREACH (variable, environment)
        given = text_after(variable, "GIT_CONFIG_PARAMETERS=") ?: given;
    AUTO_FREE char *assignment =
        xformat("GIT_CONFIG_PARAMETERS='commit.gpgsign=true' 'tag.forcesignannotated=true'%s%s",
                given[0] ? " " : "", given);
    environment_set(environment, assignment);
}

void credentials_list_placeholders(const struct credentials *credentials, struct strv *environment)
{
    for (size_t i = 0; credentials && i < credentials->config.secret_count; i++)
        environment_put(environment, credentials->config.secrets[i].name, credentials->placeholders.items[i]);
}

void credentials_add_base(const struct credentials *credentials, struct view *base, struct strv *environment)
{
    if (!credentials)
        return;
    view_add(base, VIEW_SESSION, SESSION_FOLDER, credentials->folder.path);
    if (credentials->config.binding_count) {
        trust_add_view(&credentials->folder, base);
        trust_add_variables(environment);
        add_git_helpers(credentials, base);
    }
    credentials_list_placeholders(credentials, environment);
    if (credentials->ssh.agent) {
        ssh_setup_add_view(&credentials->ssh, base);
        environment_set(environment, "SSH_AUTH_SOCK=" SESSION_FOLDER "/" AGENT_SOCKET);
        if (credentials->policy->credentials.sign_commits)
            force_signing(environment);
    }
}

void credentials_list_enforced(const struct credentials *credentials, struct strv *enforced)
{
    if (credentials && credentials->config.binding_count)
        strv_add_once(enforced, "secret-broker");
    if (credentials && credentials->ssh.agent)
        strv_add_once(enforced, "ssh-agent-filter");
}

void credentials_diagnose(const struct credentials *credentials, struct health_report *report)
{
    const struct broker_config *config = broker_config(credentials_broker(credentials));
    for (size_t i = 0; i < config->binding_count; i++) {
        const struct binding *binding = &config->bindings[i];
        const struct secret *secret = &config->secrets[binding->secret];
        AUTO_FREE char *source = source_describe(secret), *authority = binding_authority(binding);
        AUTO_FREE char *headers = strv_join(&binding->headers, " or ");
        AUTO_FREE char *detail =
            xformat("%s, from %s, goes to %s in %s%s%s", secret->name, source, authority, headers,
                    binding->preset ? ", under the preset " : "", binding->preset ?: "");
        report->add(report, "secret", HEALTH_OK, detail, NULL);
    }
    if (credentials && credentials->ssh.agent)
        report->add(report, "ssh", HEALTH_OK,
                    "the agent answers, and every key that the policy needs is known", NULL);
}
