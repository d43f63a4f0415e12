#include "session/review.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "history/amend.h"
#include "history/diff.h"
#include "history/report.h"
#include "protect/judge.h"
#include "session/undo.h"

#define STEP "apply a held edit"

/* As git writes it. */
static unsigned shown_mode(const struct held_version *version)
{
    return !S_ISREG(version->mode) ? version->mode & S_IFMT
                                   : S_IFREG | (version->mode & S_IXUSR ? 0755 : 0644);
}

static void seal(struct review *review)
{
    unsigned char digest[crypto_generichash_BYTES];
    AUTO_BUF struct buf all = {0};
    buf_format(&all, "%d %o %zu %o %s%c", review->unreadable, shown_mode(&review->host),
               review->host.bytes.length, shown_mode(&review->edit), review->path, 0);
    buf_add(&all, buf_text(&review->host.bytes), review->host.bytes.length);
    buf_add(&all, buf_text(&review->edit.bytes), review->edit.bytes.length);
    crypto_generichash(digest, sizeof digest, (const unsigned char *)all.data, all.length, NULL, 0);
    sodium_bin2hex(review->seal, sizeof review->seal, digest, sizeof digest);
}

static void review_free(struct review *review)
{
    free(review->path);
    held_version_free(&review->base);
    held_version_free(&review->edit);
    held_version_free(&review->host);
}

/* It is to be freed either way. */
static bool load(const struct workspace *workspace, const char *path, struct review *review)
{
    *review = (struct review){xstrdup(path)};
    if (held_get(workspace, path, &review->base, &review->edit) < 0)
        return false;
    if ((review->unreadable = held_version_read(AT_FDCWD, path, &review->host)) < 0)
        held_version_free(&review->host);
    seal(review);
    return review->unreadable || !held_version_equal(&review->host, &review->edit);
}

void reviews_load(const struct workspace *workspace, struct reviews *reviews)
{
    AUTO_STRV struct strv paths = {0};
    held_list(workspace, &paths);
    *reviews = (struct reviews){xalloc((paths.count + 1) * sizeof *reviews->items)};
    STRV_FOREACH (path, &paths) {
        if (load(workspace, path, &reviews->items[reviews->count]))
            reviews->count++;
        else
            review_free(&reviews->items[reviews->count]);
    }
}

void reviews_filter(struct reviews *reviews, bool (*wanted)(const void *context, const struct review *review),
                    const void *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < reviews->count; i++) {
        if (wanted(context, &reviews->items[i]))
            reviews->items[kept++] = reviews->items[i];
        else
            review_free(&reviews->items[i]);
    }
    reviews->count = kept;
}

void reviews_free(struct reviews *reviews)
{
    for (size_t i = 0; i < reviews->count; i++)
        review_free(&reviews->items[i]);
    free(reviews->items);
    *reviews = (struct reviews){0};
}

bool review_is_stale(const struct review *review)
{
    return review->unreadable || !held_version_equal(&review->host, &review->base);
}

static bool has_same_bytes(const struct review *review)
{
    const struct buf *host = &review->host.bytes, *edit = &review->edit.bytes;
    return host->length == edit->length && memcmp(buf_text(host), buf_text(edit), host->length) == 0;
}

const char *review_kind(const struct review *review)
{
    if (!review->host.mode || !review->edit.mode)
        return review->edit.mode ? "created" : "deleted";
    return S_ISREG(review->host.mode) && S_ISREG(review->edit.mode) && has_same_bytes(review) ? "mode"
                                                                                              : "modified";
}

static const char *why_unreadable(int negative)
{
    return negative == -EINVAL  ? "a folder or a special file is in its place"
           : negative == -ELOOP ? "a folder above it is a symlink"
           : negative == -EFBIG ? "the host's file is too large"
                                : strerror(-negative);
}

static const char *type_words(const struct held_version *version)
{
    return S_ISLNK(version->mode) ? "symlink" : version->mode & S_IXUSR ? "executable file" : "file";
}

