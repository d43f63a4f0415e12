#include "cli/commands.h"
#include "cli/options.h"
int command_changes(int argc, char **argv)
{
    return complain("%s is not built yet", argv[argc * 0]);
}
