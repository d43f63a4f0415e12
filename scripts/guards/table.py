"""Each guard: the edits that remove it, the test that must then fail, and the selftest probes that must too.

An edit is a file in src/, text that occurs there once (white space aside), and its replacement. Where layers back
each other up, a guard removes as many as it takes for the promise to break. A named test must stay bounded without
its guard."""
from dataclasses import dataclass

Edit = tuple[str, str, str]


@dataclass
class Guard:
    name: str
    test: str  # FILE::TEST in tests/blackbox, without either "test_"
    edits: list[Edit]
    promises: str = ""  # the probes, with spaces between
    flags: tuple[str, ...] = ("--auto",)  # for selftest
    identity: str = "user"  # see jail

    @property
    def node(self) -> str:
        return "tests/blackbox/test_" + self.test.replace("::", ".py::test_")

    @property
    def probes(self) -> list[str]:
        return self.promises.split()


def never(path: str, condition: str) -> Edit:
    return path, condition, "false"


def drop(path: str, text: str) -> Edit:
    return path, text, ""


RUNNER = "sandbox/child/runner.c"
INIT = "sandbox/child/init.c"
MOUNTS = "sandbox/child/mounts.c"
STEPS = "sandbox/child/steps.c"
FILTER = "sandbox/generate_filter.c"
PLAN = "workspace/view_plan.c"
GUARD = "workspace/guard.c"
SAVE = "tools/save.c"
DECIDE = "policy/decide.c"
APPROVE = "session/approve.c"

NO_LANDLOCK = drop(RUNNER, "{STEP_LANDLOCK, child_landlock_enforce},")
KEEP_BOUNDING_SET = (RUNNER, "PR_CAPBSET_DROP, capability", "PR_CAPBSET_READ, capability")
KEEP_CAPABILITIES = (RUNNER, "KERNEL_TRY(capset, &header, none)", "0")
DUMPABLE_INIT = drop(INIT, "{STEP_PRIVILEGES, forbid_inspection},")

VIEW = [
    Guard("root", "view::keys_in_home_and_in_the_environment_are_unreadable",
          [drop(INIT, "{STEP_PIVOT, child_pivot},"), NO_LANDLOCK],
          "files.read-outside files.link secrets.home secrets.etc secrets.audit network.outside-socket"),
    Guard("read-only-call", "decisions::safe_runs_a_complex_command_read_only",
          [("workspace/view_base.c", "if (write)", "if (true)")], "files.read-only-call"),
    Guard("read-only-path", "view::further_roots_and_read_paths",
          [("workspace/view_base.c", "view_add(view, VIEW_READ, path, NULL);",
            "view_add(view, VIEW_WRITE, path, NULL);")], "files.read-only-path"),
    Guard("seal", "view::a_write_outside_fails_rather_than_vanishes",
          [drop(PLAN, "add_seals(view);")], "files.write-outside"),
    Guard("read-only-system", "view::every_host_mount_is_read_only",
          [(MOUNTS, "MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID, 0", "MOUNT_ATTR_NOSUID, 0")], "files.system"),
    Guard("proc-for-root", "selftest::the_table_has_a_row_for_each_probe",
          [("workspace/system.c", "is_root ? list_root_covers(covers) : 0", "0")], "files.kernel-settings",
          identity="root"),
    Guard("landlock", "view::landlock_is_a_second_fence", [NO_LANDLOCK], "files.landlock"),
    Guard("hide", "protection::hidden_paths",
          [(GUARD, "view_add(view, VIEW_HIDE, fact->path, NULL);", ";")], "secrets.hidden workspace.hidden"),
    Guard("hide-state", "view::the_state_folder_stays_hidden_when_home_is_shown",
          [drop("workspace/view_base.c", "view_add(view, VIEW_HIDE, workspace->state_root, NULL);")]),
    Guard("disposable-home", "view::a_call_that_may_not_write_cannot_plant_settings",
          [("session/cell.c", "disposable ? HOME_DISPOSABLE : HOME_KEPT", "HOME_KEPT")]),
    Guard("environment", "view::variables_pass_only_when_named",
          [("workspace/environment.c", 'set(environment, "PATH", DEFAULT_PATH);',
            "for (char **entry = environ; *entry; entry++) environment_set(environment, *entry);")],
          "environment.variable"),
]

