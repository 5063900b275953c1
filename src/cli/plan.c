#include "cli/plan.h"

#include "cli/commands.h"

#include <errno.h>
#include <getopt.h>

enum output {
    OUTPUT_TEXT,
    OUTPUT_JSON,
    OUTPUT_SVG
};

struct request {
    struct config *configs[PLAN_SIDES];
    const char *pool_name;
    const char *keys_path;
    enum output output;
};

static bool measure_pool(const struct request *request, const struct config_pool *old,
                         const struct config_pool *new, struct plan *plan)
{
    const char *path = request->keys_path;
    if (!path || strcmp(path, "-") == 0)
        return plan_measure(plan, old, new, path ? stdin : NULL, "standard input");
    FILE *keys = fopen(path, "r");
    if (!keys) {
        offline_fail("cannot read %s: %s", path, strerror(errno));
        return false;
    }
    bool measured = plan_measure(plan, old, new, keys, path);
    (void)fclose(keys);
    return measured;
}

/* The names of one file's pools that the other lacks. */
static json_t *pools_only_in(const struct request *request, enum plan_side side)
{
    const struct config *config = request->configs[side];
    json_t *names = json_array();
    for (size_t i = 0; !request->pool_name && i < config->pool_count; i++) {
        if (!offline_find_pool(request->configs[side == PLAN_OLD ? PLAN_NEW : PLAN_OLD],
                               config->pools[i].name))
            json_array_append_new(names, json_string(config->pools[i].name));
    }
    return names;
}

static void print_text(const struct request *request, const struct plan *plans, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        printf("%s", i ? "\n" : "");
        plan_print(&plans[i]);
    }
    for (enum plan_side side = PLAN_OLD; side < PLAN_SIDES; side++) {
        json_t *names = pools_only_in(request, side);
        for (size_t i = 0; i < json_array_size(names); i++) {
            printf("\npool ");
            offline_print_name(json_string_value(json_array_get(names, i)), 0);
            printf(": %s\n", side == PLAN_OLD ? "removed" : "added");
        }
        json_decref(names);
    }
}

static void print_plans(const struct request *request, const struct plan *plans, size_t count)
{
    if (request->output == OUTPUT_TEXT) {
        print_text(request, plans, count);
    } else if (request->output == OUTPUT_SVG) {
        struct text svg = {0};
        plan_draw(plans, count, &svg);
        printf("%s", text_string(&svg));
        text_free(&svg);
    } else {
        json_t *pools = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append_new(pools, plan_json(&plans[i]));
        offline_print_json(json_pack("{so so so}", "pools", pools, "removed_pools",
                                     pools_only_in(request, PLAN_OLD), "added_pools",
                                     pools_only_in(request, PLAN_NEW)));
    }
}

static bool plan_pools(const struct request *request)
{
    const struct config *old = request->configs[PLAN_OLD];
    const struct config *new = request->configs[PLAN_NEW];
    /* Real keys belong to one pool. */
    const struct config_pool *only = NULL;
    if (request->pool_name || request->keys_path) {
        only = offline_choose_pool(new, request->pool_name);
        if (!only || !offline_choose_pool(old, only->name))
            return false;
    }
    struct plan *plans = allocate_zeroed(new->pool_count, sizeof *plans);
    size_t count = 0;
    bool measured = true;
    for (const struct config_pool *pool = new->pools; measured &&pool < new->pools + new->pool_count;
         pool++) {
        const struct config_pool *before = offline_find_pool(old, pool->name);
        if (before && (!only || only == pool))
            measured = measure_pool(request, before, pool, &plans[count++]);
    }
    if (count == 0)
        offline_fail("%s and %s have no pool of the same name to compare", old->path, new->path);
    else if (measured)
        print_plans(request, plans, count);
    for (size_t i = 0; i < count; i++)
        plan_free(&plans[i]);
    free(plans);
    return measured && count > 0;
}

int cli_plan(int argc, char **argv)
{
    static const struct option options[] = {
        {"pool", required_argument, NULL, 'p'},
        {"keys", required_argument, NULL, 'k'},
        {"json", no_argument, NULL, OUTPUT_JSON},
        {"svg", no_argument, NULL, OUTPUT_SVG},
        {0},
    };
    struct request request = {0};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'p')
            request.pool_name = optarg;
        else if (option == 'k')
            request.keys_path = optarg;
        else if (option != '?' && request.output == OUTPUT_TEXT)
            request.output = (enum output)option;
        else
            return CLI_USAGE;
    }
    if (argc - optind != PLAN_SIDES)
        return CLI_USAGE;

    request.configs[PLAN_OLD] = offline_load(argv[optind], config_load_without_secrets);
    request.configs[PLAN_NEW] = offline_load(argv[optind + 1], config_load_without_secrets);
    bool planned = request.configs[PLAN_OLD] && request.configs[PLAN_NEW] && plan_pools(&request);
    config_release(request.configs[PLAN_OLD]);
    config_release(request.configs[PLAN_NEW]);
    return planned ? EXIT_SUCCESS : EXIT_FAILURE;
}
