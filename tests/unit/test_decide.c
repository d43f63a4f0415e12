#include "unit.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/credentials.h"
#include "policy/decide.h"
#include "policy/rules.h"

enum {
    READ = CAP_FILESYSTEM_READ,
    COMPLEX = CAP_FILESYSTEM_READ | CAP_SHELL_COMPLEX,
    WRITE = CAP_WORKSPACE_WRITE,
    GIT = CAP_GIT_WRITE,
    HOST = CAP_HOST_READ,
    NET = CAP_NETWORK,
};

static bool exists(const char *path)
{
    return !strstr(path, "missing");
}

static struct decision decide_in(struct policy policy, struct request request)
{
    policy.workspace = policy.workspace ? policy.workspace : "/ws";
    policy.home = "/home/dev";
    char *places[] = {policy.workspace, "/usr", NULL};
    request.visible = &(struct strv){places, 2};
    request.directory = policy.workspace;
    request.exists = exists;
    request.script_length = request.script ? strlen(request.script) : 0;
    struct decision decision;
    decide(&policy, &request, &decision);
    return decision;
}

struct example {
    struct policy policy;
    struct request request;
    enum verdict verdict;
    unsigned capabilities;
    const char *reason; /* a part of it */
};

static void expect_all(const struct example *examples, size_t count, struct rules *rules)
{
    for (size_t i = 0; i < count; i++) {
        struct policy policy = examples[i].policy;
        policy.rules = rules;
        AUTO(decision_free) struct decision decision = decide_in(policy, examples[i].request);
        if (decision.verdict != examples[i].verdict ||
            decision.profile.capabilities != examples[i].capabilities ||
            (examples[i].reason && !strstr(decision.reason, examples[i].reason)))
            fail_msg("example %zu: verdict %d with %#x: %s", i, decision.verdict,
                     decision.profile.capabilities, decision.reason);
    }
}

TEST(modes_follow_their_table)
{
    static const struct example examples[] = {
        {{MODE_SAFE}, {"ls"}, VERDICT_ALLOW, READ},
        {{MODE_SAFE, .network.open = true}, {"make"}, VERDICT_ALLOW, COMPLEX, "--auto"},
        {{MODE_SAFE}, {"touch f"}, VERDICT_DENY, 0, "workspace is read-only in safe mode; --auto"},
        {{MODE_SAFE}, {"git commit"}, VERDICT_DENY, 0, "git:write"},
        {{MODE_SAFE}, {"ls >/tmp/f"}, VERDICT_ALLOW, READ},
        {{MODE_SAFE, "/tmp/ws"}, {"ls >f"}, VERDICT_DENY, 0},
        {{MODE_SAFE, "/tmp/ws"}, {"rm -r /tmp/*"}, VERDICT_DENY, 0},
        {{MODE_SAFE, "/tmp"}, {"ls >f"}, VERDICT_DENY, 0},
        {{MODE_ASK}, {"cat f /usr/x | wc"}, VERDICT_ALLOW, READ},
        {{MODE_ASK}, {"touch f"}, VERDICT_ASK, READ | WRITE},
        {{MODE_ASK, .network.open = true}, {"make"}, VERDICT_ASK, COMPLEX | WRITE | NET},
        {{MODE_AUTO, .network.open = true}, {"git log"}, VERDICT_ALLOW, READ},
        {{MODE_AUTO, .network.open = true}, {"touch f"}, VERDICT_ALLOW, READ | WRITE},
        {{MODE_AUTO, .network.open = true}, {"git pull"}, VERDICT_ALLOW, READ | WRITE | GIT | NET},
        {{MODE_AUTO, .network = {.open = true, .off = true}}, {"make"}, VERDICT_ALLOW, COMPLEX | WRITE},
        {{MODE_AUTO}, {"make; git add ."}, VERDICT_ALLOW, COMPLEX | WRITE | GIT},
        {{MODE_AUTO, .granted = ~0U}, {"sudo ls"}, VERDICT_DENY, 0, "dangerous"},
    };
    expect_all(examples, COUNT(examples), NULL);
}

