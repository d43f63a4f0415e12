#include "cli/commands.h"
#include "cli/options.h"
int command_undo(int argc, char **argv)
{
    return complain("%s is not built yet", argv[argc * 0]);
}