static bool is_binary(const struct held_version *version)
{
    return memchr(buf_text(&version->bytes), '\0', version->bytes.length);
}

/* The part that a diff shows: a symlink's target is in the heading. */
static struct diff_text text_of(const struct held_version *version)
{
    return (struct diff_text){buf_text(&version->bytes), S_ISREG(version->mode) ? version->bytes.length : 0};
}

static void add_side(struct buf *into, const char *label, const struct held_version *version)
{
    buf_format(into, "%s %s", label, type_words(version));
    if (S_ISLNK(version->mode)) {
        buf_add_text(into, " to ");
        text_add_visible(into, buf_text(&version->bytes), version->bytes.length);
    }
}

void review_describe(struct buf *into, const struct workspace *workspace, const struct review *review)
{
    const struct held_version *host = &review->host, *edit = &review->edit;
    AUTO_FREE char *path = text_visible(report_path(workspace, review->path));
    buf_format(into, "%s: ", path);
    if (!host->mode || !edit->mode) {
        add_side(into, edit->mode ? "new" : "deleted", edit->mode ? edit : host);
    } else if (S_ISLNK(edit->mode) || shown_mode(host) != shown_mode(edit)) {
        add_side(into, "was:", host);
        add_side(into, "; becomes:", edit);
    } else {
        add_side(into, "changed", edit);
    }
    buf_add_char(into, '\n');
    if (review->unreadable)
        buf_format(into, "It cannot be applied: %s.\n", why_unreadable(review->unreadable));
    else if (review_is_stale(review))
        buf_add_text(into, "The host's file has changed since this edit was made. Applying it replaces those "
                           "changes, as shown.\n");
    struct diff_text before = text_of(host), after = text_of(edit);
    if (before.length == after.length && memcmp(before.bytes, after.bytes, before.length) == 0)
        return;
    if (is_binary(host) || is_binary(edit)) {
        struct size_text from = size_format(before.length), to = size_format(after.length);
        buf_format(into, "Binary content, which is not shown and may still be run: %s before, %s after.\n",
                   from.text, to.text);
        return;
    }
    buf_format(into, "--- %s%s\n", host->mode ? "a/" : "/dev/null", host->mode ? path : "");
    buf_format(into, "+++ %s%s\n", edit->mode ? "b/" : "/dev/null", edit->mode ? path : "");
    diff_add(into, before, after);
}

static int record(const struct reviewer *reviewer, const char *event, const struct review *review,
                  struct error *error)
{
    AUTO_JSON json_t *details =
        json_pack("{so ss}", "path", json_text(report_path(reviewer->workspace, review->path)), "change",
                  review_kind(review));
    return reviewer->record(reviewer->context, event, details, error);
}

/* Of the folder, or the nearest above it that is there. */
static int check_folder(const char *inner)
{
    AUTO_FREE char *folder = path_parent(inner);
    return access(folder, W_OK | X_OK) == 0 ? 0 : errno == ENOENT ? check_folder(folder) : -errno;
}

static int check_writable(const struct review *review)
{
    struct stat status;
    bool is_in_place = lstat(review->path, &status) == 0 && status.st_nlink == 1 && S_ISREG(status.st_mode) &&
                       S_ISREG(review->edit.mode) && access(review->path, W_OK) == 0;
    return is_in_place ? 0 : check_folder(review->path);
}

