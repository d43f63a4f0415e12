#include "tools/terminal/variables.h"

#include <string.h>

#include "base/alloc.h"
#include "base/size.h"
#include "base/text.h"
#include "tools/state.h"
#include "workspace/environment.h"

/* Well under what the kernel takes for one variable. */
#define KEPT_BYTES_MAX (100 * KIB)
#define LISTED_MAX 4096

/* bash sets these itself. With the last two it would read no startup file, so no call could unset them. */
static const char *const shells_own[] = {
    "_",        "PWD", "OLDPWD",          "SHLVL",          "BASH_ENV", "SHELLOPTS",
    "BASHOPTS", "",    "POSIXLY_CORRECT", "POSIX_PEDANTIC", NULL};

void variables_init(struct variables *variables)
{
    pthread_mutex_init(&variables->lock, NULL);
}

void variables_free(struct variables *variables)
{
    for (size_t i = 0; i < variables->count; i++)
        free(variables->items[i].change);
    free(variables->items);
    pthread_mutex_destroy(&variables->lock);
}

/* Whether it may write, and what it has that the policy does not give to any call that asks. */
static unsigned access_of(const struct tool_call *call)
{
    unsigned access = call->profile->capabilities & CAP_WORKSPACE_WRITE;
    for (unsigned capability = CAP_WORKSPACE_WRITE; capability <= CAP_NETWORK; capability <<= 1)
        access |=
            policy_gives_freely(call->policy, capability) ? 0 : call->profile->capabilities & capability;
    return access;
}

static char *name_of(const char *change)
{
    return xstrndup(change, strcspn(change, "="));
}

void variables_list(struct variables *variables, struct strv *changes)
{
    pthread_mutex_lock(&variables->lock);
    for (size_t i = 0; i < variables->count; i++)
        strv_add(changes, variables->items[i].change);
    pthread_mutex_unlock(&variables->lock);
}

void variables_give(struct tool_call *call, struct strv *changes)
{
    struct variables *variables = &call->state->variables;
    AUTO_STRV struct strv withheld = {0};
    pthread_mutex_lock(&variables->lock);
    for (size_t i = 0; i < variables->count; i++)
        if (access_of(call) & ~variables->items[i].access)
            strv_add_owned(&withheld, name_of(variables->items[i].change));
        else
            strv_add(changes, variables->items[i].change);
    pthread_mutex_unlock(&variables->lock);
    AUTO_FREE char *names = strv_join(&withheld, ", "), *shown = text_visible(names);
    if (withheld.count)
        strv_format(
            &call->result->notes,
            "this call did not get what one with less access set (%.200s); set that in the same command",
            shown);
}

/* Reads one listing and moves on. False if the report has no further whole one. */
static bool read_listing(const char **at, const char *end, struct strv *listing)
{
    const char *close = memmem(*at, (size_t)(end - *at), "\0", 2);
    if (!close)
        return false;
    strv_free(listing);
    for (const char *one = *at; one < close && listing->count < LISTED_MAX; one += strlen(one) + 1) {
        AUTO_FREE char *name = name_of(one);
        if (strchr(one, '=') && !text_matches_any(name, shells_own))
            strv_add(listing, one);
    }
    *at = close + 2;
    return true;
}

static bool keep(struct variables *variables, const char *change, unsigned access)
{
    size_t length = strcspn(change, "="), kept = 0, bytes = strlen(change);
    for (size_t i = 0; i < variables->count; i++) {
        struct kept_variable *item = &variables->items[i];
        if (strcspn(item->change, "=") == length && memcmp(item->change, change, length) == 0 &&
            !(item->access & ~access)) {
            free(item->change);
            continue;
        }
        bytes += strlen(item->change) + 1;
        variables->items[kept++] = *item;
    }
    variables->count = kept;
    if (bytes > KEPT_BYTES_MAX)
        return false;
    variables->items = xresize(variables->items, kept + 1, sizeof *variables->items);
    variables->items[variables->count++] = (struct kept_variable){xstrdup(change), access};
    return true;
}

void variables_take(struct tool_call *call, const struct buf *report)
{
    struct variables *variables = &call->state->variables;
    AUTO_STRV struct strv before = {0}, after = {0}, changes = {0};
    const char *at = buf_text(report), *end = at + report->length;
    if (!read_listing(&at, end, &before) || !read_listing(&at, end, &after))
        return;
    while (read_listing(&at, end, &after))
        continue;
    STRV_FOREACH (assignment, &after)
        if (!strv_has(&before, assignment))
            strv_add(&changes, assignment);
    STRV_FOREACH (assignment, &before) {
        AUTO_FREE char *name = name_of(assignment);
        if (!environment_get(&after, name))
            strv_add(&changes, name);
    }
    bool fits = true;
    pthread_mutex_lock(&variables->lock);
    STRV_FOREACH (change, &changes)
        fits &= keep(variables, change, access_of(call));
    pthread_mutex_unlock(&variables->lock);
    if (!fits)
        strv_format(&call->result->notes,
                    "not all variables are kept for the next call: together they may have %s",
                    size_format(KEPT_BYTES_MAX).text);
}
