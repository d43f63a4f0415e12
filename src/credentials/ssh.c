#include "credentials/ssh.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "credentials/host_command.h"
#include "view/git_identity.h"

#define STEP "set up ssh"
#define TEXT_MAX MIB
#define BASE64_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="

/* Returns its exit status. */
static int run_for_lines(const struct workspace *workspace, const char *const *argv, struct strv *lines,
                         struct error *error)
{
    AUTO_STRV struct strv words = {0};
    AUTO_BUF struct buf text = {0};
    AUTO_CLOSE int output = -1;
    while (*argv)
        strv_add(&words, *argv++);
    int status = host_command_run(&words, &workspace->roots, -1, &output, error);
    if (status == -ENOENT)
        return error_remedy(error, "Install OpenSSH's client");
    if (status >= 0 && (lseek(output, 0, SEEK_SET) < 0 || fd_read_all(output, TEXT_MAX, &text) < 0))
        return error_set(error, EIO, STEP, "cannot read what %s printed", words.items[0]);
    strv_split(lines, buf_text(&text), '\n');
    return status;
}

/* "TYPE BASE64", from a line that has them after `skipped` words. To be freed; NULL if it has no key. */
static char *key_in(const char *line, size_t skipped)
{
    for (line += strspn(line, " \t"); skipped; skipped--) {
        line += strcspn(line, " \t");
        line += strspn(line, " \t");
    }
    size_t type = strspn(line, BASE64_LETTERS "-@.");
    const char *key = line + type + strspn(line + type, " \t");
    if (!text_after(key, "AAAA"))
        return NULL;
    return xformat("%.*s %.*s", (int)type, line, (int)strspn(key, BASE64_LETTERS), key);
}

static void append_key(json_t *list, const char *key)
{
    json_array_append_new(list, json_string(strchr(key, ' ') + 1));
}

/* The lines of ssh-keygen -F are those of known_hosts. */
static int look_up(const struct workspace *workspace, const char *name, struct strv *keys,
                   struct strv *revoked, struct error *error)
{
    AUTO_FREE char *own = path_join(workspace->home, ".ssh/known_hosts");
    const char *files[] = {own, "/etc/ssh/ssh_known_hosts"};
    for (size_t i = 0; i < COUNT(files); i++) {
        AUTO_STRV struct strv lines = {0};
        const char *argv[] = {"ssh-keygen", "-F", name, "-f", files[i], NULL};
        int r = access(files[i], R_OK) < 0 ? 0 : run_for_lines(workspace, argv, &lines, error);
        if (r < 0)
            return r;
        /* 1 means that there is no such host. After a failure, a revoked key could be taken for good. */
        if (r > 1)
            return error_set(error, EIO, STEP, "ssh-keygen cannot search %s: it ended with status %d",
                             files[i], r);
        STRV_FOREACH (line, &lines) {
            bool is_revoked = text_after(line, "@revoked");
            AUTO_FREE char *key = is_revoked || !strchr("#@", line[0]) ? key_in(line, 1 + is_revoked) : NULL;
            if (key)
                strv_add_once(is_revoked ? revoked : keys, key);
        }
    }
    return 0;
}

static int add_target(const struct workspace *workspace, const struct ssh_target *target, json_t *list,
                      struct ssh_setup *setup, struct error *error)
{
    const char *host = target->host.text;
    AUTO_FREE char *name = target->port == PORT_SSH ? xstrdup(host) : xformat("[%s]:%u", host, target->port);
    AUTO_STRV struct strv keys = {0}, revoked = {0};
    int r = look_up(workspace, name, &keys, &revoked, error);
    /* ssh too takes the host's entry if its port has none. */
    if (r < 0 || (!keys.count && target->port != PORT_SSH &&
                  (r = look_up(workspace, host, &keys, &revoked, error)) < 0))
        return r;
    STRV_FOREACH (key, &keys) {
        if (strv_has(&revoked, key))
            continue;
        append_key(list, key);
        buf_format(&setup->known_hosts, "%s %s\n", name, key);
    }
    /* Otherwise a server that has a certificate shows that, and the filter knows only its plain key. */
    buf_format(&setup->settings, "Host %s\n    HostKeyAlgorithms -*-cert-v01@openssh.com\n", host);
    if (target->user)
        buf_format(&setup->settings, "    User %s\n", target->user);
    if (json_array_size(list))
        return 0;
    (void)error_set(error, ENOKEY, STEP, "~/.ssh/known_hosts has no %skey for %s",
                    keys.count ? "unrevoked " : "", name);
    return error_remedy(
        error, "Connect to it once outside the sandbox, and check its key. Give the host's real name: "
               "an alias from ~/.ssh/config, or a @cert-authority line, is not enough");
}

/* Only the public file is ever read, also when the private one is named. */
static int read_key(const struct workspace *workspace, const char *path, char **key, struct error *error)
{
    AUTO_FREE char *public = xformat("%s%s", path, text_ends_with(path, ".pub") ? "" : ".pub");
    AUTO_FREE char *reachable = workspace_reaches(&workspace->roots, public), *shown = text_visible(public);
    AUTO_BUF struct buf text = {0};
    if (reachable)
        return error_set(error, EPERM, STEP,
                         "%s could be changed by a command; keep it outside the workspace", shown);
    int r = file_read(AT_FDCWD, public, TEXT_MAX, &text);
    if (r < 0)
        return error_from(error, r, STEP, "cannot read the public key %s", shown);
    *key = key_in(buf_text(&text), 0);
    return *key ? 0 : error_set(error, EINVAL, STEP, "%s is not a public key as OpenSSH writes them", shown);
}