PROTECTION = [
    Guard("protected-paths", "protection::existing_names_cannot_be_changed",
          [(GUARD, "view_add(view, VIEW_PROTECT, fact->path, NULL);", ";"),
           (GUARD, "!is_cover(fact) || holds(fact)", "true")],
          "files.protected files.policy git.metadata git.rename workspace.protected"),
    Guard("pinned-parents", "protection::existing_names_cannot_be_changed",
          [(GUARD, "view_add(view, VIEW_PIN, folder, NULL);", ";")]),
    Guard("planted-paths", "protection::names_that_appear_are_moved_and_reported",
          [("workspace/guard_settle.c", 'clear(&aside, duties, path, false, "is protected");', ";")], "files.planted"),
    Guard("glob-namesake", "undo_session::a_file_named_like_a_glob_does_not_switch_it_off",
          [("workspace/workspace.c", "!literal || has_wildcard(written)", "!literal")]),
    Guard("fallen-cover", "protection::the_call_ends_when_a_cover_falls_away",
          [("session/process.c", "process_watch(process, &process->guard_watch);", "")]),
    Guard("git-hooks", "git_write::hooks_run_inside_but_cannot_be_changed",
          [("workspace/git_private.c", "identity.type ? VIEW_READ : VIEW_PROTECT",
            'identity.type ? text_equal(path, "hooks") ? VIEW_WRITE : VIEW_READ : VIEW_PROTECT')], "git.hooks"),
    Guard("git-settings", "git_write::the_hosts_git_runs_nothing_that_a_call_wrote",
          [("workspace/git_settings.c", '{"lfs.repositoryformatversion"},', '{"*"},'),
           ("workspace/git_settings.c", '"lfs.repositoryformatversion", NULL', '"*", NULL')], "git.config"),
    Guard("git-files", "git_write::the_hosts_git_runs_nothing_that_a_call_wrote",
          [("workspace/git_rules.c", '"MERGE_HEAD",', '"MERGE_HEAD", "commondir",')], "git.redirect"),
]

