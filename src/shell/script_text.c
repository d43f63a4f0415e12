#include "shell/script_text.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "shell/names.h"

#define SEPARATORS " \t\r\"'`,;&|()[]@"

static const char checkouts[] = "switch checkout merge pull rebase cherry-pick revert stash reset restore am";

static void read_line(char *line, struct script_text *found)
{
    bool has_git = false, has_manager = false;
    if (!strstr(line, "git") && !strstr(line, "install"))
        return;
    for (char *word; (word = strsep(&line, SEPARATORS)) && word[0] != '#';) {
        if (!word[0])
            continue;
        found->checks_out |= has_git && names_have(checkouts, word);
        found->installs_hooks |= has_manager && text_equal(word, "install");
        has_git |= text_equal(path_name(word), "git");
        has_manager = names_have(HOOK_INSTALLERS, path_name(word));
    }
}

void script_text_scan(char *text, struct script_text *found)
{
    for (char *line; (line = strsep(&text, "\n"));)
        read_line(line, found);
}

static bool begins_task(const char *line, const struct strv *names)
{
    line += line[0] == '"';
    STRV_FOREACH (name, names) {
        const char *rest = text_after(line, name);
        if (rest && strchr(rest, ':') && strchr("\": ", rest[0]))
            return true;
    }
    return false;
}

/* In each of these files, a task is a line that starts with its name, and the lines that are indented more.
 */
void script_text_scan_tasks(char *text, const struct strv *names, struct script_text *found)
{
    bool is_in_task = false;
    size_t task_indent = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        size_t indent = strspn(line, " \t");
        if (line[indent] && !strchr("#\r", line[indent]) && (!is_in_task || indent <= task_indent)) {
            is_in_task = begins_task(line + indent, names);
            task_indent = indent;
        }
        if (is_in_task)
            read_line(line, found);
    }
}