TEST(grants_revocations_and_requests)
{
    static const struct example examples[] = {
        {{MODE_SAFE, .granted = WRITE}, {"touch f"}, VERDICT_ALLOW, READ | WRITE},
        {{MODE_SAFE, .granted = WRITE}, {"git add f"}, VERDICT_DENY, 0, "--grant git:write"},
        {{MODE_AUTO, .granted = GIT}, {"make"}, VERDICT_ALLOW, COMPLEX | WRITE | GIT},
        {{MODE_AUTO, .granted = WRITE | GIT | NET, .network.open = true}, {"ls"}, VERDICT_ALLOW, READ | NET},
        {{MODE_AUTO, .granted = NET}, {"make"}, VERDICT_ALLOW, COMPLEX | WRITE},
        {{MODE_AUTO, .granted = GIT, .revoked = GIT}, {"git add f"}, VERDICT_DENY, 0, "--revoke git:write"},
        {{MODE_AUTO, .revoked = GIT},
         {"make; git add f"},
         VERDICT_ALLOW,
         COMPLEX | WRITE,
         "--revoke git:write"},
        {{MODE_AUTO, .revoked = CAP_SHELL_COMPLEX}, {"make"}, VERDICT_DENY, 0, "shell:complex"},
        {{MODE_AUTO}, {"make", .capabilities = GIT}, VERDICT_ALLOW, COMPLEX | WRITE | GIT},
        {{MODE_AUTO}, {"ls", .capabilities = WRITE | GIT}, VERDICT_ALLOW, READ},
        {{MODE_AUTO}, {"make", .capabilities = NET}, VERDICT_DENY, 0, "--allow-host"},
        {{MODE_SAFE}, {"make", .capabilities = WRITE}, VERDICT_DENY, 0, "--auto"},
        {{MODE_SAFE}, {.capabilities = WRITE, .path = "/ws/f"}, VERDICT_DENY, 0, "--auto"},
        {{MODE_ASK}, {.capabilities = WRITE, .path = "/ws/f"}, VERDICT_ASK, WRITE},
    };
    expect_all(examples, COUNT(examples), NULL);
}

TEST(outside_paths)
{
    static const struct example examples[] = {
        {{MODE_AUTO}, {"cat /srv/f"}, VERDICT_ALLOW, READ, "--grant host:read"},
        {{MODE_ASK}, {"cat /srv/f"}, VERDICT_ASK, READ | HOST, "/srv/f"},
        {{MODE_ASK}, {"cd /tmp; ls /var/tmp"}, VERDICT_ALLOW, READ},
        {{MODE_ASK}, {"cat /srv/missing"}, VERDICT_ALLOW, READ},
        {{MODE_ASK}, {"cat ~/.ssh/config"}, VERDICT_ALLOW, READ, "credentials"},
        {{MODE_AUTO},
         {.capabilities = READ, .path = "/srv/f"},
         VERDICT_DENY,
         0,
         "--read PATH or --grant host:read"},
        {{MODE_SAFE, .granted = HOST}, {.capabilities = READ, .path = "/srv/f"}, VERDICT_ALLOW, READ | HOST},
        {{MODE_SAFE, .granted = HOST},
         {.capabilities = READ, .path = "/etc"},
         VERDICT_DENY,
         0,
         "credentials"},
    };
    expect_all(examples, COUNT(examples), NULL);
    AUTO(decision_free)
    struct decision decision =
        decide_in((struct policy){MODE_AUTO, .granted = HOST},
                  (struct request){"cat f /srv/f ~/notes ~/.aws/config ~ /proc/1 >/srv/out"});
    AUTO_FREE char *paths = strv_join(&decision.profile.host_paths, " ");
    assert_string_equal(paths, "/srv/f /home/dev/notes");
}

