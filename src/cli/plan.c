#include "cli/plan_forecast.h"

#include "cli/commands.h"

#include <errno.h>
#include <getopt.h>

enum output {
    OUTPUT_TEXT,
    OUTPUT_JSON,
    OUTPUT_SVG
};

struct request {
    struct config *configs[SIDE_COUNT];
    const char *pool_name;
    const char *keys_path;
    enum output output;
};

static bool measure_pool(const struct request *request, const struct config_pool *old,
                         const struct config_pool *new, struct forecast *forecast)
{
    const char *path = request->keys_path;
    if (!path || strcmp(path, "-") == 0)
        return forecast_measure(forecast, old, new, path ? stdin : NULL, "standard input");
    FILE *keys = fopen(path, "r");
    if (!keys) {
        output_fail("cannot read %s: %s", path, strerror(errno));
        return false;
    }
    bool measured = forecast_measure(forecast, old, new, keys, path);
    (void)fclose(keys);
    return measured;
}

/* The names of one file's pools that the other lacks. */
static json_t *pools_only_in(const struct request *request, enum forecast_side side)
{
    const struct config *config = request->configs[side];
    json_t *names = json_array();
    for (size_t i = 0; !request->pool_name && i < config->pool_count; i++) {
        if (!offline_find_pool(request->configs[side == SIDE_OLD ? SIDE_NEW : SIDE_OLD],
                               config->pools[i].name))
            json_array_append_new(names, json_string(config->pools[i].name));
    }
    return names;
}

static void print_text(const struct request *request, const struct forecast *forecasts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        printf("%s", i ? "\n" : "");
        forecast_print(&forecasts[i]);
    }
    for (enum forecast_side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        json_t *names = pools_only_in(request, side);
        for (size_t i = 0; i < json_array_size(names); i++) {
            printf("\npool ");
            output_name(json_string_value(json_array_get(names, i)), 0);
            printf(": %s\n", side == SIDE_OLD ? "removed" : "added");
        }
        json_decref(names);
    }
}

static void print_forecasts(const struct request *request, const struct forecast *forecasts, size_t count)
{
    if (request->output == OUTPUT_TEXT) {
        print_text(request, forecasts, count);
    } else if (request->output == OUTPUT_SVG) {
        struct text svg = {0};
        forecast_draw(forecasts, count, &svg);
        printf("%s", text_string(&svg));
        text_free(&svg);
    } else {
        json_t *pools = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append_new(pools, forecast_json(&forecasts[i]));
        output_json(json_pack("{so so so}", "pools", pools, "removed_pools", pools_only_in(request, SIDE_OLD),
                              "added_pools", pools_only_in(request, SIDE_NEW)));
    }
}

static bool plan_pools(const struct request *request)
{
    const struct config *old = request->configs[SIDE_OLD];
    const struct config *new = request->configs[SIDE_NEW];
    /* Real keys belong to one pool. */
    const struct config_pool *only = NULL;
    if (request->pool_name || request->keys_path) {
        only = offline_choose_pool(new, request->pool_name);
        if (!only || !offline_choose_pool(old, only->name))
            return false;
    }
    struct forecast *forecasts = allocate_zeroed(new->pool_count, sizeof *forecasts);
    size_t count = 0;
    bool measured = true;
    for (const struct config_pool *pool = new->pools; measured &&pool < new->pools + new->pool_count;
         pool++) {
        const struct config_pool *before = offline_find_pool(old, pool->name);
        if (before && (!only || only == pool))
            measured = measure_pool(request, before, pool, &forecasts[count++]);
    }
    if (count == 0)
        output_fail("%s and %s have no pool of the same name to compare", old->path, new->path);
    else if (measured)
        print_forecasts(request, forecasts, count);
    for (size_t i = 0; i < count; i++)
        forecast_free(&forecasts[i]);
    free(forecasts);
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
    if (argc - optind != SIDE_COUNT)
        return CLI_USAGE;

    request.configs[SIDE_OLD] = offline_load(argv[optind], config_load_without_secrets);
    request.configs[SIDE_NEW] = offline_load(argv[optind + 1], config_load_without_secrets);
    bool planned = request.configs[SIDE_OLD] && request.configs[SIDE_NEW] && plan_pools(&request);
    config_release(request.configs[SIDE_OLD]);
    config_release(request.configs[SIDE_NEW]);
    return planned ? EXIT_SUCCESS : EXIT_FAILURE;
}
