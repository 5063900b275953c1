#include "cli/commands.h"
#include "cli/online.h"

#define BAR_WIDTH 30

struct duration_text {
    char string[48];
};

static struct duration_text format_duration(double seconds)
{
    struct duration_text text;
    long whole = (long)seconds;
    if (whole >= 86400)
        (void)snprintf(text.string, sizeof text.string, "%ldd %ldh", whole / 86400, whole / 3600 % 24);
    else if (whole >= 3600)
        (void)snprintf(text.string, sizeof text.string, "%ldh %ldm", whole / 3600, whole / 60 % 60);
    else
        (void)snprintf(text.string, sizeof text.string, "%ldm %lds", whole / 60, whole % 60);
    return text;
}

static void print_cell(const json_t *row, const char *member, int width)
{
    printf("  ");
    output_name(member_string(row, member), -width);
}

static void print_nodes(const json_t *nodes)
{
    int name_width = output_column_width(nodes, "name", "NODE");
    int address_width = output_column_width(nodes, "address", "ADDRESS");
    printf("\n  %-*s  %-*s  %-7s  %7s  %12s  %8s\n", name_width, "NODE", address_width, "ADDRESS", "STATE",
           "SHARE", "REQUESTS", "ERRORS");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        print_cell(node, "name", name_width);
        print_cell(node, "address", address_width);
        print_cell(node, "state", 7);
        const char *role = member_string(node, "role");
        const char *fault = member_string(node, "fault");
        output_line("  %6.2f%%  %12.0f  %8.0f%s%s%s%s", 100 * member_number(node, "share"),
                    member_number(node, "requests"), member_number(node, "errors"), role[0] ? "  " : "", role,
                    fault[0] ? "  " : "", fault);
    }
}

static void print_proxies(const json_t *proxies)
{
    int name_width = output_column_width(proxies, "name", "PROXY");
    int version_width = output_column_width(proxies, "version", "VERSION");
    printf("\n  %-*s  %-*s  RING IN ITS FILE\n", name_width, "PROXY", version_width, "VERSION");
    for (size_t i = 0; i < json_array_size(proxies); i++) {
        const json_t *proxy = json_array_get(proxies, i);
        print_cell(proxy, "name", name_width);
        print_cell(proxy, "version", version_width);
        output_line("  %s%s%s", member_string(proxy, "fingerprint"),
                    json_is_true(json_object_get(proxy, "self")) ? "  this one" : "",
                    json_is_true(json_object_get(proxy, "agrees")) ? "" : "  differs");
    }
}

static void print_change(const json_t *change)
{
    output_line("  %s: ring %s to %s", member_string(change, "phase"), member_string(change, "from"),
                member_string(change, "to"));
    if (strcmp(member_string(change, "phase"), "moving") == 0) {
        printf("  [");
        output_bar(member_number(change, "progress"), BAR_WIDTH);
        printf("] %.0f%%, %.0f keys moved, %.0f a second", 100 * member_number(change, "progress"),
               member_number(change, "keys_moved"), member_number(change, "keys_per_second"));
        if (json_object_get(change, "seconds_left"))
            printf(", %s left", format_duration(member_number(change, "seconds_left")).string);
        putchar('\n');
    }
    if (json_object_get(change, "waiting_for"))
        output_line("  held up by %s", member_string(change, "waiting_for"));
}

static void print_pool(const json_t *pool)
{
    const json_t *ring = json_object_get(pool, "ring");
    putchar('\n');
    output_line("pool %s: %s mode, %s ring %s", member_string(pool, "name"), member_string(pool, "mode"),
                member_string(ring, "algorithm"), member_string(ring, "fingerprint"));
    if (json_object_get(ring, "rollout_percent"))
        output_line("  rollout at %g%%", member_number(ring, "rollout_percent"));
    output_line("  clients %.0f, requests %.0f, errors %.0f, hits %.0f, misses %.0f",
                member_number(pool, "clients"), member_number(pool, "requests"),
                member_number(pool, "errors"), member_number(pool, "hits"), member_number(pool, "misses"));
    const json_t *failover = json_object_get(pool, "failover");
    if (failover)
        output_line("  ejections %.0f, hints written %.0f, hints settled %.0f, flushes %.0f",
                    member_number(failover, "ejections"), member_number(failover, "hints_written"),
                    member_number(failover, "hints_settled"), member_number(failover, "flushes"));
    if (json_object_get(pool, "change"))
        print_change(json_object_get(pool, "change"));
    print_nodes(json_object_get(pool, "nodes"));
    if (json_array_size(json_object_get(pool, "proxies")) > 0)
        print_proxies(json_object_get(pool, "proxies"));
}

static void print_status(const json_t *status)
{
    const char *version = member_string(status, "version");
    output_line("ringway %s, process %.0f, up %s%s%s", member_string(status, "ringway"),
                member_number(status, "pid"), format_duration(member_number(status, "uptime_seconds")).string,
                version[0] ? ", fleet file version " : "", version);
    if (json_object_get(status, "fault"))
        output_line("not ready: %s", member_string(status, "fault"));
    const char *error = member_string(json_object_get(status, "reloads"), "error");
    if (error[0])
        output_line("the last reload failed: %s", error);
    const json_t *pools = json_object_get(status, "pools");
    for (size_t i = 0; i < json_array_size(pools); i++)
        print_pool(json_array_get(pools, i));
}

int cli_status(int argc, char **argv)
{
    struct online_options options;
    if (!online_parse(argc, argv, ONLINE_JSON, &options))
        return CLI_USAGE;
    json_t *status = online_call(options.file, (const char *[]){"status", NULL});
    if (!status)
        return EXIT_FAILURE;
    if (options.json)
        output_json(json_incref(status));
    else
        print_status(status);
    json_decref(status);
    return EXIT_SUCCESS;
}
