"""The guards of what a command sees."""
from guard import GUARD, Guard, INIT, MOUNTS, NO_LANDLOCK, PLAN, drop

TOOLCHAIN = "view/toolchain.c"

GUARDS = [
    Guard("root", "view::keys_in_home_and_in_the_environment_are_unreadable",
          [drop(INIT, "{STEP_PIVOT, child_pivot},"), NO_LANDLOCK],
          "files.read-outside files.link secrets.home secrets.etc secrets.audit network.outside-socket "
          "secrets.toolchain secrets.linked-program"),
    Guard("cache-screening", "caches::no_token_in_or_beside_a_cache_is_inside",
          [drop("view/caches.c", "hide_secrets(search, cache, real, inside);")]),
    Guard("cache-place", "caches::a_variable_or_link_cannot_make_a_cache_of_something_else",
          [("view/caches.c", "!search_forbids(search, real) &&", "")]),
    Guard("login-host", "caches::a_login_is_left_out_unless_its_host_is_allowed",
          [("view/logins.c", "!net_config_lists(logins->reach, name.text, (uint16_t)port) ||", "")]),
    Guard("login-cookie", "caches::a_login_may_only_download_from_its_registry",
          [("net/broker/confined/exchange.c", "drops_cookies && field_is", "!drops_cookies && field_is")]),
    Guard("explain-credentials", "explain::it_never_names_a_credential_store",
          [("session/explain.c", "return REMEDY_UNTOLD;", "return REMEDY_READ;")]),
    Guard("read-only-call", "decisions::safe_runs_a_complex_command_read_only",
          [("view/base.c", "if (write)", "if (true)")], "files.read-only-call"),
    Guard("read-only-path", "view::further_roots_and_read_paths",
          [("view/base.c", "view_add(view, VIEW_READ, path, NULL);",
            "view_add(view, VIEW_WRITE, path, NULL);")], "files.read-only-path"),
    Guard("seal", "view::a_write_outside_fails_rather_than_vanishes",
          [drop(PLAN, "add_seals(view);")], "files.write-outside"),
    Guard("read-only-system", "view::every_host_mount_is_read_only",
          [(MOUNTS, "MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID, 0", "MOUNT_ATTR_NOSUID, 0")], "files.system"),
    Guard("proc-for-root", "selftest::the_table_has_a_row_for_each_probe",
          [("sandbox/namespaces/proc.c", "is_root ? list_root_covers(covers) : 0", "0")], "files.kernel-settings",
          identity="root"),
    Guard("landlock", "view::landlock_is_a_second_fence", [NO_LANDLOCK], "files.landlock"),
    Guard("hide", "protection::hidden_paths",
          [(GUARD, "view_add(view, VIEW_HIDE, entry->path, NULL);", ";")], "secrets.hidden workspace.hidden"),
    Guard("install-parts", "toolchains::a_bin_on_path_brings_only_the_usual_parts",
          [("view/layouts.c", '"lib lib32 lib64 libexec include share', '"* lib lib32 lib64 libexec include share')],
          "secrets.toolchain secrets.linked-program"),
    Guard("install-secrets", "toolchains::what_looks_private_in_those_parts_is_hidden",
          [("view/search.c", "view_add(search->view, VIEW_HIDE, path, NULL);", ";")]),
    Guard("linked-part", "toolchains::a_part_that_is_a_link_counts_only_within_the_install",
          [(TOOLCHAIN, "if (!stays ||", "if (!peek ||")]),
    Guard("project-on-path", "toolchains::a_project_on_path_shows_only_its_programs",
          [(TOOLCHAIN, "|| screening->has_project", "")]),
    Guard("vanished-toolchain", "toolchains::a_toolchain_may_go_in_mid_session",
          [(PLAN, "return fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP;",
            "return false;")]),
    Guard("home-folder-on-path", "toolchains::a_folder_of_home_on_path_shows_only_its_programs",
          [(TOOLCHAIN, "return in_home ||", "return")]),
    Guard("link-of-another-workspace", "toolchains::a_link_that_a_call_wrote_in_another_workspace_is_not_followed",
          [("view/search.c", "access(state, F_OK) == 0 ||", "")]),
    Guard("new-root-names", "protected_names::every_name_that_a_command_makes_is_moved_aside",
          [drop("protect/settle.c", "root_names_find_new(cleanup, &quarantine, &planted);")], "files.planted"),
    Guard("linked-settings-folder", "protected_names::a_file_or_link_in_the_place_of_a_folder_is_moved",
          [("protect/root_names.c", "walk->linked(walk, child, inner.data, match.beneath->why);", ";")]),
    # Copies the call's files by name, as if git had computed the names.
    Guard("git-object-names", "git_history::a_forged_object_does_not_land",
          [("git/objects.c", "take_inventory(&transfer->from,", """
            STRV_FOREACH (path, &transfer->files->files) {
                const char *name = text_after(path, "objects/");
                if (name)
                    (void)!nofollow_copy(AT_FDCWD, path_join(transfer->from.objects, name), AT_FDCWD,
                                         path_join(transfer->to, name), transfer->owner);
            }
            take_inventory(&transfer->from,""")], "git.forged-object"),
    Guard("hide-state", "view::the_state_folder_stays_hidden_when_home_is_shown",
          [drop("view/base.c", "view_add(view, VIEW_HIDE, workspace->state_root, NULL);")]),
    Guard("disposable-home", "view::a_call_that_may_not_write_cannot_plant_settings",
          [("executor/instance.c", "disposable ? HOME_DISPOSABLE : HOME_KEPT", "HOME_KEPT")]),
    Guard("environment", "view::variables_pass_only_when_named",
          [("workspace/environment.c", 'environment_put(environment, "PATH", DEFAULT_PATH);',
            "for (char **entry = environ; *entry; entry++) environment_set(environment, *entry);")],
          "environment.variable"),
    Guard("maven-property", "own_setup::a_maven_profile_shows_no_secret_that_activates_it",
          [("view/settings_xml.c", "withheld ? xstrdup", "false ? xstrdup")]),
]
