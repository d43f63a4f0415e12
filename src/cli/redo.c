#include "cli/commands.h"
#include "cli/restore.h"

static const char help[] =
    "Usage: stile redo [POLICY] [--force] [ID]\n"
    "\n"
    "Makes a call's changes again: those that were last undone, or those that `stile changes` lists\n"
    "as ID, which may also be staged or reverted ones. If one of the paths was edited since, it\n"
    "changes nothing and exits with 1.\n"
    "\n"
    "  --force   replace what was edited since too; `stile undo` brings it back\n";

int command_redo(int argc, char **argv)
{
    return restore_command(help, true, argc, argv);
}
