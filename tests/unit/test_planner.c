/* The mount planner, against a model of what its steps do. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/namespaces/planner.h"

#define ROUNDS 3000

/* The host's tree, beneath a scratch folder. "a-b" sorts between "a" and "a/b" by bytes. */
static const char *const folders[] = {"a", "a/b",  "a/b/c",  "a/d", "a-b",  "a-b/c",
                                      "e", "e/.f", "e/.f/g", "e/h", "e/h/i"};
static const char *const files[] = {"a/file", "a/b/file", "e/file"};

struct planned {
    struct view view;
    struct buf skeleton, mounts;
};

static void planned_free(struct planned *planned)
{
    view_free(&planned->view);
    buf_free(&planned->skeleton);
    buf_free(&planned->mounts);
}

#define FOR_STEPS(step, buf)                                                   \
    for (const char *at = buf_text(buf), *end = at + (buf)->length; at < end;) \
        for (struct mount_step step; mounts_next(&at, end, &step);) // NOLINT(bugprone-macro-parentheses)

static int make_tree(void **state)
{
    char name[] = "/tmp/stile-planner.XXXXXX";
    char *top = *state = realpath(mkdtemp(name), NULL);
    for (size_t i = 0; i < COUNT(folders); i++) {
        AUTO_FREE char *path = path_join(top, folders[i]);
        assert_int_equal(folder_make(AT_FDCWD, path, 0700), 0);
    }
    for (size_t i = 0; i < COUNT(files); i++) {
        AUTO_FREE char *path = path_join(top, files[i]);
        assert_int_equal(mknod(path, S_IFREG | 0600, 0), 0);
    }
    return 0;
}

static int remove_tree(void **state)
{
    AUTO_FREE char *top = *state;
    return tree_remove(AT_FDCWD, top);
}

static void add(struct planned *planned, const char *top, enum view_kind kind, const char *name)
{
    AUTO_FREE char *path = path_join(top, name);
    const char *source = kind == VIEW_HOME ? top : kind == VIEW_SHARED || kind == VIEW_FILE ? "text" : NULL;
    view_add(&planned->view, kind, path, source);
}

static void plan(struct planned *planned)
{
    struct error error;
    assert_int_equal(plan_view(&planned->view, true, &planned->skeleton, &planned->mounts, &error), 0);
}

/* Each step beneath `top` as "action path", with "!" if it is read-only and "+" if it allows sockets. */
static void assert_steps(const struct buf *mounts, const char *top, const char *expected)
{
    static const char *const names[] = {
        [MOUNT_FOLDER] = "folder",   [MOUNT_FILE] = "file",   [MOUNT_EMPTY_FILE] = "empty",
        [MOUNT_SEAL] = "seal",       [MOUNT_BIND] = "bind",   [MOUNT_REBIND] = "rebind",
        [MOUNT_SCRATCH] = "scratch", [MOUNT_BLANK] = "blank", [MOUNT_GRANT] = "grant"};
    AUTO_BUF struct buf text = {0};
    FOR_STEPS (step, mounts) {
        const char *inside = path_beneath(step.path, top + 1);
        if (inside && inside[0])
            buf_format(&text, "%s%s %s%s%s", text.length ? ", " : "", names[step.action], inside,
                       step.flags & MOUNT_READ_ONLY ? "!" : "", step.flags & MOUNT_SOCKETS ? "+" : "");
    }
    assert_string_equal(buf_text(&text), expected);
}

static void covers_follow_what_they_cover(void **state)
{
    AUTO(planned_free) struct planned planned = {0};
    add(&planned, *state, VIEW_PROTECT, "a/b/file");
    add(&planned, *state, VIEW_READ, "a-b");
    add(&planned, *state, VIEW_HIDE, "a/file");
    add(&planned, *state, VIEW_PIN, "a/b");
    add(&planned, *state, VIEW_WRITE, "a");
    add(&planned, *state, VIEW_READ, "a");
    plan(&planned);
    assert_steps(&planned.skeleton, *state, "folder a, folder a-b");
    assert_steps(&planned.mounts, *state,
                 "bind a, grant a, rebind a/b, rebind a/b/file!, blank a/file!, bind a-b!");
}

