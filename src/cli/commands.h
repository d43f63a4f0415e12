/* Each takes the arguments from its own name on, and returns the exit status. */
#pragma once

int command_agent(int argc, char **argv);
int command_allow(int argc, char **argv);
int command_run(int argc, char **argv);
int command_check(int argc, char **argv);
int command_call(int argc, char **argv);
int command_session(int argc, char **argv);
int command_mcp(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_selftest(int argc, char **argv);
int command_log(int argc, char **argv);
int command_changes(int argc, char **argv);
int command_undo(int argc, char **argv);
int command_redo(int argc, char **argv);
int command_held(int argc, char **argv);
int command_state(int argc, char **argv);
int command_calibrate(int argc, char **argv);
int command_tools(int argc, char **argv);
int command_setup(int argc, char **argv);
int command_schema(int argc, char **argv);
