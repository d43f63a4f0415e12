/* The kernel keeps credentials for each thread. Raw calls are used, since glibc's would change every
 * thread's. */
#include "sandbox/permissions.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"

#define STEP "lower permissions"

struct capabilities {
    struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3];
};

struct permissions {
    struct capabilities capabilities;
    bool other_user;
    gid_t *groups;
    int group_count;
};

static long capability_call(long call, struct capabilities *capabilities)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    return syscall(call, &header, capabilities->words);
}

static bool set_file_identity(uid_t uid, gid_t gid)
{
    setfsgid(gid);
    setfsuid(uid);
    /* These report no failure, only the value that they found. */
    errno = EPERM;
    return (gid_t)setfsgid(gid) == gid && (uid_t)setfsuid(uid) == uid;
}

static bool become(uid_t uid, gid_t gid, struct permissions *saved)
{
    int count = getgroups(0, NULL);
    saved->groups = xresize(NULL, count < 0 ? 0 : (size_t)count, sizeof *saved->groups);
    if (count < 0 || (saved->group_count = getgroups(count, saved->groups)) < 0 ||
        syscall(SYS_setgroups, 0, NULL) < 0)
        return false;
    saved->other_user = true;
    return set_file_identity(uid, gid);
}

int permissions_lower(uid_t uid, gid_t gid, struct permissions **saved, struct error *error)
{
    struct capabilities held = {0};
    *saved = NULL;
    if (capability_call(SYS_capget, &held) < 0)
        return error_system(error, STEP, "cannot read capabilities");
    if (!held.words[0].effective && !held.words[1].effective && uid == geteuid())
        return 0;
    struct permissions *made = xalloc(sizeof *made);
    made->capabilities = held;
    held.words[0].effective = held.words[1].effective = 0;
    if ((uid != geteuid() && !become(uid, gid, made)) || capability_call(SYS_capset, &held) < 0) {
        int r = error_system(error, STEP, "cannot act as user %u without capabilities", uid);
        if (made->other_user)
            permissions_restore(TAKE(made));
        free(made ? made->groups : NULL);
        free(made);
        return r;
    }
    *saved = made;
    return 0;
}

void permissions_restore(struct permissions *saved)
{
    if (!saved)
        return;
    /* Taking back what the thread had cannot be refused. A change of identity also makes a process
     * undumpable. */
    if (capability_call(SYS_capset, &saved->capabilities) < 0 ||
        (saved->other_user &&
         (!set_file_identity(geteuid(), getegid()) ||
          syscall(SYS_setgroups, saved->group_count, saved->groups) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)))
        abort();
    free(saved->groups);
    free(saved);
}