static void covers_of_what_is_not_shown_are_dropped(void **state)
{
    AUTO(planned_free) struct planned planned = {0};
    add(&planned, *state, VIEW_HIDE, "a");
    add(&planned, *state, VIEW_READ, "a/b");
    add(&planned, *state, VIEW_PROTECT, "e/file");
    plan(&planned);
    assert_steps(&planned.skeleton, *state, "");
    assert_steps(&planned.mounts, *state, "");
}

static void the_folder_beside_a_project_in_home_is_sealed(void **state)
{
    AUTO(planned_free) struct planned planned = {0};
    add(&planned, *state, VIEW_HOME, "e");
    add(&planned, *state, VIEW_WRITE, "e/h/i");
    add(&planned, *state, VIEW_READ, "e/.f/g");
    plan(&planned);
    assert_steps(
        &planned.mounts, *state,
        "bind e, grant e, folder e/.f, bind e/.f/g!, scratch e/h, bind e/h/i, grant e/h/i, seal e/h");
}

static void sockets_are_allowed_only_where_no_host_folder_lies_beneath(void **state)
{
    AUTO(planned_free) struct planned planned = {0};
    add(&planned, *state, VIEW_SHARED, "a");
    add(&planned, *state, VIEW_SHARED, "e");
    add(&planned, *state, VIEW_READ, "e/h");
    plan(&planned);
    assert_steps(&planned.mounts, *state, "scratch a, grant a+, scratch e, grant e, bind e/h!");
}

static void a_missing_source_is_named(void **state)
{
    AUTO(planned_free) struct planned planned = {0};
    struct error error;
    add(&planned, *state, VIEW_READ, "absent");
    assert_int_equal(plan_view(&planned.view, true, &planned.skeleton, &planned.mounts, &error), -ENOENT);
    assert_non_null(strstr(error.cause, "/absent"));
}

static void a_list_that_is_cut_short_yields_no_step_past_its_end(void **state)
{
    (void)state;
    AUTO_BUF struct buf mounts = {0};
    mounts_add(&mounts, MOUNT_BIND, MOUNT_FILES_ONLY, "/path", "/source");
    for (size_t length = 0; length <= 2 + sizeof "path"; length++) {
        AUTO_FREE char *copy = memcpy(xalloc(length + 1), mounts.data, length);
        const char *at = copy;
        assert_false(mounts_next(&at, copy + length, &(struct mount_step){0}));
    }
}

/* The model: what a path is, given the mounts so far. */

enum nature {
    IN_ROOT,
    IN_SCRATCH,
    IN_BLANK,
    HOST_READ_ONLY,
    HOST_WRITABLE,
};

struct model {
    struct {
        const char *path;
        enum nature nature;
    } mounts[64];
    size_t count;
};

static enum nature look_up(const struct model *model, const char *path)
{
    for (size_t i = model->count; i--;)
        if (path_beneath(path, model->mounts[i].path))
            return model->mounts[i].nature;
    return IN_ROOT;
}

static void model_apply(struct model *model, const struct mount_step *step, const char *home)
{
    enum nature here = look_up(model, step->path);
    bool read_only = step->flags & MOUNT_READ_ONLY;
    /* Nothing is made among the host's files, or in a root folder that other sandboxes may share. */
    if (step->action == MOUNT_FOLDER || step->action == MOUNT_FILE ||
        step->flags & (MOUNT_ON_NEW_FOLDER | MOUNT_ON_NEW_FILE))
        assert_int_equal(here, IN_SCRATCH);
    if (step->action == MOUNT_GRANT)
        assert_true(here == IN_SCRATCH || here == HOST_WRITABLE);
    enum nature made;
    if (step->action == MOUNT_BIND)
        made = text_equal(step->source, home) ? IN_SCRATCH : read_only ? HOST_READ_ONLY : HOST_WRITABLE;
    else if (step->action == MOUNT_REBIND)
        made = read_only ? HOST_READ_ONLY : here;
    else if (step->action == MOUNT_SCRATCH || step->action == MOUNT_BLANK)
        made = read_only ? IN_BLANK : IN_SCRATCH;
    else
        return;
    assert_true(step->action != MOUNT_REBIND || here >= HOST_READ_ONLY);
    /* No mount buries a deeper one. */
    for (size_t i = 0; i < model->count; i++) {
        const char *inside = path_beneath(model->mounts[i].path, step->path);
        assert_true(!inside || !inside[0]);
    }
    assert_true(model->count < COUNT(model->mounts));
    model->mounts[model->count].path = step->path;
    model->mounts[model->count++].nature = made;
}

