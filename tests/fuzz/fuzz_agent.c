/* A profile, an agent's settings file in either form, and a script in each built-in profile's wrappers. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "agent/document.h"
#include "agent/wrapper.h"
#include "base/alloc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup(size ? (const char *)data : "", size);
    AUTO_JSON json_t *own = NULL, *strict = document_read("a.json", text, strlen(text), NULL),
                     *lines = document_read("a.toml", text, strlen(text), NULL);
    struct error error;
    document_get(lines, "a/${b}/c");
    if (profile_read("fuzz", text, strlen(text), &own, &error) == 0)
        free(wrapper_extract(own, text));
    for (const struct built_in_profile *one = built_in_profiles; one->name; one++) {
        AUTO_JSON json_t *profile = NULL;
        if (profile_read(one->name, one->text, strlen(one->text), &profile, &error) < 0)
            abort();
        AUTO_FREE char *command = wrapper_extract(profile, text);
        if (command && strlen(command) > strlen(text))
            abort();
    }
    return 0;
}
