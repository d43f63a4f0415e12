#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/decide.h"

static const struct {
    const char *name;
    unsigned bit; /* 0: reserved */
} known[] = {
    {"filesystem:read", CAP_FILESYSTEM_READ},
    {"shell:complex", CAP_SHELL_COMPLEX},
    {"workspace:write", CAP_WORKSPACE_WRITE},
    {"git:write", CAP_GIT_WRITE},
    {"host:read", CAP_HOST_READ},
    {"network", CAP_NETWORK},
    {"gpu"},
    {"ssh", CAP_SSH},
    {"remote:write", CAP_REMOTE_WRITE},
    {"container-runtime"},
    {"secrets", CAP_SECRETS},
};

int capability_parse(const char *name, unsigned *capability, struct error *error)
{
    for (size_t i = 0; i < COUNT(known); i++) {
        if (strcmp(name, known[i].name) != 0)
            continue;
        if (!known[i].bit)
            return error_set(error, ENOTSUP, "read capability",
                             "\"%s\" is reserved: this version of stile cannot give it to any call", name);
        *capability = known[i].bit;
        return 0;
    }
    AUTO_STRV struct strv names = {0};
    capability_list(~0U, &names);
    AUTO_FREE char *choices = strv_join(&names, ", ");
    AUTO_FREE char *shown = text_visible(name);
    return error_set(error, EINVAL, "read capability", "unknown capability \"%.100s\" (known: %s)", shown,
                     choices);
}

const char *capability_name(unsigned capability)
{
    for (size_t i = 0; capability && i < COUNT(known); i++)
        if (capability == known[i].bit)
            return known[i].name;
    return NULL;
}

void capability_list(unsigned capabilities, struct strv *names)
{
    for (size_t i = 0; i < COUNT(known); i++)
        if (capabilities & known[i].bit)
            strv_add(names, known[i].name);
}
