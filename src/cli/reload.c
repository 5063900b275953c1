#include "cli/commands.h"
#include "cli/online.h"

int cli_reload(int argc, char **argv)
{
    struct online_options options;
    if (!online_parse(argc, argv, 0, &options))
        return CLI_USAGE;
    json_t *changes = online_call(options.file, (const char *[]){"reload", NULL});
    if (!changes)
        return EXIT_FAILURE;
    output_line("reloaded: %s", json_string_value(changes));
    json_decref(changes);
    return EXIT_SUCCESS;
}