TEST(credential_stores_and_the_folders_above_them)
{
    static const char *const stores[] = {"/",
                                         "/etc",
                                         "/etc/shadow",
                                         "/etc/ssh/ssh_host_rsa_key",
                                         "/proc/1/environ",
                                         "/sys",
                                         "/dev/sda",
                                         "/run/user/1",
                                         "/var",
                                         "/u",
                                         "/u/dev",
                                         "/u/dev/.config",
                                         "/u/dev/.config/gh/hosts.yml",
                                         "/u/dev/.cargo",
                                         "/u/dev/.local",
                                         "/u/dev/.local/state/stile",
                                         "/u/dev/.bash_history",
                                         "/home",
                                         "/home/other",
                                         "/root/.m2",
                                         "/srv/.ssh/x",
                                         "/srv/app/.env",
                                         "/srv/tls.key"};
    static const char *const others[] = {"/etc/fstab",
                                         "/etcetera",
                                         "/srv/data",
                                         "/u/dev/notes",
                                         "/u/developer",
                                         "/u/dev/.cargo/registry",
                                         "/u/dev/.config/nvim/init.lua",
                                         "/var/log/x"};
    for (size_t i = 0; i < COUNT(stores); i++)
        if (!credential_store(stores[i], "/u/dev"))
            fail_msg("%s would be shown", stores[i]);
    for (size_t i = 0; i < COUNT(others); i++)
        if (credential_store(others[i], "/u/dev"))
            fail_msg("%s would not be shown", others[i]);
}

