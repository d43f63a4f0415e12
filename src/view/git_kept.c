#include "view/git_kept.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "git/settings.h"
#include "view/editors.h"
#include "view/settings_filter.h"

/* A hook, or an attribute that names a driver, would otherwise be passed over in silence. */
static const char *const drivers[] = {"filter.*",         "merge.*.driver",   "merge.*.recursive",
                                      "merge.*.name",     "merge.default",    "diff.*.binary",
                                      "diff.*.xfuncname", "diff.*.wordregex", "hook.*.command",
                                      "hook.*.event",     "hook.*.enabled",   NULL};

/* One that is a script or begins with a setting could hold anything. */
static bool is_plain_alias(const struct git_setting *setting)
{
    const char *value = text_after(setting->name, "alias.") ? setting->value : NULL;
    return value && islower((unsigned char)value[0]) && !strstr(value, "://") && settings_is_plain(value);
}

/* It could also be a URL, with a login. */
static bool is_remote_name(const struct git_setting *setting)
{
    return text_equal(setting->name, "remote.pushdefault") && setting->value &&
           !strpbrk(setting->value, ":/@");
}

static bool is_plain_editor(const struct git_setting *setting)
{
    return text_equal(setting->name, "core.editor") && setting->value && editor_may_pass(setting->value);
}

bool git_kept_by_name(const char *name)
{
    /* Without a key, git then refuses what it would otherwise leave unsigned. */
    static const char *const more[] = {"safe.directory",         "commit.gpgsign", "tag.gpgsign",
                                       "tag.forcesignannotated", "push.gpgsign",   NULL};
    /* The user's own may apply inside, though a call may not set them. */
    static const char *const theirs[] = {"gc.*expire*",
                                         "init.defaultobjectformat",
                                         "init.defaultrefformat",
                                         "submodule.recurse",
                                         "fetch.recursesubmodules",
                                         "push.recursesubmodules",
                                         "fetch.prunetags",
                                         "status.showuntrackedfiles",
                                         "clean.requireforce",
                                         "format.pretty",
                                         "pretty.*",
                                         "trailer.*.key",
                                         "trailer.*where",
                                         "trailer.*ifexists",
                                         "trailer.*ifmissing",
                                         "trailer.separators",
                                         "grep.linenumber",
                                         "grep.column",
                                         "grep.fullname",
                                         "grep.extendedregexp",
                                         "blame.date",
                                         "blame.showemail",
                                         "tar.umask",
                                         "log.abbrevcommit",
                                         "log.mailmap",
                                         "status.relativepaths",
                                         "diff.relative",
                                         "diff.submodule",
                                         "mailinfo.scissors",
                                         "stash.show*",
                                         "clone.defaultremotename",
                                         "format.subjectprefix",
                                         "format.to",
                                         "format.cc",
                                         "format.signoff",
                                         "format.coverletter",
                                         "format.numbered",
                                         "format.thread",
                                         NULL};
    /* What git checks and refuses. None loosens the sandbox or a sync. Not fsck's skipList, which names a
     * file. */
    static const char *const checks[] = {
        "transfer.fsckobjects",   "fetch.fsck.[!s]*",    "fetch.fsckobjects",
        "receive.fsck.[!s]*",     "receive.fsckobjects", "fsck.[!s]*",
        "receive.deny*",          "protocol*.allow",     "safe.barerepository",
        "merge.verifysignatures", "gpg.mintrustlevel",   NULL};
    /* A sync reads these from the repository alone. */
    static const char *const sparse[] = {"core.sparsecheckout*", "index.sparse", NULL};
    return text_matches_any(name, more) || text_matches_any(name, theirs) || text_matches_any(name, checks) ||
           (git_setting_is_preference(name) && !text_matches_any(name, sparse));
}

bool git_kept_as_it_is(const struct git_setting *setting)
{
    return git_kept_by_name(setting->name) || is_plain_alias(setting) || is_plain_editor(setting) ||
           is_remote_name(setting);
}

bool git_kept_screened(const char *name)
{
    return text_matches_any(name, drivers);
}
