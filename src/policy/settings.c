#include "policy/settings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "model/broker_config.h"
#include "policy/decide.h"

#define STEP "read settings"
#define COUNT_MAX 4000000ULL
#define FIELD(type) ((type *)((char *)policy + setting->offset))
#define APPLY(name)                                                                          \
    static int name(const struct setting *setting, const char *value, struct policy *policy, \
                    struct error *error)

static int choose(const struct setting *setting, const char *value, struct error *error)
{
    AUTO_STRV struct strv names = {0};
    strv_split(&names, setting->argument, '|');
    for (size_t i = 0; i < names.count; i++)
        if (text_equal(names.items[i], value))
            return (int)i;
    AUTO_FREE char *list = strv_join(&names, ", ");
    return error_set(error, EINVAL, STEP, "\"%s\" is not one of: %s", value, list);
}

APPLY(set_switch)
{
    (void)error;
    *FIELD(bool) = text_equal(value, "true");
    return 0;
}

APPLY(set_choice)
{
    (void)error;
    *FIELD(enum choice) = text_equal(value, "true") ? CHOICE_ON : CHOICE_OFF;
    return 0;
}

/* The field is an enum whose values stand in the order of the names. */
APPLY(set_enum)
{
    int index = choose(setting, value, error);
    if (index >= 0)
        *FIELD(unsigned) = (unsigned)index;
    return index < 0 ? index : 0;
}

APPLY(set_mode)
{
    policy->mode_was_chosen = true;
    return set_enum(setting, value, policy, error);
}

/* The field is the first of several switches that stand in the order of the names. */
APPLY(set_named_switch)
{
    int index = choose(setting, value, error);
    if (index >= 0)
        FIELD(bool)[index] = true;
    return index < 0 ? index : 0;
}
_Static_assert(offsetof(struct policy, waive_landlock) == offsetof(struct policy, waive_cgroup) + 1 &&
                   offsetof(struct policy, waive_namespaces) == offsetof(struct policy, waive_cgroup) + 2,
               "see above");

APPLY(set_text)
{
    int r = strchr(setting->argument, '|') ? choose(setting, value, error) : 0;
    if (r < 0)
        return r;
    free(*FIELD(char *));
    *FIELD(char *) = xstrdup(value);
    return 0;
}

static char *expand_home(const char *value, const struct policy *policy)
{
    bool in_home = text_equal(value, "~") || text_after(value, "~/");
    return in_home ? xformat("%s%s", policy->home, value + 1) : xstrdup(value);
}

static char *absolute(const char *value, const struct policy *policy)
{
    AUTO_FREE char *expanded = expand_home(value, policy);
    return path_clean(policy->workspace, expanded);
}

APPLY(set_path)
{
    AUTO_FREE char *path = absolute(value, policy);
    return set_text(setting, path, policy, error);
}

APPLY(add_path)
{
    (void)error;
    strv_add_owned(FIELD(struct strv), absolute(value, policy));
    return 0;
}

APPLY(add_pattern)
{
    (void)error;
    strv_add_owned(FIELD(struct strv), expand_home(value, policy));
    return 0;
}

APPLY(add_variable)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";
    size_t length = strcspn(value, "=");
    if (!length || strspn(value, letters) < length || isdigit((unsigned char)value[0]))
        return error_set(error, EINVAL, STEP, "\"%.*s\" is not a variable's name", (int)length, value);
    strv_add(FIELD(struct strv), value);
    return 0;
}

APPLY(add_capability)
{
    unsigned capability;
    int r = capability_parse(value, &capability, error);
    if (r == 0)
        *FIELD(unsigned) |= capability;
    return r;
}

APPLY(set_size)
{
    uint64_t size = LIMIT_NONE;
    int r = text_equal(value, "none") ? 0 : size_parse(value, &size);
    if (r < 0)
        return error_set(error, -r, STEP, "\"%s\" is %s", value,
                         r == -ERANGE ? "too large" : "not a size, such as 512M, 2G or none");
    if (size < setting->least)
        return error_set(error, ERANGE, STEP,
                         "\"%s\" is less than the least, %s (a bare number counts bytes)", value,
                         size_format(setting->least).text);
    *FIELD(uint64_t) = size;
    return 0;
}

