#include "cli/check_review.h"
#include "cli/commands.h"

#include <getopt.h>
#include <math.h>

#define BAR_WIDTH 24
#define LISTED 8

static void print_size(double bytes)
{
    if (bytes < MIB)
        printf("%.1f KiB", bytes / KIB);
    else
        printf("%.1f MiB", bytes / MIB);
}

/* Prints nothing for an empty list. */
static void print_list(const char *before, const json_t *strings, const char *after)
{
    size_t count = json_array_size(strings);
    for (size_t i = 0; i < LESSER(count, LISTED); i++) {
        printf("%s\"", i ? ", " : before);
        output_name(json_string_value(json_array_get(strings, i)), 0);
        putchar('"');
    }
    if (count > LISTED)
        printf(" and %zu more", count - LISTED);
    if (count > 0)
        printf("%s", after);
}

static void print_nodes(const json_t *nodes)
{
    int width = output_column_width(nodes, "name", "node");
    double largest = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        largest = fmax(largest, member_number(json_array_get(nodes, i), "share"));
    int decimals = output_share_decimals(json_array_size(nodes));
    printf("    %-*s %9s %9s %8s\n", width, "node", "share", "fair", "of fair");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        printf("    ");
        output_name(member_string(node, "name"), -width);
        printf(" %8.*f%% %8.*f%% %7.1f%%  ", decimals, 100 * member_number(node, "share"), decimals,
               100 * member_number(node, "fair_share"), 100 * member_number(node, "load"));
        output_bar(member_number(node, "share") / largest, BAR_WIDTH);
        putchar('\n');
    }
}

static void print_ring(const json_t *ring)
{
    const json_t *nodes = json_object_get(ring, "nodes");
    const char *side = strcmp(member_string(ring, "layout"), "next") == 0 ? "next " : "";
    if (json_array_size(nodes) == 1 && json_is_false(json_object_get(ring, "default"))) {
        printf("  %s", side);
        print_list("routes ", json_object_get(ring, "routes"), ": all on ");
        output_name(member_string(json_array_get(nodes, 0), "name"), 0);
        putchar('\n');
        return;
    }
    printf("  %sring %s: %s, %zu node%s, ", side, member_string(ring, "fingerprint"),
           member_string(ring, "algorithm"), json_array_size(nodes), json_array_size(nodes) == 1 ? "" : "s");
    print_size(member_number(ring, "memory"));
    print_list(json_is_true(json_object_get(ring, "default")) ? ", for unrouted keys and " : ", for ",
               json_object_get(ring, "routes"), "");
    putchar('\n');
    print_nodes(nodes);
    print_list("    weight 0: ", json_object_get(ring, "drained"), "\n");
}

static void print_pool(const json_t *pool)
{
    printf("pool ");
    output_name(member_string(pool, "name"), 0);
    printf(": %s mode, fingerprint %s, ", member_string(pool, "mode"), member_string(pool, "fingerprint"));
    print_size(member_number(pool, "memory"));
    putchar('\n');
    const json_t *rollout = json_object_get(pool, "rollout");
    if (json_is_object(rollout)) {
        printf("  rollout at %g%%", member_number(rollout, "percent"));
        print_list(", among nodes labelled ", json_object_get(rollout, "labels"), "");
        print_list(", for keys under ", json_object_get(rollout, "prefixes"), "");
        putchar('\n');
    }
    const json_t *rings = json_object_get(pool, "rings");
    for (size_t i = 0; i < json_array_size(rings); i++)
        print_ring(json_array_get(rings, i));
    putchar('\n');
}

static void print_report(const char *path, const json_t *pools, const json_t *warnings)
{
    for (size_t i = 0; i < json_array_size(pools); i++)
        print_pool(json_array_get(pools, i));
    (void)fflush(stdout);
    size_t count = json_array_size(warnings);
    for (size_t i = 0; i < count; i++)
        output_fail("warning: %s", json_string_value(json_array_get(warnings, i)));
    output_name(path, 0);
    if (count == 0)
        printf(" is valid\n");
    else
        printf(" is valid, with %zu warning%s\n", count, count == 1 ? "" : "s");
}

static void report(const struct config *config, const struct config_pool *only, bool json)
{
    json_t *warnings = json_array();
    for (size_t i = 0; i < config->warnings.count; i++)
        json_array_append_new(warnings, json_string(config->warnings.items[i]));
    json_t *pools = json_array();
    for (size_t i = 0; i < config->pool_count; i++) {
        if (!only || only == &config->pools[i])
            json_array_append_new(pools, check_review_pool(&config->pools[i], warnings));
    }
    if (json)
        output_json(
            json_pack("{ss sO sO}", "version", config->version, "pools", pools, "warnings", warnings));
    else
        print_report(config->path, pools, warnings);
    json_decref(pools);
    json_decref(warnings);
}

int cli_check(int argc, char **argv)
{
    static const struct option options[] = {
        {"pool", required_argument, NULL, 'p'},
        {"without-secrets", no_argument, NULL, 's'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    const char *pool_name = NULL;
    bool without_secrets = false;
    bool json = false;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?')
            return CLI_USAGE;
        pool_name = option == 'p' ? optarg : pool_name;
        without_secrets |= option == 's';
        json |= option == 'j';
    }
    if (argc - optind != 1)
        return CLI_USAGE;

    struct config *config =
        offline_load(argv[optind], without_secrets ? config_load_without_secrets : config_load);
    if (!config)
        return EXIT_FAILURE;
    const struct config_pool *only = pool_name ? offline_choose_pool(config, pool_name) : NULL;
    bool found = only || !pool_name;
    if (found)
        report(config, only, json);
    config_release(config);
    return found ? EXIT_SUCCESS : EXIT_FAILURE;
}