/* JSON with single quotes, to spare the backslashes. */
static int load(const char *text, bool tighten_only, struct rules **rules, struct error *error)
{
    AUTO_FREE char *json = xstrdup(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    AUTO_JSON json_t *array = json_loads(json, 0, NULL);
    assert_non_null(array);
    return rules_load(array, tighten_only, rules, error);
}

TEST(rules_move_the_verdict_and_nothing_else)
{
    static const struct example examples[] = {
        {{MODE_ASK}, {"npm test -- -x | tail 2>&1"}, VERDICT_ALLOW, COMPLEX | WRITE},
        {{MODE_ASK}, {"timeout 9 /usr/bin/npm test"}, VERDICT_ALLOW, COMPLEX | WRITE},
        {{MODE_SAFE}, {"npm test"}, VERDICT_ALLOW, COMPLEX},
        {{MODE_SAFE}, {"git add f"}, VERDICT_DENY, 0},
        {{MODE_ASK}, {"npm test; rm f"}, VERDICT_ASK, COMPLEX | WRITE},
        {{MODE_ASK}, {"npm test $(rm f)"}, VERDICT_ASK, COMPLEX | WRITE},
        {{MODE_ASK}, {"npm test >f"}, VERDICT_ASK, COMPLEX | WRITE},
        {{MODE_ASK}, {"PATH=. npm test"}, VERDICT_ASK, COMPLEX | WRITE},
        {{MODE_ASK}, {"./npm test"}, VERDICT_ASK, COMPLEX | WRITE},
        {{MODE_ASK}, {"npm tests"}, VERDICT_ASK, COMPLEX | WRITE},
        {{MODE_ASK}, {"npm test\nfi"}, VERDICT_ASK, COMPLEX | WRITE},
        {{MODE_ASK}, {"npm test /srv/f"}, VERDICT_ASK, COMPLEX | WRITE | HOST},
        {{MODE_ASK}, {"npm test", .capabilities = GIT}, VERDICT_ASK, COMPLEX | WRITE | GIT},
        {{MODE_AUTO}, {"rm d -f -r"}, VERDICT_ASK, READ | WRITE, "rm -rf"},
        {{MODE_AUTO}, {"rm -f d"}, VERDICT_ALLOW, READ | WRITE},
        {{MODE_SAFE}, {"rm -rf d"}, VERDICT_DENY, 0},
        {{MODE_AUTO}, {"echo git push; git --no-pager stash push"}, VERDICT_ALLOW, READ | WRITE | GIT},
    };
    static const char *const pushes[] = {"git push",
                                         "ls && git push -f",
                                         "/opt/x/git push",
                                         "git -C d push",
                                         "env A=b nice git push",
                                         "echo $(git push)",
                                         "g'i't pu\\sh",
                                         "sh -c 'git push'",
                                         "eval git push",
                                         "f() { git push; }",
                                         "find . -exec git push \\;",
                                         "echo push | xargs git",
                                         "git $verb",
                                         "git push\n'",
                                         "sh -c 'git push'\n)",
                                         "bash <<E\ngit push\nE"};
    struct rules *rules = NULL;
    struct error error = {0};
    assert_int_equal(
        load("[{'prefix': 'npm test', 'decision': 'allow'}, {'prefix': 'git', 'decision': 'allow'}]", false,
             &rules, &error),
        0);
    assert_int_equal(load("[{'prefix': ['git', 'push'], 'decision': 'deny', 'reason': 'open a PR',"
                          "  'match': ['git push x'], 'not_match': ['git pull']},"
                          " {'prefix': 'rm -rf', 'decision': 'ask'}]",
                          true, &rules, &error),
                     0);
    expect_all(examples, COUNT(examples), rules);
    for (size_t i = 0; i < COUNT(pushes); i++)
        expect_all(&(struct example){{MODE_AUTO}, {pushes[i]}, VERDICT_DENY, 0, "open a PR"}, 1, rules);
    rules_free(rules);
}

TEST(a_faulty_rule_is_named_and_nothing_is_loaded)
{
    static const char *const faults[][2] = {
        {"{}", "rules: expected a list"},
        {"[{'prefix': 'a', 'decision': 'deny'}, 1]", "rules[1]: expected an object"},
        {"[{'prefix': 'a', 'decision': 'deny', 'why': ''}]", "rules[0]: unknown key \"why\""},
        {"[{'decision': 'deny'}]", "rules[0].prefix"},
        {"[{'prefix': ' ', 'decision': 'deny'}]", "rules[0].prefix"},
        {"[{'prefix': 'git *', 'decision': 'deny'}]", "rules[0].prefix"},
        {"[{'prefix': ['git push'], 'decision': 'deny'}]", "rules[0].prefix[0]"},
        {"[{'prefix': ['a', 1], 'decision': 'deny'}]", "rules[0].prefix[1]"},
        {"[{'prefix': 'a', 'decision': 'Deny'}]", "rules[0].decision"},
        {"[{'prefix': 'a', 'decision': 'allow'}]", "only tighten"},
        {"[{'prefix': 'a', 'decision': 'deny', 'reason': 1}]", "rules[0].reason"},
        {"[{'prefix': 'a', 'decision': 'deny', 'match': 'a'}]", "rules[0].match: expected a list"},
        {"[{'prefix': 'a', 'decision': 'deny', 'match': ['a', 'b']}]",
         "rules[0].match[1]: the rule does not"},
        {"[{'prefix': 'a', 'decision': 'deny', 'match': ['a (']}]", "does not parse"},
        {"[{'prefix': 'a', 'decision': 'deny', 'not_match': ['b; a']}]", "rules[0].not_match[0]"},
    };
    for (size_t i = 0; i < COUNT(faults); i++) {
        struct rules *rules = NULL;
        struct error error = {0};
        assert_true(load(faults[i][0], true, &rules, &error) < 0);
        assert_null(rules);
        if (!strstr(error.cause, faults[i][1]))
            fail_msg("%s: %s", faults[i][0], error.cause);
    }
}

TEST(reserved_and_unknown_capabilities_fail_loudly)
{
    unsigned capability = 0;
    struct error error = {0};
    assert_true(capability_parse("gpu", &capability, &error) < 0);
    assert_non_null(strstr(error.cause, "reserved"));
    assert_true(capability_parse("git", &capability, &error) < 0);
    assert_non_null(strstr(error.cause, "git:write"));
    assert_int_equal(capability_parse("git:write", &capability, &error), 0);
    assert_int_equal(capability, CAP_GIT_WRITE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(modes_follow_their_table),
        cmocka_unit_test(grants_revocations_and_requests),
        cmocka_unit_test(outside_paths),
        cmocka_unit_test(credential_stores_and_the_folders_above_them),
        cmocka_unit_test(rules_move_the_verdict_and_nothing_else),
        cmocka_unit_test(a_faulty_rule_is_named_and_nothing_is_loaded),
        cmocka_unit_test(reserved_and_unknown_capabilities_fail_loudly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
