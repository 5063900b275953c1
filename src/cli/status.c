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

static int column_width(const json_t *rows, const char *member, const char *heading)
{
    int width = (int)strlen(heading);
    for (size_t i = 0; i < json_array_size(rows); i++)
        width = GREATER(width, offline_name_width(online_string(json_array_get(rows, i), member)));
    return width;
}

static void print_cell(const json_t *row, const char *member, int width)
{
    printf("  ");
    offline_print_name(online_string(row, member), -width);
}

static void print_nodes(const json_t *nodes)
{
    int name_width = column_width(nodes, "name", "NODE");
    int address_width = column_width(nodes, "address", "ADDRESS");
    printf("\n  %-*s  %-*s  %-7s  %7s  %12s  %8s\n", name_width, "NODE", address_width, "ADDRESS", "STATE",
           "SHARE", "REQUESTS", "ERRORS");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        print_cell(node, "name", name_width);
        print_cell(node, "address", address_width);
        print_cell(node, "state", 7);
        const char *role = online_string(node, "role");
        const char *fault = online_string(node, "fault");
        online_say("  %6.2f%%  %12.0f  %8.0f%s%s%s%s", 100 * online_number(node, "share"),
                   online_number(node, "requests"), online_number(node, "errors"), role[0] ? "  " : "", role,
                   fault[0] ? "  " : "", fault);
    }
}

static void print_proxies(const json_t *proxies)
{
    int name_width = column_width(proxies, "name", "PROXY");
    int version_width = column_width(proxies, "version", "VERSION");
    printf("\n  %-*s  %-*s  RING IN ITS FILE\n", name_width, "PROXY", version_width, "VERSION");
    for (size_t i = 0; i < json_array_size(proxies); i++) {
        const json_t *proxy = json_array_get(proxies, i);
        print_cell(proxy, "name", name_width);
        print_cell(proxy, "version", version_width);
        online_say("  %s%s%s", online_string(proxy, "fingerprint"),
                   json_is_true(json_object_get(proxy, "self")) ? "  this one" : "",
                   json_is_true(json_object_get(proxy, "agrees")) ? "" : "  differs");
    }
}

static void print_change(const json_t *change)
{
    online_say("  %s: ring %s to %s", online_string(change, "phase"), online_string(change, "from"),
               online_string(change, "to"));
    if (strcmp(online_string(change, "phase"), "moving") == 0) {
        printf("  [");
        offline_print_bar(online_number(change, "progress"), BAR_WIDTH);
        printf("] %.0f%%, %.0f keys moved, %.0f a second", 100 * online_number(change, "progress"),
               online_number(change, "keys_moved"), online_number(change, "keys_per_second"));
        if (json_object_get(change, "seconds_left"))
            printf(", %s left", format_duration(online_number(change, "seconds_left")).string);
        putchar('\n');
    }
    if (json_object_get(change, "waiting_for"))
        online_say("  held up by %s", online_string(change, "waiting_for"));
}

static void print_pool(const json_t *pool)
{
    const json_t *ring = json_object_get(pool, "ring");
    putchar('\n');
    online_say("pool %s: %s mode, %s ring %s", online_string(pool, "name"), online_string(pool, "mode"),
               online_string(ring, "algorithm"), online_string(ring, "fingerprint"));
    if (json_object_get(ring, "rollout_percent"))
        online_say("  rollout at %g%%", online_number(ring, "rollout_percent"));
    online_say("  clients %.0f, requests %.0f, errors %.0f, hits %.0f, misses %.0f",
               online_number(pool, "clients"), online_number(pool, "requests"), online_number(pool, "errors"),
               online_number(pool, "hits"), online_number(pool, "misses"));
    const json_t *failover = json_object_get(pool, "failover");
    if (failover)
        online_say("  ejections %.0f, hints written %.0f, hints settled %.0f, flushes %.0f",
                   online_number(failover, "ejections"), online_number(failover, "hints_written"),
                   online_number(failover, "hints_settled"), online_number(failover, "flushes"));
    if (json_object_get(pool, "change"))
        print_change(json_object_get(pool, "change"));
    print_nodes(json_object_get(pool, "nodes"));
    if (json_array_size(json_object_get(pool, "proxies")) > 0)
        print_proxies(json_object_get(pool, "proxies"));
}

static void print_status(const json_t *status)
{
    const char *version = online_string(status, "version");
    online_say("ringway %s, process %.0f, up %s%s%s", online_string(status, "ringway"),
               online_number(status, "pid"), format_duration(online_number(status, "uptime_seconds")).string,
               version[0] ? ", fleet file version " : "", version);
    if (json_object_get(status, "fault"))
        online_say("not ready: %s", online_string(status, "fault"));
    const char *error = online_string(json_object_get(status, "reloads"), "error");
    if (error[0])
        online_say("the last reload failed: %s", error);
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
        offline_print_json(json_incref(status));
    else
        print_status(status);
    json_decref(status);
    return EXIT_SUCCESS;
}