/* The length of the deepest path of this kind that is or contains `path`, or 0. */
static size_t deepest(const struct view *view, enum view_kind kind, const char *path)
{
    size_t length = 0;
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (entry->kind == kind && path_beneath(path, entry->path) && strlen(entry->path) > length)
            length = strlen(entry->path);
    }
    return length;
}

static void check_path(const struct view *view, const struct model *model, const char *path)
{
    enum nature nature = look_up(model, path + 1);
    size_t read = deepest(view, VIEW_READ, path), write = deepest(view, VIEW_WRITE, path);
    if (deepest(view, VIEW_HIDE, path) || !(read || write || deepest(view, VIEW_TOOLCHAIN, path)))
        assert_true(nature < HOST_READ_ONLY);
    if (nature == HOST_WRITABLE)
        assert_true(write >= read && write > deepest(view, VIEW_PROTECT, path));
    /* What explains a path to the user agrees with the mounts. */
    const struct view_entry *found = view_find(view, path);
    if (found && (found->kind == VIEW_READ || found->kind == VIEW_WRITE))
        assert_int_equal(nature, found->kind == VIEW_READ ? HOST_READ_ONLY : HOST_WRITABLE);
}

static void add_random(struct planned *planned, const char *top, unsigned *seed)
{
    static const enum view_kind kinds[] = {VIEW_READ,   VIEW_WRITE,     VIEW_PROTECT, VIEW_HIDE,
                                           VIEW_WRITE,  VIEW_TOOLCHAIN, VIEW_PIN,     VIEW_HOME,
                                           VIEW_SHARED, VIEW_SCRATCH};
    const size_t kinds_for_files = 4;
    if (rand_r(seed) % 5)
        add(planned, top, kinds[rand_r(seed) % COUNT(kinds)], folders[rand_r(seed) % COUNT(folders)]);
    else
        add(planned, top, kinds[rand_r(seed) % kinds_for_files], files[rand_r(seed) % COUNT(files)]);
}

static void random_views_show_no_more_than_they_list(void **state)
{
    const char *top = *state;
    for (unsigned round = 0; round < ROUNDS; round++) {
        AUTO(planned_free) struct planned planned = {0};
        struct model model = {0};
        unsigned seed = round;
        for (unsigned count = 1 + round % 12; count--;)
            add_random(&planned, top, &seed);
        plan(&planned);
        FOR_STEPS (step, &planned.skeleton)
            assert_true(text_equal(step.path, ".") || step.action == MOUNT_FOLDER ||
                        step.action == MOUNT_EMPTY_FILE);
        FOR_STEPS (step, &planned.mounts)
            model_apply(&model, &step, top);
        for (size_t i = 0; i < COUNT(folders) + COUNT(files); i++) {
            AUTO_FREE char *path =
                path_join(top, i < COUNT(folders) ? folders[i] : files[i - COUNT(folders)]);
            check_path(&planned.view, &model, path);
        }
    }
}

static void the_order_of_entries_does_not_matter(void **state)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        AUTO(planned_free) struct planned forward = {0};
        AUTO(planned_free) struct planned backward = {0};
        unsigned seed = round;
        for (unsigned count = 2 + round % 12; count--;)
            add_random(&forward, *state, &seed);
        for (size_t i = forward.view.count; i--;)
            view_add_all(&backward.view, &(struct view){&forward.view.entries[i], 1});
        plan(&forward);
        plan(&backward);
        buf_add(&forward.skeleton, buf_text(&forward.mounts), forward.mounts.length);
        buf_add(&backward.skeleton, buf_text(&backward.mounts), backward.mounts.length);
        assert_int_equal(forward.skeleton.length, backward.skeleton.length);
        assert_memory_equal(forward.skeleton.data, backward.skeleton.data, forward.skeleton.length);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(covers_follow_what_they_cover),
        cmocka_unit_test(covers_of_what_is_not_shown_are_dropped),
        cmocka_unit_test(the_folder_beside_a_project_in_home_is_sealed),
        cmocka_unit_test(sockets_are_allowed_only_where_no_host_folder_lies_beneath),
        cmocka_unit_test(a_missing_source_is_named),
        cmocka_unit_test(a_list_that_is_cut_short_yields_no_step_past_its_end),
        cmocka_unit_test(random_views_show_no_more_than_they_list),
        cmocka_unit_test(the_order_of_entries_does_not_matter),
    };
    return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