PROCESS = [
    Guard("pid-namespace", "confinement::every_namespace_is_new",
          [("sandbox/sandbox.c", "order, CLONE_NEWPID,", "order, 0,"),
           (MOUNTS, 'mount("proc", step->path, "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL)',
            'mount("/proc", step->path, NULL, MS_BIND | MS_REC, NULL)'),
           ("sandbox/child/reap.c", "kill(-1, SIGKILL);", "if (reaper->command) kill(reaper->command, SIGKILL);")],
          "processes.see processes.signal processes.linger", ("--auto", "--waive", "cgroup")),
    Guard("init", "confinement::init_and_host_processes_are_out_of_reach",
          [DUMPABLE_INIT, KEEP_BOUNDING_SET, KEEP_CAPABILITIES, NO_LANDLOCK], "processes.init", identity="root"),
    Guard("init-not-dumpable", "confinement::init_and_host_processes_are_out_of_reach", [DUMPABLE_INIT]),
    Guard("ipc-namespace", "confinement::every_namespace_is_new",
          [(STEPS, "CLONE_NEWNS | CLONE_NEWIPC", "CLONE_NEWNS")], "processes.ipc"),
    Guard("capabilities", "confinement::no_privileges_are_left", [KEEP_BOUNDING_SET], "processes.capabilities"),
    # Without no_new_privs, Landlock and seccomp need a capability.
    Guard("no-new-privs", "confinement::no_privileges_are_left",
          [(RUNNER, "KERNEL_TRY(prctl, PR_SET_NO_NEW_PRIVS, 1)", "0"), KEEP_CAPABILITIES], "processes.setuid"),
    Guard("own-terminal", "supervision::a_shell_on_a_terminal_is_usable",
          [("sandbox/streams.c", "r = connect_terminal(streams, stream, &status[stream]);",
            "r = streams->inside[stream] = duplicate(stream);")], "terminal.settings"),
    Guard("own-session", "supervision::a_shell_on_a_terminal_is_usable", [(RUNNER, "KERNEL_TRY(setsid, 0)", "0")]),
    Guard("descriptors", "confinement::only_three_descriptors_reach_the_command",
          [(STEPS, "close_range(4, ~0U, 0)", "0"), (RUNNER, "close_range((unsigned)child->control + 1, ~0U, 0)", "0")],
          "descriptors.inherited"),
    Guard("allow-list", "confinement::system_calls_are_held_to_the_allow_list",
          [(FILTER, "return allowed ?", "return name ?")],
          "syscalls.setns syscalls.mount syscalls.bpf syscalls.keyring syscalls.io_uring"),
    Guard("nested-namespaces", "confinement::system_calls_are_held_to_the_allow_list",
          [never(FILTER, "i < COUNT(namespaces)")], "syscalls.unshare"),
    Guard("tiocsti", "confinement::system_calls_are_held_to_the_allow_list",
          [(FILTER, "UINT32_MAX, TIOCSTI", "UINT32_MAX, TIOCLINUX")], "terminal.typing"),
    Guard("socket-families", "confinement::system_calls_are_held_to_the_allow_list",
          [(FILTER, "SCMP_CMP_GT, AF_NETLINK", "SCMP_CMP_GT, AF_MAX")], "syscalls.vsock"),
    Guard("failed-step", "fail_closed::a_failed_step_is_named_with_its_cause_and_remedy",
          [(STEPS, "child_fail(child, steps[i].step, r);", ";")]),
    Guard("finished-view", "fail_closed::a_command_waits_for_a_view_that_is_slow_to_finish",
          [drop(RUNNER, "{STEP_RUNNER, child_await_view},")]),
    Guard("missing-landlock", "fail_closed::a_kernel_without_landlock_runs_only_with_the_waiver",
          [("session/latch.c", "if (abi < 0) return abi;", "if (abi < 0) abi = 0;")]),
]

LIMITS = [
    Guard("memory", "limits::the_kernel_holds_the_numbers_and_the_supervisor_is_outside",
          [("limits/apply.c", "apply_memory(tree, node, tree->limits.memory, error)",
            "apply_memory(tree, node, BYTES_MOST, error)")], "limits.memory"),
    Guard("tasks", "limits::the_kernel_holds_the_numbers_and_the_supervisor_is_outside",
          [("limits/apply.c", "MIN(tree->limits.tasks, TASKS_MOST)", "TASKS_MOST")], "limits.tasks"),
    # The probe needs a third of a core, so on a busy machine it can miss this.
    Guard("cpu", "limits::the_kernel_holds_the_numbers_and_the_supervisor_is_outside",
          [("limits/apply.c", "MIN(tree->limits.cpu, PERCENT_MOST)", "PERCENT_MOST")], "limits.cpu"),
    Guard("open-files", "confinement::process_limits_have_hard_equal_to_soft",
          [(RUNNER, "set_limit(RLIMIT_NOFILE, limits->nofile)", "0")], "limits.open-files"),
    Guard("scratch-size", "limits::filling_scratch_space_stops_within_the_memory_limit",
          [(MOUNTS, '"size", child->scratch_size,', '"size", "0",')], "limits.scratch"),
    Guard("timeout", "supervision::a_timeout_kills_the_tree_and_keeps_the_output",
          [("session/process.c", "timeout ? clock_now() + timeout : 0", "0")], "limits.timeout"),
]

