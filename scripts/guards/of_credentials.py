"""The guards of secrets and the ssh-agent."""
from guard import Guard, drop, never

BROKER = "net/broker/confined/"
JUDGE, AGENT = BROKER + "judge.c", BROKER + "agent_rules.c"
MISLEADS = "broker::a_request_that_could_mislead_is_refused_and_nothing_is_sent"
UNVERIFIED = "broker::a_server_that_cannot_be_verified_is_sent_nothing"
BY_HAND = "ssh::requests_made_by_hand"
SOURCES = "secret_sources::nothing_that_a_call_can_write_is_a_source"

GUARDS = [
    Guard("secret-wipe", "broker::only_the_broker_has_the_secret[variable]",
          [("credentials/sources.c", "explicit_bzero(rest + 1, strlen(rest + 1));", ";")]),
    Guard("secret-placeholder", "broker::the_server_gets_the_secret_and_the_command_a_placeholder_of_its_shape",
          [(BROKER + "vault.c", "make_placeholder(slot->value)",
            "false ? make_placeholder(slot->value) : xstrdup(slot->value)")], "secrets.brokered"),
    Guard("secret-bundle", "broker::the_certificates_meet_strict_clients_and_no_key_is_stored",
          [("model/view.c", "{20, INSIDE_HOST, IN_HOST_APPLIED}", "{20, INSIDE_HOST, IN_HOST_APPLIED, true}"),
           ("credentials/folder.c", "fchmod(fd, 0444)", "fchmod(fd, 0644)")], "secrets.session-ca"),
    Guard("secret-chain", UNVERIFIED, [(BROKER + "tls.c", "SSL_VERIFY_PEER", "SSL_VERIFY_NONE")]),
    Guard("secret-server-name", UNVERIFIED, [(BROKER + "tls.c", "SSL_set1_host(ssl, tls->host)", "true")]),
    Guard("secret-header", MISLEADS, [drop(JUDGE, "!carries(one, field) ||")]),
    Guard("secret-host", MISLEADS, [never(JUDGE, "!names_site(site, host)")]),
    Guard("secret-framing", MISLEADS, [(BROKER + "http.c", "count++ ||", "")]),
    Guard("secret-unclear-path", "broker::rules_by_method_and_path",
          [(BROKER + "rules.c", "if (is_unclear(path->split))", "if (false && is_unclear(path->split))")]),
    Guard("secret-graphql", "broker::graphql_may_query_and_open_a_pull_request",
          [(BROKER + "graphql.c", "scan->in_mutation = true;", ";")]),
    Guard("secret-mask", "broker::an_echo_is_masked", [(BROKER + "mask.c", "held = open > held ? open : held;", "")]),
    Guard("secret-question", "broker::ask_mode_asks_at_first_use_and_a_refusal_sends_nothing",
          [("credentials/uses.c", "policy_gives_freely(credentials->policy, capability)", "true")]),
    Guard("secret-command", SOURCES, [("credentials/host_command.c", "if (!reachable)\n return 0;", "return 0;")]),
    Guard("secret-file", SOURCES, [("credentials/sources.c", "if (reachable) {", "if (false) {")]),
    Guard("secret-roots", "broker::certificates_that_a_call_could_write_are_refused",
          [("credentials/trust.c", "if (reachable) {", "if (false) {")]),
    Guard("push-refs", "secret_clients::any_other_push_is_refused_whole",
          [(BROKER + "push.c", "fnmatch(glob, name, 0) == 0", "true")]),
    Guard("push-spelling", "secret_clients::a_push_made_by_hand_is_checked_too",
          [(JUDGE, 'strcasestr(twice, "git-receive-pack")', 'strstr(head->target, "git-receive-pack")')]),
    Guard("ssh-host-signature", BY_HAND, [never(AGENT, "!ssh_verify(host_key, signature, session)")]),
    Guard("ssh-session", BY_HAND, [(AGENT, "bytes_equal(wire_string(&data), bytes_of(&client->session))",
                                    "wire_string(&data).data")]),
    Guard("ssh-host", "ssh::another_host_or_user_gets_no_signature",
          [drop(AGENT, "is_among(host_key, json_array_get(keys->hosts, i)) &&")]),
    Guard("ssh-purpose", "ssh::nothing_else_is_signed", [drop(AGENT, '!bytes_are(purpose, "git") ||')]),
    Guard("agent-key-rules", "agent_steps::the_policys_rules_hold_for_the_models_key",
          [("agent/access.c", "if (own->deny.count)", "if (false)")]),
    Guard("broker-escaped-echo", "broker::an_echo_in_a_url_or_in_json_is_masked",
          [("net/broker/confined/vault.c", "add_escaped_forms(forms, value);", ";")]),
]