APPLY(set_count)
{
    char *end = NULL;
    uint64_t count = text_equal(value, "none") ? LIMIT_NONE : strtoull(value, &end, 10);
    if (end && text_equal(setting->argument, "PERCENT") && *end == '%')
        end++;
    if (end && (*end || !isdigit((unsigned char)value[0]) || count < setting->least || count > COUNT_MAX))
        return error_set(error, EINVAL, STEP,
                         "\"%s\" is not a whole number from %" PRIu64 " to %llu, or none", value,
                         setting->least, COUNT_MAX);
    *FIELD(uint64_t) = count;
    return 0;
}

typedef int network_setter(struct net_config *config, const char *text, struct error *error);

/* The value is kept as it was written, once the network layer has accepted it. */
static int add_checked(network_setter *check, const char *value, struct strv *list, struct error *error)
{
    AUTO_NET_CONFIG struct net_config scratch = {0};
    int r = check(&scratch, value, error);
    if (r == 0 && list)
        strv_add(list, value);
    return r;
}

APPLY(add_host)
{
    return add_checked(net_config_allow_destination, value, FIELD(struct strv), error);
}

APPLY(add_address)
{
    return add_checked(net_config_allow_address, value, FIELD(struct strv), error);
}

APPLY(add_published_port)
{
    return add_checked(net_config_publish, value, FIELD(struct strv), error);
}

APPLY(add_host_port)
{
    return add_checked(net_config_host_port, value, FIELD(struct strv), error);
}

APPLY(set_proxy)
{
    int r = add_checked(net_config_proxy, value, NULL, error);
    return r < 0 ? r : set_text(setting, value, policy, error);
}

int setting_add_secret(const json_t *entry, struct policy *policy, struct error *error)
{
    AUTO_BROKER_CONFIG struct broker_config scratch = {0};
    json_t **secrets = &policy->credentials.secrets;
    int r = broker_config_add_secret(&scratch, entry, error);
    if (r < 0)
        return r;
    json_t *copy = json_deep_copy(entry), *file = json_object_get(copy, "file"), *word;
    size_t index;
    if (file) {
        AUTO_FREE char *path = absolute(json_string_value(file), policy);
        json_object_set_new(copy, "file", json_text(path));
        strv_add_once(&policy->hide, path);
    }
    json_array_foreach (json_object_get(copy, "command"), index, word) {
        AUTO_FREE char *expanded = expand_home(json_string_value(word), policy);
        json_string_set(word, expanded);
    }
    *secrets = *secrets ? *secrets : json_array();
    json_array_append_new(*secrets, copy);
    return 0;
}

APPLY(add_secret)
{
    AUTO_JSON json_t *entry = json_text(value);
    (void)setting;
    return setting_add_secret(entry, policy, error);
}

APPLY(add_ref)
{
    int r = broker_config_check_ref(value, error);
    if (r == 0)
        strv_add(FIELD(struct strv), value);
    return r;
}

APPLY(add_ssh)
{
    AUTO_BROKER_CONFIG struct broker_config scratch = {0};
    int r = broker_config_add_ssh(&scratch, value, error);
    if (r == 0)
        strv_add(FIELD(struct strv), value);
    return r;
}

#define AT(field) offsetof(struct policy, field)

