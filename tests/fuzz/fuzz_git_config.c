/* The input is a config as a call left it. What is written from it must parse, and hold nothing to drop. */
#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "fuzz.h"
#include "git/references.h"
#include "git/settings.h"
#include "view/git_global.h"

static void check_round_trip(const struct buf *text)
{
    AUTO_GIT_CONFIG struct git_config config = {0};
    AUTO_GIT_REFERENCES struct git_references references = {0};
    AUTO_STRV struct strv remotes = {0};
    git_config_parse(text->data, text->length, &config);
    for (size_t i = 0; i < config.count; i++) {
        const struct git_setting *setting = &config.settings[i];
        assert(setting->start < setting->end && setting->end <= text->length);
        if (git_setting_is_header(setting))
            continue;
        AUTO_BUF struct buf written = {0};
        AUTO_GIT_CONFIG struct git_config again = {0};
        git_references_add(&references, setting, "/home");
        git_config_write(&written, setting, NULL);
        assert(git_config_parse(written.data, written.length, &again));
        const struct git_setting *last = &again.settings[again.count - 1];
        assert(strcmp(last->name, setting->name) == 0 && !last->value == !setting->value);
        assert(!last->value || strcmp(last->value, setting->value) == 0);
    }
    git_references_list_remotes(&references, "/home", &remotes);
}

/* As what commands have set: git can read the file that the next one gets. */
static void check_copy(const char *text)
{
    AUTO_GIT_CONFIG struct git_config own = {0}, whole = {0};
    AUTO_FREE char *given = git_global_compose("[user]\nname = A\n", text);
    if (git_config_parse(text, strlen(text), &own) && own.count < GIT_CONFIG_COUNT_LIMIT / 4)
        assert(git_config_parse(given, strlen(given), &whole));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct workspace workspace = {.writable = {(char *[]){"/w", NULL}, 1}, .state_root = "/state"};
    const struct git_settings_scope scope = {&workspace, "/w", "/w/.git"};
    const struct buf none = {0};
    AUTO_BUF struct buf text = {0};
    AUTO_GIT_SETTINGS struct git_settings_outcome first = {0}, second = {0}, emptied = {0};
    buf_add(&text, data, size);
    check_round_trip(&text);
    check_copy(buf_text(&text));
    AUTO_GIT_CONFIG struct git_config parameters = {0};
    git_config_parse_parameters(buf_text(&text), &parameters);
    assert(parameters.count <= size / 2);
    if (!git_settings_merge(&scope, &none, &text, &none, &first))
        return 0;
    assert(git_settings_merge(&scope, &none, &first.text, &none, &second) && !second.dropped.count);
    assert(git_settings_merge(&scope, &text, &none, &text, &emptied));
    return 0;
}
