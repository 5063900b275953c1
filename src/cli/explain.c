#include "cli/commands.h"
#include "cli/online.h"

static void print_owner(const char *role, const json_t *owner)
{
    const char *fault = online_string(owner, "fault");
    online_say("  %-7s %s (%s), %s%s%s", role, online_string(owner, "name"), online_string(owner, "address"),
               online_string(owner, "state"), fault[0] ? ": " : "", fault);
    if (json_object_get(owner, "reads_from"))
        online_say("          its reads go to the replica at %s", online_string(owner, "reads_from"));
}

static void print_route(const json_t *route)
{
    const char *node = online_string(route, "node");
    const char *pool = online_string(route, "pool");
    if (json_is_true(json_object_get(route, "held")))
        online_say("pool %s: waits a moment, while its node or its ring changes", pool);
    else if (!node[0])
        online_say("pool %s: gets an error", pool);
    else
        online_say("pool %s: goes to %s%s", pool, node,
                   json_is_true(json_object_get(route, "stand_in")) ? ", which stands in for its owner" : "");
    printf("  why     %s\n", online_string(route, "why")); /* escaped already */
    online_say("  ring    %s, %s", online_string(route, "fingerprint"), online_string(route, "phase"));
    if (json_object_get(route, "moves_from"))
        print_owner("from", json_object_get(route, "moves_from"));
    const json_t *owners = json_object_get(route, "owners");
    for (size_t i = 0; i < json_array_size(owners); i++)
        print_owner(i == 0 ? "owner" : "next", json_array_get(owners, i));
}

int cli_explain(int argc, char **argv)
{
    struct online_options options;
    if (!online_parse(argc, argv, ONLINE_SUBJECT | ONLINE_POOL | ONLINE_JSON, &options))
        return CLI_USAGE;
    json_t *routes =
        online_call(options.file, (const char *[]){"explain", options.subject, options.pool, NULL});
    if (!routes)
        return EXIT_FAILURE;
    if (options.json)
        offline_print_json(json_incref(routes));
    for (size_t i = 0; !options.json && i < json_array_size(routes); i++)
        print_route(json_array_get(routes, i));
    json_decref(routes);
    return EXIT_SUCCESS;
}
