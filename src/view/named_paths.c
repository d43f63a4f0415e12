#include "view/named_paths.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define QUOTES "\"'"
/* The fifth parts the words of CARGO_ENCODED_RUSTFLAGS. */
#define SEPARATORS " \t\r\n\037,|[]<>=" QUOTES

/* clang-format off */
static const char *const flags[] = {"-I", "-L", "-B", "-isystem", "-iquote", "-idirafter", "-include", NULL};
/* In lower case. The paths after any other word, such as a macro's value, stay unseen. */
static const char *const keys[] = {
    "--sysroot", "-isysroot", "-rpath", "-rpath-link", "-fuse-ld", "--gcc-toolchain", "--version-script", "native",
    "*linker", "*constraint*", "*index[-_]url*", "url", "uv_index", "uv_default_index",
    "*directory", "*local[-_]registry", "*script[-_]shell", NULL};
static const char *const package_keys[] = {"*find[-_]links*", NULL};
static const char *const libraries[] = {"*.a", "*.so", "*.so.[0-9]*", NULL};
static const char *const homes[] = {"~/", "${HOME}/", "${user.home}/", NULL};
/* clang-format on */

static const char *after_any(const char *word, const char *const *starts)
{
    const char *rest = NULL;
    while (!rest && *starts)
        rest = text_after(word, *starts++);
    return rest;
}

/* Returns the list for the paths that follow a word, or NULL. */
static struct strv *find_list(const char *word, struct named_paths *paths)
{
    AUTO_FREE char *lower = xstrdup(word);
    text_make_lower(lower);
    if (text_after(word, "-D"))
        return NULL;
    return text_matches_any(lower, package_keys)                            ? &paths->packages
           : text_matches_any(word, flags) || text_matches_any(lower, keys) ? &paths->inputs
                                                                            : NULL;
}

/* To be freed, or NULL. */
static char *read_path(const char *word, const char *home, bool is_expected)
{
    const char *url = text_after(word, "file://") ?: text_after(word, "file:");
    const char *attached = after_any(word, flags);
    AUTO_FREE char *decoded = url ? percent_decode(url, strlen(url), false) : NULL;
    const char *path = decoded ?: attached ?: word, *in_home = after_any(path, homes);
    if (!url && !attached && !is_expected && !text_matches_any(word, libraries))
        return NULL;
    return in_home ? path_clean(home, in_home) : path[0] == '/' ? path_clean("/", path) : NULL;
}

/* Between quotes, a path may have spaces. */
static size_t word_length(const char *text, const char *word)
{
    bool is_quoted_path =
        word > text && strchr(QUOTES, word[-1]) && (strchr("/~", word[0]) || text_after(word, "file:"));
    return strcspn(word, is_quoted_path ? QUOTES "\n" : SEPARATORS);
}

void named_paths_find(const char *text, const char *home, struct named_paths *paths)
{
    struct strv *expected = NULL;
    for (const char *at = text;
         *(at += strspn(at, SEPARATORS)) && paths->inputs.count + paths->packages.count < NAMED_PATHS_MAX;) {
        AUTO_FREE char *word = xstrndup(at, word_length(text, at));
        bool is_end_tag = at > text && at[-1] == '<' && word[0] == '/';
        AUTO_FREE char *path = is_end_tag ? NULL : read_path(word, home, expected);
        if (path)
            strv_add_once(expected ?: &paths->inputs, path);
        /* A list goes on past its URLs and relative paths. */
        if (is_end_tag || word[0] == '-' || !strchr(word, '/'))
            expected = is_end_tag ? NULL : find_list(word, paths);
        at += strlen(word);
    }
}

void named_paths_free(struct named_paths *paths)
{
    strv_free(&paths->inputs);
    strv_free(&paths->packages);
}