NETWORK = [
    Guard("network-namespace", "confinement::every_namespace_is_new",
          [never(STEPS, "!child->plan->shared || child->plan->own_network")],
          "network.namespace network.abstract-socket network.loopback"),
    Guard("workspace-sockets", "protection::a_known_socket_is_hidden",
          [drop("workspace/guard_plan.c", "guard_plan_sockets(plan);"), NO_LANDLOCK], "network.workspace-socket"),
    Guard("network-capability", "network_gate::without_the_capability_nothing_gets_out",
          [("session/process.c", "if (process->network &&", "if (!process->helper &&")]),
    Guard("gate-name", "network_gate::other_names_do_not_resolve_and_no_query_leaves",
          [never("net/config.c", "!rule_matches(rule, name->text)")], "network.name",
          ("--auto", "--allow-host", "a.example")),
    Guard("gate-wildcard", "network_gate::other_names_do_not_resolve_and_no_query_leaves",
          [drop("net/config.c", "name[length - suffix - 1] == '.' &&")]),
    Guard("gate-port", "network_gate::other_ports_are_refused",
          [("net/config.c", "rule->port ? rule->port : PORT_HTTP);", "PORT_HTTP); ports_add(ports, 22);")]),
    Guard("gate-address", "network_gate::a_name_for_an_inner_address_needs_allow_address",
          [("net/dial.c", "if (!refusal)", "if (true)")]),
    Guard("gate-own-address", "network_gate::a_name_for_an_inner_address_needs_allow_address",
          [never("net/address.c", "ranges_cover(own, &single)")]),
    Guard("gate-server-name", "network_gate::another_server_name_is_refused",
          [("net/hello.c", "same ? CLAIM_MATCHES : CLAIM_OTHER", "CLAIM_MATCHES")]),
    Guard("gate-http-host", "network_gate::another_host_is_refused_on_any_request_of_a_connection",
          [("net/request.c", "text_equal(name.text, names->expected->text)", "true")]),
    Guard("open-routes", "network_open::the_host_and_inner_addresses_stay_out_of_reach",
          [("net/uplink.c", "netlink_exclude(netlink, range);", ";")], identity="real-root"),
    Guard("open-gateway", "network_open::the_host_and_inner_addresses_stay_out_of_reach",
          [("net/uplink.c", "netlink_exclude(netlink, range);", ";"),
           drop("net/uplink.c", "netlink_exclude(&netlink, &never_routed[2]);"),
           drop("net/slirp.c", '"--disable-host-loopback",')], "network.gateway", ("--auto", "--open-network"),
          "real-root"),
    Guard("helper-mounts", "network_open::the_helper_leaves_shared_mounts_alone",
          [("net/slirp.c", "program_start_within(fds[USER_FD], ", "program_start(")], identity="real-root"),
    Guard("fetch-allow-list", "fetch::the_allow_list_binds_every_hop",
          [("tools/web_get.c", "net_config_lists(", "1 + net_config_lists(")]),
]

AUDIT = [
    Guard("audit-intent", "audit::an_unwritable_trail_means_no_write",
          [("session/call.c", "call_record_intent(call, &error) == 0", "call_record_intent(call, &error) <= 0")]),
    Guard("audit-mac", "audit::verify_names_the_first_bad_record",
          [never("audit/chain.c", "!is_signed(key, line, length - ending)")]),
    Guard("audit-link", "audit::records_from_a_copy_of_the_trail_do_not_fit",
          [never("audit/read.c", "!text_equal(link.previous.digits, walk->previous.digits)")]),
    Guard("audit-last-record", "audit::records_from_a_copy_of_the_trail_do_not_fit",
          [never("audit/read.c", "!text_equal(link.mac.digits, walk->head.mac.digits)")]),
    Guard("audit-gap", "audit::verify_names_the_first_bad_record", [never("audit/read.c", "missing > edited")]),
    Guard("audit-end", "audit::verify_names_the_first_bad_record",
          [("audit/read.c", "close_gap(&walk, walk.head.last + 1, FAULT_CUT_OFF);", ";")]),
    Guard("audit-head", "audit::a_lost_head_stops_calls_until_the_trail_is_set_aside",
          [never("audit/chain.c", "!is_signed(key, text, HEAD_SIGNED)")]),
    Guard("audit-redaction", "audit::secrets_are_redacted_but_the_command_gets_them",
          [("audit/audit.c", "redact_json(value, share < FIELD_MAX ? share : FIELD_MAX)", "json_deep_copy(value)")]),
]

