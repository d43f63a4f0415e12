/* A list of secrets is always incomplete, so this is only a second defence. The first is that nothing outside
 * the view is shown unless the operator grants or confirms it. */
#include "policy/credentials.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"

/* clang-format off */
static const char *const system_stores[] = {
    "/proc", "/sys", "/dev", "/run", "/var/run", "/boot",
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd", "/etc/sudoers",
    "/etc/sudoers.d", "/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/letsencrypt",
    "/etc/krb5.keytab", "/etc/wireguard", "/etc/openvpn", "/etc/ipsec.secrets", "/etc/wpa_supplicant",
    "/etc/NetworkManager/system-connections", "/etc/netplan", "/etc/ppp", "/etc/kubernetes", "/etc/rancher",
    "/etc/docker", "/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/credstore", "/etc/credstore.encrypted",
    "/etc/mysql/debian.cnf", "/etc/crypttab", "/etc/cryptsetup-keys.d", "/var/backups", "/var/lib/cloud",
    "/var/lib/docker", "/var/lib/containers", "/var/lib/kubelet", "/var/lib/private", "/var/lib/sss",
    "/var/lib/tailscale", "/var/lib/systemd/credential.secret", "/var/mail", "/var/spool/mail", NULL};

/* Beneath any user's home. Programs keep their tokens in all of .config, .local/share and .local/state. */
static const char *const home_stores[] = {
    ".config", ".local/share/keyrings", ".local/share/kwalletd", ".local/share/containers",
    ".local/share/python_keyring", ".local/share/uv/credentials", ".local/share/opencode",
    ".local/share/fish", ".local/state", ".cache/huggingface/token", ".cache/huggingface/stored_tokens",
    ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".local/share/gem/credentials",
    ".cargo/config", ".cargo/config.toml",
    ".bundle/config", ".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties",
    ".composer/auth.json", ".nuget/NuGet", ".ivy2/.credentials", ".sbt/.credentials", ".pip/pip.conf",
    ".condarc", ".yarnrc", ".yarnrc.yml", ".gitconfig", ".subversion/auth", ".terraform.d", ".terraformrc",
    ".pulumi", ".oci", ".kaggle", ".huggingface", ".mozilla", ".thunderbird", ".pki", ".var/app", "snap",
    ".claude", ".claude.json", ".codex", ".gemini", ".cursor", ".continue", ".Xauthority", NULL};

/* Settings beneath a store that hold no secret and that people do ask about. */
static const char *const home_exceptions[] = {
    ".config/nvim", ".config/vim", ".config/emacs", ".config/helix", ".config/tmux", ".config/alacritty",
    ".config/kitty", ".config/i3", ".config/sway", ".config/fontconfig", ".config/git/ignore", NULL};

/* A file or folder of such a name, wherever it is. */
static const char *const store_names[] = {
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store", ".netrc", ".git-credentials",
    ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".s3cfg", ".boto", ".vault-token", ".htpasswd", ".env",
    ".env.*", ".envrc", ".*_history", ".secrets", "credentials", "credentials.json", "credentials.toml",
    ".credentials*", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.key", "*.pem", "*.p12", "*.pfx",
    "*.jks", "*.keystore", "*.keytab", "*.kdbx", "krb5cc_*", NULL};
/* clang-format on */

static bool overlaps_any(const char *path, const char *const *stores)
{
    for (; *stores; stores++)
        if (path_beneath(path, *stores) || path_beneath(*stores, path))
            return true;
    return false;
}

/* `rest` is what follows a home folder. */
static bool home_store(const char *rest)
{
    for (const char *const *exception = home_exceptions; *exception; exception++)
        if (path_beneath(rest, *exception))
            return false;
    return !rest[0] || overlaps_any(rest, home_stores);
}

bool credential_name(const char *name)
{
    return text_matches_any(name, store_names);
}

static bool has_store_name(const char *path)
{
    for (const char *part = path; *part;) {
        const char *end = strchrnul(++part, '/');
        char name[256] = "";
        if ((size_t)(end - part) < sizeof name)
            memcpy(name, part, (size_t)(end - part));
        if (credential_name(name))
            return true;
        part = end;
    }
    return false;
}

bool credential_store(const char *path, const char *home)
{
    if (overlaps_any(path, system_stores) || has_store_name(path))
        return true;
    const char *rest = home ? path_beneath(path, home) : NULL;
    if ((home && path_beneath(home, path)) || (rest && home_store(rest)))
        return true;
    if ((rest = path_beneath(path, "/root")))
        return home_store(rest);
    if ((rest = path_beneath(path, "/home")) || (rest = path_beneath(path, "/var/home"))) {
        const char *slash = strchr(rest, '/');
        return home_store(slash ? slash + 1 : "");
    }
    return false;
}
