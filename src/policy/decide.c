/* Theory of operation. A call *wants* capabilities: those that its text suggests and those that it asks for
 * outright. The policy *offers* some freely and some on confirmation. The call gets what is both wanted and
 * offered, and what was granted. Of the rest, it *requires* what it certainly cannot do without, and is then
 * refused with the flag that would help; otherwise it runs without. Rules come last and only move the
 * verdict. */
#include "policy/decide.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/credentials.h"
#include "policy/rules.h"
#include "shell/classify.h"

#define CAP_WRITES (CAP_WORKSPACE_WRITE | CAP_GIT_WRITE)
#define CAP_EFFECTS (CAP_WRITES | CAP_NETWORK)
#define CAP_CREDENTIALS (CAP_SECRETS | CAP_REMOTE_WRITE | CAP_SSH)

static const struct offer {
    unsigned freely, confirmed;
} offers[] = {
    [MODE_SAFE] = {CAP_FILESYSTEM_READ | CAP_SHELL_COMPLEX, 0},
    [MODE_ASK] = {CAP_FILESYSTEM_READ | CAP_SHELL_COMPLEX, CAP_EFFECTS | CAP_HOST_READ | CAP_CREDENTIALS},
    [MODE_AUTO] = {CAP_FILESYSTEM_READ | CAP_SHELL_COMPLEX | CAP_EFFECTS | CAP_CREDENTIALS, 0},
};

struct judged_call {
    const struct policy *policy;
    const struct request *request;
    struct classification text; /* for a tool, only its class and reason are set */
    bool is_command;
    unsigned suggested; /* by the text */
    unsigned required;
    struct strv outside; /* the paths that want CAP_HOST_READ */
    const char *store;   /* a credential store that it names, or NULL */
};