static int list_agent_keys(const struct workspace *workspace, struct ssh_setup *setup, struct strv *keys,
                           struct error *error)
{
    const char *agent = getenv("SSH_AUTH_SOCK");
    AUTO_STRV struct strv lines = {0};
    AUTO_FREE char *reachable = agent && agent[0] == '/' ? workspace_reaches(&workspace->roots, agent) : NULL;
    if (reachable)
        return error_set(error, EPERM, STEP,
                         "SSH_AUTH_SOCK leads into the workspace, where a command could replace it");
    int status = agent && agent[0] == '/'
                     ? run_for_lines(workspace, (const char *[]){"ssh-add", "-L", NULL}, &lines, error)
                     : 2;
    if (status < 0)
        return status;
    if (status > 1) {
        (void)error_set(error, ENOTCONN, STEP, "there is no ssh-agent: SSH_AUTH_SOCK %s",
                        agent && agent[0] ? "names none that answers" : "is not set");
        return error_remedy(error, "Start one, and add your key with ssh-add");
    }
    setup->agent = xstrdup(agent);
    STRV_FOREACH (line, &lines) {
        char *key = key_in(line, 0);
        if (key)
            strv_add_owned(keys, key);
    }
    return 0;
}

/* The key that git would sign with on the host; otherwise the first of those chosen, or of the agent's. */
static int choose_signing_key(const struct workspace *workspace, const struct git_signing *signing,
                              const struct strv *fallback, char **key, struct error *error)
{
    if (!signing->uses_ssh || !signing->key) {
        *key = fallback->count ? xstrdup(fallback->items[0]) : NULL;
        return 0;
    }
    const char *written = text_after(signing->key, "key::") ?: signing->key;
    if ((*key = key_in(written, 0)))
        return 0;
    AUTO_FREE char *path = path_join(workspace->home, text_after(written, "~/") ?: written);
    return read_key(workspace, path, key, error);
}

static int add_signing(const struct workspace *workspace, const struct strv *chosen, const struct strv *held,
                       json_t *list, struct ssh_setup *setup, struct error *error)
{
    AUTO(git_signing_free) struct git_signing signing = {0};
    AUTO_FREE char *key = NULL;
    git_identity_read_signing(workspace, &signing);
    int r = choose_signing_key(workspace, &signing, chosen->count ? chosen : held, &key, error);
    if (r < 0)
        return r;
    if (!key || !strv_has(held, key)) {
        (void)error_set(error, ENOKEY, STEP, "the ssh-agent does not hold %s",
                        key ? "the key for signing" : "any key");
        return error_remedy(error, "Add it with ssh-add");
    }
    append_key(list, key);
    STRV_FOREACH (other, chosen)
        append_key(list, other);
    buf_format(&setup->git_settings,
               "[gpg]\n\tformat = ssh\n[user]\n\tsigningkey = key::%s\n[commit]\n\tgpgsign = true\n"
               "[tag]\n\tforceSignAnnotated = true\n%s",
               key, signing.signs_tags ? "[tag]\n\tgpgsign = true\n" : "");
    return 0;
}

int ssh_setup_make(const struct workspace *workspace, const struct credential_policy *policy,
                   const struct broker_config *config, json_t *document, struct ssh_setup *setup,
                   struct error *error)
{
    AUTO_STRV struct strv held = {0}, chosen = {0};
    json_t *hosts = json_array(), *login = json_array(), *signing = json_array();
    json_object_set_new(document, "host_keys", hosts);
    json_object_set_new(document, "login_keys", login);
    json_object_set_new(document, "signing_keys", signing);
    int r = list_agent_keys(workspace, setup, &held, error);
    for (size_t i = 0; r == 0 && i < policy->ssh_keys.count; i++) {
        char *key = NULL;
        r = read_key(workspace, policy->ssh_keys.items[i], &key, error);
        if (!key)
            break;
        if (!strv_has(&held, key)) {
            AUTO_FREE char *shown = text_visible(policy->ssh_keys.items[i]);
            (void)error_set(error, ENOKEY, STEP, "the ssh-agent does not hold the key %s", shown);
            r = error_remedy(error, "Add it with ssh-add");
        }
        append_key(login, key);
        strv_add_owned(&chosen, key);
    }
    buf_add_text(&setup->settings, "UpdateHostKeys no\n");
    for (size_t i = 0; r == 0 && i < config->target_count; i++) {
        json_array_append_new(hosts, json_array());
        r = add_target(workspace, &config->targets[i], json_array_get(hosts, i), setup, error);
    }
    return r < 0 || !policy->sign_commits ? r : add_signing(workspace, &chosen, &held, signing, setup, error);
}

void ssh_setup_add_view(const struct ssh_setup *setup, struct view *view)
{
    view_add(view, VIEW_FILE, "/etc/ssh/ssh_known_hosts", buf_text(&setup->known_hosts));
    view_add(view, VIEW_FILE, "/etc/ssh/ssh_config", buf_text(&setup->settings));
    view_extend_file(view, GIT_SETTINGS_PATH, buf_text(&setup->git_settings));
}

void ssh_setup_free(struct ssh_setup *setup)
{
    free(setup->agent);
    buf_free(&setup->known_hosts);
    buf_free(&setup->settings);
    buf_free(&setup->git_settings);
}
