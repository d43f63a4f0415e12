#include "cgroup/control.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"

const char *controller_name(enum controller controller)
{
    static const char *const names[CONTROLLER_COUNT] = {"memory", "pids", "cpu"};
    return names[controller];
}

unsigned controllers_parse(const char *list)
{
    unsigned set = 0;
    while (*list) {
        size_t length = strcspn(list, ", \n");
        for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
            if (text_after(list, controller_name(each)) == list + length)
                set |= CONTROLLER_BIT(each);
        list += length + (list[length] != '\0');
    }
    return set;
}

struct controller_list controllers_format(unsigned set, const char *prefix)
{
    struct controller_list list = {0};
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++) {
        size_t used = strlen(list.text);
        if (set & CONTROLLER_BIT(each))
            snprintf(list.text + used, sizeof list.text - used, "%s%s%s", used ? " " : "", prefix,
                     controller_name(each));
    }
    return list;
}

int control_read_open(int fd, struct control_text *content)
{
    ssize_t length = fd < 0 ? -1 : TEMP_FAILURE_RETRY(pread(fd, content->text, sizeof content->text - 1, 0));
    content->text[length < 0 ? 0 : length] = '\0';
    return length < 0 ? -errno : 0;
}

int control_read(int dir, const char *file, struct control_text *content)
{
    AUTO_CLOSE int fd = openat(dir, file, O_RDONLY | O_CLOEXEC);
    return control_read_open(fd, content);
}

int64_t control_field(const char *text, const char *key)
{
    while (key && *text) {
        const char *rest = text_after(text, key);
        if (rest && *rest == ' ') {
            text = rest + 1;
            break;
        }
        text = strchrnul(text, '\n');
        text += *text != '\0';
    }
    return isdigit((unsigned char)*text) ? strtoll(text, NULL, 10) : -1;
}

int64_t control_number(int dir, const char *file, const char *key)
{
    struct control_text content;
    control_read(dir, file, &content);
    return control_field(content.text, key);
}

int control_write(int dir, const char *file, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    return file_poke(dir, file, text);
}
