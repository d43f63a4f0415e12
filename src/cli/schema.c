#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "policy/settings.h"

int command_schema(int argc, char **argv)
{
    if (argc > 1 && (text_equal(argv[1], "--help") || text_equal(argv[1], "-h")))
        return puts("Usage: stile schema\n\nPrints the JSON Schema of policy files.") < 0 ? EXIT_REFUSED : 0;
    if (argc > 1)
        return complain("schema takes no arguments");
    AUTO_JSON json_t *schema = settings_schema();
    if (json_dumpf(schema, stdout, JSON_INDENT(2)) < 0 || puts("") < 0 || fflush(stdout) != 0)
        return complain("cannot write to standard output");
    return 0;
}