static int check(const struct workspace *workspace, const struct review *review, struct error *error)
{
    AUTO(review_free) struct review now = {0};
    const char *path = report_path(workspace, review->path);
    if (!path_within(review->path, &workspace->roots)) {
        (void)error_set(error, EPERM, STEP, "%s is outside the workspace", path);
        return error_remedy(error, "Pass the --add-dir that the call had");
    }
    if (path_within(review->path, &workspace->hidden))
        return error_set(error, EPERM, STEP, "%s is hidden by the policy", path);
    if (judge_is_in_git_folder(workspace, review->path) && !judge_may_hold(workspace, review->path))
        return error_set(error, EPERM, STEP, "%s is not a hook of a repository", path);
    if (review->unreadable) {
        (void)error_set(error, ESTALE, STEP, "%s: %s", path, why_unreadable(review->unreadable));
        return error_remedy(error, "Move that out of the way, or drop the edit");
    }
    int r = check_writable(review);
    if (r < 0)
        return error_from(error, r, STEP, "cannot write %s", path);
    if (load(workspace, review->path, &now) && text_equal(now.seal, review->seal))
        return 0;
    (void)error_set(error, ESTALE, STEP, "%s, or its held edit, has changed since it was shown", path);
    return error_remedy(error, "Review it again with `stile held`");
}

struct application {
    const struct reviewer *reviewer;
    const struct reviews *reviews;
};

static int check_all(const struct application *application, struct error *error)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < application->reviews->count; i++)
        r = check(application->reviewer->workspace, &application->reviews->items[i], error);
    return r;
}

/* A call may have replaced the edit meanwhile, and that one stays. */
static int drop(const struct workspace *workspace, const struct review *review, struct error *error)
{
    int r = held_drop(workspace, review->path, &review->edit);
    return r < 0 ? error_from(error, r, "drop a held edit", "%s", review->path) : 0;
}

static int write_all(void *context, struct error *error)
{
    const struct application *application = context;
    const struct workspace *workspace = application->reviewer->workspace;
    int r = check_all(application, error);
    for (size_t i = 0; r == 0 && i < application->reviews->count; i++) {
        const struct review *review = &application->reviews->items[i];
        if ((r = record(application->reviewer, "held_applied", review, error)) < 0)
            return r;
        if ((r = held_version_write(workspace, AT_FDCWD, review->path, &review->edit)) < 0)
            return error_from(error, r, STEP, "cannot write %s", review->path);
        held_mark_applied(workspace, review->path, &review->edit);
        r = drop(workspace, review, error);
    }
    return r;
}

int reviews_apply(const struct reviewer *reviewer, const struct reviews *reviews, uint64_t *checkpoint,
                  struct strv *notes, struct error *error)
{
    struct application application = {reviewer, reviews};
    AUTO_STRV struct strv paths = {0};
    AUTO_BUF struct buf command = {0};
    buf_add_text(&command, "stile held apply");
    for (size_t i = 0; i < reviews->count; i++) {
        strv_add(&paths, reviews->items[i].path);
        buf_add_char(&command, ' ');
        text_add_quoted(&command, report_path(reviewer->workspace, reviews->items[i].path));
    }
    AUTO_FREE char *summary = undo_summary(command.data);
    struct amendment amendment = {summary, &paths, write_all, &application};
    int r = check_all(&application, error);
    if (r == 0)
        r = history_amend(reviewer->history, &amendment, notes, error);
    *checkpoint = amendment.number;
    return r;
}

int reviews_drop(const struct reviewer *reviewer, const struct reviews *reviews, struct strv *notes,
                 struct error *error)
{
    AUTO(quarantine_close) struct quarantine quarantine = {reviewer->workspace, notes};
    AUTO_STRV struct strv uncopied = {0};
    size_t copies = 0;
    int r = 0;
    for (const struct review *review = reviews->items; r == 0 && review < reviews->items + reviews->count;
         review++) {
        /* Dropping must work on a full disk too. */
        if (review->edit.mode && held_set_aside(&quarantine, review->path, &review->edit) < 0)
            strv_add(&uncopied, review->path);
        else if (review->edit.mode)
            copies++;
        if ((r = record(reviewer, "held_dropped", review, error)) == 0)
            r = drop(reviewer->workspace, review, error);
    }
    quarantine_note_paths(notes, "No copy of these edits could be kept", &uncopied, NULL);
    if (copies)
        quarantine_note(&quarantine, "%s in %s.", copies == 1 ? "A copy is" : "Copies are",
                        quarantine.folder);
    return r;
}
