#include "view/script.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"

#define SCRIPT_START (32 * KIB)

char *script_read(const char *path)
{
    char start[2];
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, 0);
    if (fd < 0 || read(fd, start, 2) != 2 || memcmp(start, "#!", 2) != 0)
        return NULL;
    AUTO_FREE char *text = xresize(NULL, SCRIPT_START + 1, 1);
    ssize_t length = read(fd, text, SCRIPT_START);
    text[length < 0 ? 0 : length] = '\0';
    return TAKE(text);
}

bool script_mentions(const char *script, const char *name)
{
    AUTO_FREE char *word = xstrndup(name, strlen(name) - (text_ends_with(name, ".py") ? strlen(".py") : 0));
    for (const char *at = script; *word && *at && (at = strstr(at + 1, word));) {
        char next = at[strlen(word)];
        if ((at[-1] == '/' || (at[-1] == ' ' && !text_equal(word, name))) && !isalnum((unsigned char)next) &&
            next != '_' && next != '-')
            return true;
    }
    return false;
}