/* The private temporary folder that is or contains the path, or NULL. */
static const char *scratch_folder(const char *path)
{
    static const char *const folders[] = {"/tmp", "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT(folders); i++)
        if (path_beneath(path, folders[i]))
            return folders[i];
    return NULL;
}

/* Whether the path lies in a host folder that is mounted within `scratch`, or above one. */
static bool meets_mount(const char *path, const char *scratch, const char *mount)
{
    const char *rest = mount ? path_beneath(mount, scratch) : NULL;
    return rest && *rest && (path_beneath(path, mount) || path_beneath(mount, path));
}

static bool is_scratch(const void *context, const char *path)
{
    const struct judged_call *call = context;
    const struct policy *policy = call->policy;
    const char *scratch = scratch_folder(path);
    if (!scratch || (policy->workspace && path_beneath(path, policy->workspace)) ||
        path_within(path, &policy->add_dirs) || meets_mount(path, scratch, policy->workspace) ||
        meets_mount(path, scratch, policy->home))
        return false;
    for (size_t i = 0; call->request->visible && i < call->request->visible->count; i++)
        if (meets_mount(path, scratch, call->request->visible->items[i]))
            return false;
    return true;
}

static void read_command(struct judged_call *call)
{
    const struct request *request = call->request;
    struct surroundings surroundings = {
        request->directory ? request->directory : "/", call->policy->home,     is_scratch, call,
        call->policy->mount_at ?: request->spelling,   call->policy->workspace};
    if (request->script)
        classify_script(&surroundings, request->script, request->script_length, &call->text);
    else
        classify_argv(&surroundings, request->argv, &call->text);
    /* The working directory counts as a path that the command names. If it lay outside the view, the command
     * would otherwise find it missing or empty. */
    if (request->directory && !is_scratch(call, request->directory) &&
        !text_equal(request->directory, call->policy->home))
        strv_add_once(&call->text.paths, request->directory);
    /* What a read-only call sets reaches no call that may write. So where any call may, this one does. */
    if (request->sets_variables && call->text.class == CLASS_READ_ONLY &&
        policy_gives_freely(call->policy, CAP_WORKSPACE_WRITE)) {
        call->text.class = CLASS_MUTATING;
        call->text.needs |= NEED_WRITE;
        call->text.reason = "it sets variables for later calls";
    }
    unsigned needs = call->text.needs;
    call->suggested = CAP_FILESYSTEM_READ | (call->text.class == CLASS_COMPLEX ? CAP_SHELL_COMPLEX : 0) |
                      (needs & NEED_WRITE ? CAP_WORKSPACE_WRITE : 0) |
                      (needs & NEED_GIT ? CAP_GIT_WRITE : 0) |
                      ((needs & NEED_NETWORK) && policy_has_network(call->policy) ? CAP_NETWORK : 0);
    /* These are only suggested, not required: a complex command might not write at all, and a git remote
     * might be a local folder. */
    call->required =
        call->suggested & ~(unsigned)(call->text.class == CLASS_COMPLEX ? CAP_EFFECTS : CAP_NETWORK);
}

static void read_tool(struct judged_call *call)
{
    bool writes = call->request->capabilities & CAP_WRITES;
    call->text.class = writes ? CLASS_MUTATING : CLASS_READ_ONLY;
    call->text.reason = writes ? "it changes files" : "it only reads";

    if (call->request->path)
        strv_add(&call->text.paths, call->request->path);
    /* No capability allows a write outside the roots, so none is asked for. The mounts refuse the write. */
    if (call->request->path && writes)
        strv_add(&call->text.written, call->request->path);
}

/* path_within, for a long list of which most places differ from the path in their first letter. */
static bool is_visible(const char *path, const struct strv *visible)
{
    STRV_FOREACH (place, visible)
        if ((place[1] == path[1] || !place[1]) && path_beneath(path, place))
            return true;
    return false;
}

static void find_outside_paths(struct judged_call *call)
{
    const struct request *request = call->request;
    if (!request->visible)
        return;
    STRV_FOREACH (path, &call->text.paths) {
        /* The host's /tmp as a whole never takes the place of the private one. */
        if (is_visible(path, request->visible) || text_equal(path, scratch_folder(path)) ||
            strv_has(&call->text.written, path) || path_within(path, &call->policy->hide) ||
            (request->exists && !request->exists(path)))
            continue;
        if (!credential_store(path, call->policy->home))
            strv_add(&call->outside, path);
        else if (!call->store)
            call->store = path;
    }
    call->suggested |= call->outside.count ? CAP_HOST_READ : 0;
    call->required |= call->outside.count && !call->is_command ? CAP_HOST_READ : 0;
}

/* Completes "PATH is ... the sandbox's view". */
static const char *place_in_view(const struct judged_call *call, const char *path)
{
    const struct strv *visible = call->request ? call->request->visible : NULL;
    return visible && path_holds_any(path, visible) ? "only partly in" : "outside";
}

/* The capabilities for which the policy has a credential to use. */
static unsigned credentials_set(const struct policy *policy)
{
    const struct credential_policy *given = &policy->credentials;
    bool pushes = given->secrets && (given->push.count || given->push_delete.count);
    return (given->secrets ? CAP_SECRETS : 0) | (pushes ? CAP_REMOTE_WRITE : 0) |
           (given->ssh.count || given->sign_commits ? CAP_SSH : 0);
}

static char *explain_credential(const struct policy *policy, unsigned capability)
{
    const char *name = capability_name(capability);
    if (!(credentials_set(policy) & capability))
        return xformat("nothing is set up for %s; that takes %s", name,
                       capability == CAP_SSH       ? "--ssh HOST or --sign-commits"
                       : capability == CAP_SECRETS ? "--secret NAME@HOST"
                                                   : "--secret NAME@HOST and --allow-push GLOB");
    if (policy->mode == MODE_SAFE && !(policy->granted & capability))
        return xformat("safe mode has no %s; --auto, --ask or --grant %s would give it", name, name);
    return xformat("%s needs network%s, which the policy does not give", name,
                   capability == CAP_REMOTE_WRITE ? " and secrets" : "");
}

/* Why the policy withholds the first of the missing capabilities, and which flag would give it. To be
 * freed. */
static char *explain_missing(const struct judged_call *call, unsigned missing)
{
    unsigned capability = missing & -missing;
    const char *name = capability_name(capability);
    if (call->policy->revoked & capability)
        return xformat("the operator took %s away with --revoke %s", name, name);
    if (capability == CAP_NETWORK && call->policy->network.off)
        return xstrdup("the operator turned the network off with --no-network");
    if (capability == CAP_NETWORK && !policy_has_network(call->policy))
        return xformat("no network is set up; --allow-host NAME%s would give one",
                       call->policy->waive_namespaces ? "" : " or --open-network");
    if (call->policy->mode_lowered && capability != CAP_HOST_READ)
        return xformat("the workspace's .stile.json lowers the mode to safe, which has no %s", name);
    if (capability & CAP_CREDENTIALS)
        return explain_credential(call->policy, capability);
    if (capability == CAP_NETWORK)
        return xstrdup("safe mode has no network; --auto, --ask or --grant network would give it");
    const char *path = call->outside.count ? call->outside.items[0] : "the rest of the host";
    if (capability == CAP_HOST_READ)
        return xformat("%.200s is %s the sandbox's view; --read PATH or --grant host:read would show it",
                       path, place_in_view(call, path));
    if (capability == CAP_GIT_WRITE)
        return xstrdup(
            "the repository is read-only in safe mode; --auto, --ask or --grant git:write would allow it");
    return xformat("the workspace is read-only in safe mode; --auto or --ask would give workspace:write%s",
                   missing & CAP_GIT_WRITE ? " and git:write" : "");
}

static char *explain_store(const struct judged_call *call)
{
    return xformat("%.200s is %s the sandbox's view, and may hold credentials, so host:read never shows it; "
                   "only --read PATH does",
                   call->store, place_in_view(call, call->store));
}

static char *explain_rule(const struct rule *rule, const char *effect)
{
    AUTO_FREE char *prefix = strv_join(&rule->prefix, " ");
    return xformat("the operator's rule %s \"%s\"%s%s", effect, prefix, rule->reason ? ": " : "",
                   rule->reason ? rule->reason : "");
}

/* A refusal that no capability would lift, or NULL. */
static char *refuse_outright(const struct judged_call *call)
{
    if (call->text.status == PARSE_TOO_LARGE)
        return xformat(
            "the script is too large: the limit is %zu bytes (128 KiB); put it in a file and run that",
            SHELL_SIZE_MAX);
    if (call->text.status == PARSE_TOO_DEEP)
        return xformat("the script is too intricate or nested too deeply: the depth limit is %d levels",
                       SHELL_DEPTH_MAX);
    if (call->text.status == PARSE_HAS_NUL)
        return xstrdup("the script holds a NUL byte, which no shell can be given");
    const struct rule *rule = rules_find(call->policy->rules, RULE_DENY, &call->text);
    if (rule)
        return explain_rule(rule, "denies");
    if (call->text.class == CLASS_DANGEROUS)
        return xformat("dangerous: %s; no mode or flag allows that", call->text.reason);
    return call->store && !call->is_command ? explain_store(call) : NULL;
}

static struct offer offer_of(const struct policy *policy)
{
    unsigned barred = policy->revoked | (policy_has_network(policy) ? 0 : CAP_NETWORK);
    barred |= CAP_CREDENTIALS & ~credentials_set(policy);
    unsigned possible =
        (offers[policy->mode].freely | offers[policy->mode].confirmed | policy->granted) & ~barred;
    if (!(possible & CAP_NETWORK))
        barred |= CAP_SECRETS | (policy->credentials.sign_commits ? 0 : CAP_SSH);
    if (!(possible & ~barred & CAP_SECRETS))
        barred |= CAP_REMOTE_WRITE;
    unsigned freely = (offers[policy->mode].freely | policy->granted) & ~barred;
    return (struct offer){freely, offers[policy->mode].confirmed & ~barred & ~freely};
}

bool policy_can_give(const struct policy *policy, enum capability capability)
{
    struct offer offer = offer_of(policy);
    return (offer.freely | offer.confirmed) & capability;
}

bool policy_gives_freely(const struct policy *policy, enum capability capability)
{
    return offer_of(policy).freely & capability;
}

char *policy_explain_missing(const struct policy *policy, enum capability capability)
{
    return explain_missing(&(struct judged_call){policy}, capability);
}

static void build_profile(struct judged_call *call, struct offer offer, struct decision *decision)
{
    unsigned wanted = decision->wanted, granted = call->policy->granted & offer.freely;
    if (call->is_command && call->text.class == CLASS_READ_ONLY) {
        wanted &= ~(unsigned)CAP_EFFECTS;
        granted &= ~(unsigned)CAP_WRITES;
    }
    if (!call->outside.count)
        wanted &= ~(unsigned)CAP_HOST_READ;
    /* Credentials come with the session's network. In ask mode, the broker asks at their first use. */
    wanted &= ~(unsigned)CAP_CREDENTIALS;
    decision->profile.capabilities = (wanted & (offer.freely | offer.confirmed)) | granted;
    if (decision->profile.capabilities & CAP_NETWORK)
        decision->profile.capabilities |= offer.freely & CAP_CREDENTIALS;
    decision->to_confirm = wanted & offer.confirmed;
    /* Any program may use git, and its text does not tell. */
    decision->profile.adds_history = call->is_command && call->text.class == CLASS_COMPLEX &&
                                     !call->policy->stage && (offer.freely & CAP_WRITES) == CAP_WRITES &&
                                     (decision->profile.capabilities & CAP_WORKSPACE_WRITE);
    if (decision->profile.capabilities & CAP_GIT_WRITE)
        strv_add_all(&decision->profile.removed_trees, &call->text.removed_trees);
    STRV_FOREACH (folder, &call->text.removed_folders)
        if ((decision->profile.capabilities & CAP_WORKSPACE_WRITE) && !call->policy->stage)
            strv_format(&decision->profile.removed_trees, "%s/", folder);
    if (decision->profile.capabilities & CAP_HOST_READ)
        strv_add_all(&decision->profile.host_paths, &call->outside);
}

static char *make_visible(char *text)
{
    const char *at = text;
    while (at && *at >= ' ' && *at <= '~')
        at++;
    if (!at || !*at)
        return text;
    AUTO_FREE char *raw = text;
    return text_visible(raw);
}

static void list_withheld(const struct judged_call *call, struct offer offer, struct decision *decision)
{
    unsigned held = decision->profile.capabilities, missing = call->suggested & ~held;
    struct strv *withheld = &decision->withheld;
    decision->misses_path = missing & CAP_HOST_READ;
    if (decision->misses_path)
        strv_add_owned(withheld, make_visible(explain_missing(call, CAP_HOST_READ)));
    if (call->store)
        strv_add_owned(withheld, make_visible(explain_store(call)));
    if (missing & CAP_WRITES)
        strv_add_owned(withheld, explain_missing(call, missing & CAP_WRITES));
    decision->misses_network = !(held & CAP_NETWORK) && classification_goes_online(&call->text);
    if ((missing & CAP_NETWORK) || decision->misses_network)
        strv_add_owned(withheld, explain_missing(call, CAP_NETWORK));
    unsigned unusable = credentials_set(call->policy) & ~(offer.freely | offer.confirmed);
    if ((held & CAP_NETWORK) && unusable)
        strv_add_owned(withheld, explain_missing(call, unusable));
}

/* Sets the verdict, and returns the reason. */
static char *settle(struct judged_call *call, struct decision *decision)
{
    char *refusal = refuse_outright(call);
    if (refusal)
        return refusal;
    struct offer offer = offer_of(call->policy);
    unsigned missing = (call->required | call->request->capabilities) & ~(offer.freely | offer.confirmed);
    if (missing) {
        AUTO_FREE char *why = explain_missing(call, missing);
        return missing & call->suggested & CAP_WRITES ? xformat("%s, but %s", call->text.reason, why)
                                                      : TAKE(why);
    }
    build_profile(call, offer, decision);
    list_withheld(call, offer, decision);
    const struct rule *rule = rules_find(call->policy->rules, RULE_ASK, &call->text);
    /* An allow rule covers the command itself. Outside paths and other access that the call asks for still
     * need their own permission. */
    unsigned spared = decision->to_confirm & call->suggested & CAP_EFFECTS;
    if (rule || !spared || !rules_allow(call->policy->rules, &call->text))
        spared = 0;
    decision->to_confirm &= ~spared;
    decision->asked_by_rule = rule;
    decision->verdict = rule || decision->to_confirm ? VERDICT_ASK : VERDICT_ALLOW;
    if (rule)
        return explain_rule(rule, "asks about");
    if (decision->to_confirm == CAP_HOST_READ && call->outside.count)
        return xformat("it reads %.200s, which is outside the sandbox's view", call->outside.items[0]);
    if (spared && !decision->to_confirm)
        return xstrdup("the operator's rules allow every command in it");
    return decision->withheld.count ? xformat("%s; %s", call->text.reason, decision->withheld.items[0])
                                    : xstrdup(call->text.reason);
}

void decide(const struct policy *policy, const struct request *request, struct decision *decision)
{
    struct judged_call call = {
        .policy = policy, .request = request, .is_command = request->script || request->argv};
    if (call.is_command)
        read_command(&call);
    else
        read_tool(&call);
    find_outside_paths(&call);
    *decision = (struct decision){.class_name = class_name(call.text.class),
                                  .parsed = call.text.status == PARSE_OK,
                                  .runs_git = call.text.runs_git,
                                  .hints = classification_hints(&call.text),
                                  .wanted = call.suggested | request->capabilities};
    decision->reason = make_visible(settle(&call, decision));
    classification_list_words(&call.text, &decision->programs, &decision->operands);
    decision->named_paths = call.text.paths;
    decision->written_paths = call.text.written;
    call.text.paths = call.text.written = (struct strv){0};
    classification_free(&call.text);
    strv_free(&call.outside);
}

void decision_free(struct decision *decision)
{
    strv_free(&decision->profile.host_paths);
    strv_free(&decision->profile.removed_trees);
    strv_free(&decision->programs);
    strv_free(&decision->operands);
    strv_free(&decision->named_paths);
    strv_free(&decision->written_paths);
    free(decision->reason);
    strv_free(&decision->withheld);
    *decision = (struct decision){0};
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {
        [VERDICT_DENY] = "deny", [VERDICT_ASK] = "ask", [VERDICT_ALLOW] = "allow"};
    return names[verdict];
}
