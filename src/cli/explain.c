#include "cli/commands.h"
#include "cli/online.h"

static void print_owner(const char *role, const json_t *owner)
{
    const char *fault = member_string(owner, "fault");
    output_line("  %-7s %s (%s), %s%s%s", role, member_string(owner, "name"), member_string(owner, "address"),
                member_string(owner, "state"), fault[0] ? ": " : "", fault);
    if (json_object_get(owner, "reads_from"))
        output_line("          its reads go to the replica at %s", member_string(owner, "reads_from"));
}

static void print_route(const json_t *route)
{
    const char *node = member_string(route, "node");
    const char *pool = member_string(route, "pool");
    if (json_is_true(json_object_get(route, "held")))
        output_line("pool %s: waits a moment, while its node or its ring changes", pool);
    else if (!node[0])
        output_line("pool %s: gets an error", pool);
    else
        output_line("pool %s: goes to %s%s", pool, node,
                    json_is_true(json_object_get(route, "stand_in")) ? ", which stands in for its owner"
                                                                     : "");
    printf("  why     %s\n", member_string(route, "why")); /* escaped already */
    output_line("  ring    %s, %s", member_string(route, "fingerprint"), member_string(route, "phase"));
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
        output_json(json_incref(routes));
    for (size_t i = 0; !options.json && i < json_array_size(routes); i++)
        print_route(json_array_get(routes, i));
    json_decref(routes);
    return EXIT_SUCCESS;
}