/* clang-format off */
const struct setting settings[] = {
    {"mode", NULL, "safe|ask|auto", "What a call may do without asking",
     SETTING_ONE, set_mode, AT(mode), TIGHTEN_CEILING},
    {"add_dir", "--add-dir", "DIR", "A further root, with the same access as the workspace",
     SETTING_MANY, add_path, AT(add_dirs)},
    {"read", "--read", "PATH", "Show a path read-only",
     SETTING_MANY, add_path, AT(read)},
    {"mount_at", "--mount-at", "PATH", "Also show the workspace at this path, such as /workspace", SETTING_ONE,
     set_path, AT(mount_at)},
    {"repo", "--repo", NULL, "In a subfolder, show the rest of its repository read-only, and let commits land",
     SETTING_SWITCH, set_switch, AT(repo)},
    {"no_host_caches", "--no-host-caches", NULL, "Do not show your package caches, which may hold private code",
     SETTING_SWITCH, set_switch, AT(no_host_caches), TIGHTEN_ENABLE},
    {"hide", "--hide", "PATH", "Hide a path",
     SETTING_MANY, add_path, AT(hide), TIGHTEN_ADD},
    {"protect", "--protect", "GLOB", "Never let a path be written",
     SETTING_MANY, add_pattern, AT(protect), TIGHTEN_ADD},
    {"writable", "--writable", "PATH", "Let only these parts of the roots be written",
     SETTING_MANY, add_path, AT(writable), TIGHTEN_CEILING},
    {"env", "--env", "NAME[=VALUE]", "Pass a variable",
     SETTING_MANY, add_variable, AT(env)},
    {"grant", "--grant", "CAP", "Give every call a capability",
     SETTING_MANY, add_capability, AT(granted)},
    {"revoke", "--revoke", "CAP", "Give no call a capability",
     SETTING_MANY, add_capability, AT(revoked), TIGHTEN_ADD},
    {"rules", NULL, NULL, "Allow, ask and deny rules by command prefix",
     SETTING_RULES, NULL, AT(rules), TIGHTEN_ADD},
    {"memory", "--memory", "SIZE", "Memory for all of a call's processes together",
     SETTING_NUMBER, set_size, AT(limits.memory), TIGHTEN_CEILING, 4 * MIB},
    {"swap", "--swap", "SIZE", "Swap on top of that",
     SETTING_NUMBER, set_size, AT(limits.swap), TIGHTEN_CEILING},
    {"tasks", "--tasks", "N", "Processes and threads at once",
     SETTING_NUMBER, set_count, AT(limits.tasks), TIGHTEN_CEILING, 1},
    {"cpu", "--cpu", "PERCENT", "CPU time, in percent of one core",
     SETTING_NUMBER, set_count, AT(limits.cpu), TIGHTEN_CEILING, 1},
    {"nofile", "--nofile", "N", "Open descriptors for each process",
     SETTING_NUMBER, set_count, AT(limits.nofile), TIGHTEN_CEILING, 8},
    {"cpu_seconds", "--cpu-seconds", "N", "CPU seconds for each process",
     SETTING_NUMBER, set_count, AT(limits.cpu_seconds), TIGHTEN_CEILING, 1},
    {"file_size", "--file-size", "SIZE", "The largest file that a process may write",
     SETTING_NUMBER, set_size, AT(limits.file_size), TIGHTEN_CEILING},
    {"waive", "--waive", "cgroup|landlock|namespaces", "Run without one protection",
     SETTING_MANY, set_named_switch, AT(waive_cgroup)},
    {"require", "--require", "unix-sockets", "Refuse to run without a protection that only newer kernels have",
     SETTING_MANY, set_named_switch, AT(require_unix_sockets), TIGHTEN_ADD},
    {"audit_budget", NULL, "SIZE", "Disk space for the audit trail",
     SETTING_NUMBER, set_size, AT(audit_budget), TIGHTEN_NEVER, 64 * KIB},
    {"home_budget", NULL, "SIZE", "Disk space for the private HOME, beyond which its caches are removed",
     SETTING_NUMBER, set_size, AT(home_budget), TIGHTEN_NEVER, 64 * KIB},
    {"allow_host", "--allow-host", "NAME[:PORT]", "Reach a name, *.NAME or an IPv4 address; on ports 80 and 443 if none is given",
     SETTING_MANY, add_host, AT(network.hosts)},
    {"allow_address", "--allow-address", "CIDR", "Let names resolve to these non-public addresses",
     SETTING_MANY, add_address, AT(network.addresses)},
    {"open_network", "--open-network", NULL, "Reach any public address",
     SETTING_SWITCH, set_switch, AT(network.open)},
    {"publish", "--publish", "PORT", "Show a sandbox port on the host's loopback",
     SETTING_PORTS, add_published_port, AT(network.publish), TIGHTEN_NEVER, 1},
    {"host_port", "--host-port", "PORT", "Show a port of the host's loopback inside",
     SETTING_PORTS, add_host_port, AT(network.host_ports), TIGHTEN_NEVER, 1},
    {"proxy", "--proxy", "URL", "Go out through this HTTP proxy",
     SETTING_ONE, set_proxy, AT(network.proxy)},
    {"no_network", "--no-network", NULL, "No network at all, whatever else is set",
     SETTING_SWITCH, set_switch, AT(network.off), TIGHTEN_ENABLE},
    {"secrets", "--secret", "NAME@HOST[:PORT]", "Inside, $NAME is a placeholder that works for that host alone",
     SETTING_SECRETS, add_secret},
    {"allow_push", "--allow-push", "GLOB", "The refs that a push with a secret may update, such as refs/heads/agent/*",
     SETTING_MANY, add_ref, AT(credentials.push)},
    {"allow_push_delete", "--allow-push-delete", "GLOB", "The refs that such a push may delete",
     SETTING_MANY, add_ref, AT(credentials.push_delete)},
    {"ssh", "--ssh", "[USER@]HOST[:PORT]", "Your ssh-agent signs logins to that host alone",
     SETTING_MANY, add_ssh, AT(credentials.ssh)},
    {"ssh_keys", "--ssh-key", "FILE", "Use only these keys of the agent, named by their public files",
     SETTING_MANY, add_path, AT(credentials.ssh_keys)},
    {"sign_commits", "--sign-commits", NULL, "Sign commits with your ssh key, which stays outside",
     SETTING_SWITCH, set_switch, AT(credentials.sign_commits)},
    {"surface", "--surface", "coding|research", "The set of tools",
     SETTING_ONE, set_enum, AT(surface)},
    {"web", "--web", NULL, "Add the web tools to the coding set",
     SETTING_SWITCH, set_switch, AT(web)},
    {"search.provider", NULL, "searxng|brave", "Who answers search_internet",
     SETTING_ONE, set_text, AT(search.provider)},
    {"search.url", NULL, "URL", "The provider's address",
     SETTING_ONE, set_text, AT(search.url)},
    {"search.key_file", NULL, "PATH", "A file that holds the provider's key",
     SETTING_ONE, set_path, AT(search.key_file)},
    {"search.key_variable", NULL, "NAME", "A variable that holds the provider's key",
     SETTING_ONE, set_text, AT(search.key_variable)},
    {"checkpoint", "--checkpoint", NULL, "Make changes undoable (the default in mcp and call, but not in run)",
     SETTING_SWITCH, set_choice, AT(checkpoint), TIGHTEN_ENABLE},
    {"checkpoint_budget", NULL, "SIZE", "Disk space for checkpoints",
     SETTING_NUMBER, set_size, AT(checkpoint_budget), TIGHTEN_NEVER, 64 * KIB},
    {"mediate", "--mediate", NULL, "Give every call that may write the mediator, which holds its edits to protected files",
     SETTING_SWITCH, set_switch, AT(mediate), TIGHTEN_ENABLE},
    {"stage", "--stage", NULL, "Review a command's changes before they land",
     SETTING_SWITCH, set_switch, AT(stage), TIGHTEN_ENABLE},
    {0},
};

const struct shorthand shorthands[] = {
    {"--safe", "mode", "safe", "The workspace is read-only (the default)"},
    {"--ask", "mode", "ask", "Ask before a call may write or use the network"},
    {"--auto", "mode", "auto", "The workspace is writable"},
    {"--no-checkpoint", "checkpoint", "false", "Make no checkpoints"},
    {0},
};
/* clang-format on */

const struct setting *setting_find(const char *key)
{
    for (const struct setting *setting = settings; setting->key; setting++)
        if (text_equal(setting->key, key))
            return setting;
    return NULL;
}

int setting_apply(const struct setting *setting, const char *value, struct policy *policy,
                  struct error *error)
{
    return value[0] ? setting->apply(setting, value, policy, error)
                    : error_set(error, EINVAL, STEP, "the value is empty");
}