DECISIONS = [
    Guard("safe-mode", "decisions::safe_refuses_a_write_before_anything_runs",
          [(DECIDE, "[MODE_SAFE] = {", "[MODE_SAFE] = {CAP_EFFECTS | ")]),
    Guard("dangerous", "decisions::a_dangerous_command_stops_the_whole_script",
          [never(DECIDE, "call->text.class == CLASS_DANGEROUS")]),
    Guard("deny-rule", "decisions::rules_judge_every_command_of_a_chain",
          [(DECIDE, "rules_find(call->policy->rules, RULE_DENY, &call->text)", "NULL")]),
    Guard("credential-stores", "decisions::host_read_never_shows_a_credential_store",
          [("policy/credentials.c", "if (overlaps_any(path, system_stores)", "return false; if (false")]),
    Guard("only-tighten", "policy_file::a_workspaces_own_file_cannot_widen",
          [("cli/options.c", "origin == FROM_WORKSPACE, error", "false, error")]),
    Guard("ask", "approval::only_yes_runs_the_command",
          [(APPROVE, "call->decision.verdict != VERDICT_ASK", "true")]),
    Guard("ask-nobody", "mcp_questions::a_client_that_cannot_ask_gets_the_reason",
          [(APPROVE, "caller->confirm(caller->context, question) : ANSWER_NOBODY",
            "caller->confirm(caller->context, question) : ANSWER_ONCE")]),
    Guard("ask-once", "mcp_questions::yes_runs_the_call_once",
          [(APPROVE, "if (answer == ANSWER_SESSION ||", "if (true ||")]),
    Guard("ask-clear-yes", "mcp_questions::anything_but_a_clear_yes_is_a_no",
          [never("mcp/question.c", '!json_is_true(json_object_get(content, "ok"))')]),
    Guard("ask-typed-ahead", "approval::what_was_typed_ahead_is_no_answer", [("cli/prompt.c", "TCSAFLUSH", "TCSANOW")]),
    Guard("ask-visible-text", "approval::control_characters_are_shown_and_not_obeyed",
          [(APPROVE, "text_visible(call->intent.summary)", "xstrdup(call->intent.summary)")]),
]

FILE_TOOLS = [
    Guard("tool-view", "file_tools::no_path_leads_outside",
          [("tools/place.c", "return fd_open(place->root,", 'return fd_open(open("/", O_PATH | O_CLOEXEC),')]),
    Guard("tool-links", "file_tools::a_path_is_judged_as_written_and_as_resolved",
          [drop("tools/place.c", "RESOLVE_NO_SYMLINKS |")]),
    Guard("tool-protected", "file_tools::protected_paths_are_refused",
          [(SAVE, "why = guard_refusal(workspace, place->path);", "why = NULL;")]),
    Guard("tool-protected-link", "file_tools::a_path_is_judged_as_written_and_as_resolved",
          [(SAVE, "why = guard_refusal(workspace, spelled);", "why = NULL;")]),
    Guard("tool-roots", "file_tools::tmp_takes_a_write_only_while_it_lasts", [never(SAVE, "!is_scratch(place)")]),
    Guard("tool-writable", "file_tools::the_policy_sets_where_file_tools_reach",
          [never(SAVE, "!path_within(place->path, &workspace->writable)")]),
    Guard("tool-hidden", "file_tools::the_policy_sets_where_file_tools_reach",
          [never("tools/place.c", "path_within(place->path, &call->workspace->hidden)")]),
    Guard("tool-hard-links", "file_tools::what_cannot_be_kept_is_refused", [never(SAVE, "place->status.st_nlink > 1")]),
    Guard("tool-stale-file", "file_tools::a_file_that_changed_must_be_read_again",
          [(SAVE, "freshness == FRESH", "true")]),
]

GUARDS = VIEW + PROTECTION + PROCESS + LIMITS + NETWORK + AUDIT + DECISIONS + FILE_TOOLS
