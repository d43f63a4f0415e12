#include "cli/commands.h"
#include "cli/restore.h"

static const char help[] =
    "Usage: stile undo [POLICY] [--force] [ID]\n"
    "\n"
    "Puts back the paths that a call changed: the newest call that is still in effect, or the one\n"
    "that `stile changes` lists as ID. If one of them was edited since, it restores nothing and\n"
    "exits with 1. It also exits with 1 if it could put back only some. `stile redo` reverses it.\n"
    "\n"
    "  --force   replace what was edited since too; `stile redo` brings it back\n";

int command_undo(int argc, char **argv)
{
    return restore_command(help, false, argc, argv);
}
