/* The subcommands. Each runs on the main thread, gets its own name as argv[0], and returns the exit status.
 */
#pragma once

/* Returned for wrong arguments: main then prints the subcommand's usage and exits with 2. */
#define CLI_USAGE (-1)

int cli_serve(int argc, char **argv);
int cli_check(int argc, char **argv);
int cli_locate(int argc, char **argv);
int cli_plan(int argc, char **argv);
int cli_import(int argc, char **argv);
int cli_status(int argc, char **argv);
int cli_top(int argc, char **argv);
int cli_reload(int argc, char **argv);
int cli_explain(int argc, char **argv);
int cli_forget(int argc, char **argv);
