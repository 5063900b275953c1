#include "cli/commands.h"
#include "cli/online.h"

int cli_forget(int argc, char **argv)
{
    struct online_options options;
    if (!online_parse(argc, argv, ONLINE_SUBJECT | ONLINE_POOL, &options))
        return CLI_USAGE;
    json_t *pool = online_call(options.file, (const char *[]){"forget", options.subject, options.pool, NULL});
    if (!pool)
        return EXIT_FAILURE;
    output_line("pool %s gives up the keys on %s; 'ringway status' shows the move", json_string_value(pool),
                options.subject);
    json_decref(pool);
    return EXIT_SUCCESS;
}
