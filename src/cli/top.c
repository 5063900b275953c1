#include "cli/commands.h"
#include "cli/online.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <uv.h>

#define FIRST_INTERVAL_MILLISECONDS 250
#define INTERVAL_MILLISECONDS 1000
#define BAR_WIDTH 24
#define LINES_BESIDE_ROWS 9
#define CLEAR_SCREEN "\033[H\033[J"

/* Long names would otherwise wrap, and push the first rows off the screen. */
#define STOP_WRAPPING "\033[?7l"
#define WRAP_AGAIN "\033[?7h"

static const json_t *find_named(const json_t *rows, const json_t *like)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (json_equal(json_object_get(json_array_get(rows, i), "name"), json_object_get(like, "name")))
            return json_array_get(rows, i);
    }
    return NULL;
}

static double add_rate(json_t *now, const json_t *before, const char *counter, const char *name,
                       double seconds)
{
    double grown = before ? member_number(now, counter) - member_number(before, counter) : 0;
    double rate = grown > 0 && seconds > 0 ? grown / seconds : 0;
    json_object_set_new(now, name, json_integer(llround(rate)));
    return rate;
}

static int compare_loads(const void *a, const void *b)
{
    double first = member_number(*(json_t *const *)a, "per_second");
    double second = member_number(*(json_t *const *)b, "per_second");
    return first != second ? (first < second) - (first > second)
                           : strcmp(member_string(*(json_t *const *)a, "name"),
                                    member_string(*(json_t *const *)b, "name"));
}

/* Also puts the busiest node first. */
static void add_node_rates(json_t *nodes, const json_t *before, double seconds)
{
    size_t count = json_array_size(nodes);
    json_t **sorted = allocate_zeroed(count + 1, sizeof(json_t *));
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        sorted[i] = json_incref(json_array_get(nodes, i));
        total += add_rate(sorted[i], find_named(before, sorted[i]), "requests", "per_second", seconds);
    }
    qsort(sorted, count, sizeof(json_t *), compare_loads);
    for (size_t i = 0; i < count; i++) {
        double fair = total * member_number(sorted[i], "share");
        json_object_set_new(sorted[i], "load",
                            json_real(fair > 0 ? member_number(sorted[i], "per_second") / fair : 0));
        json_array_set_new(nodes, i, sorted[i]);
    }
    free(sorted);
}

/* The daemon gives counters; rates come from two readings. */
static void add_rates(json_t *now, const json_t *before)
{
    double seconds = member_number(now, "uptime_seconds") - member_number(before, "uptime_seconds");
    const json_t *pools = json_object_get(now, "pools");
    for (size_t i = 0; i < json_array_size(pools); i++) {
        json_t *pool = json_array_get(pools, i);
        const json_t *earlier = find_named(json_object_get(before, "pools"), pool);
        add_rate(pool, earlier, "requests", "per_second", seconds);
        add_rate(pool, earlier, "cache_hits", "cache_hits_per_second", seconds);
        add_rate(pool, earlier, "spilled_reads", "spilled_per_second", seconds);
        add_node_rates(json_object_get(pool, "nodes"), json_object_get(earlier, "nodes"), seconds);
    }
}

static void print_nodes(const json_t *nodes, int name_width, size_t most)
{
    printf("\n  %-*s  %10s  %10s\n", name_width, "NODE", "REQUESTS/S", "FAIR SHARE");
    double busiest = member_number(json_array_get(nodes, 0), "per_second");
    for (size_t i = 0; i < LESSER(json_array_size(nodes), most); i++) {
        const json_t *node = json_array_get(nodes, i);
        double rate = member_number(node, "per_second");
        printf("  ");
        output_name(member_string(node, "name"), -name_width);
        printf("  %10.0f  %9.0f%%  ", rate, 100 * member_number(node, "load"));
        output_bar(busiest > 0 ? rate / busiest : 0, BAR_WIDTH);
        putchar('\n');
    }
}

static void print_keys(const json_t *keys, const char *heading, bool with_rates, int name_width, size_t most)
{
    printf("\n  %-*s  %10s  %10s  %s\n", name_width, "NODE", with_rates ? "REQUESTS/S" : "", "BYTES",
           heading);
    for (size_t i = 0; i < LESSER(json_array_size(keys), most); i++) {
        const json_t *key = json_array_get(keys, i);
        printf("  ");
        output_name(member_string(key, "node"), -name_width);
        if (with_rates)
            printf("  %10.0f", member_number(key, "per_second"));
        printf("%*.0f  ", with_rates ? 12 : 24, member_number(key, "bytes"));
        /* The daemon has escaped it. */
        puts(member_string(key, "key"));
    }
}

/* Of `rows`, half are for the hottest keys. */
static void print_pool(const json_t *pool, size_t rows)
{
    const json_t *nodes = json_object_get(pool, "nodes");
    int name_width = output_column_width(nodes, "name", "NODE");
    output_line("pool %s: %.0f requests/s, %.0f from the cache, %.0f spilled%s", member_string(pool, "name"),
                member_number(pool, "per_second"), member_number(pool, "cache_hits_per_second"),
                member_number(pool, "spilled_per_second"),
                member_number(pool, "untracked_nodes") > 0 ? "; some nodes forbid client tracking" : "");
    print_nodes(nodes, name_width, rows / 3);
    print_keys(json_object_get(pool, "hottest"), "HOTTEST KEYS", true, name_width, rows / 2);
    print_keys(json_object_get(pool, "largest"), "LARGEST VALUES", false, name_width, rows / 6);
    putchar('\n');
}

static void print_top(const json_t *top, bool is_live)
{
    const json_t *pools = json_object_get(top, "pools");
    size_t rows = SIZE_MAX;
    struct winsize screen = {0};
    if (is_live && ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) == 0 && screen.ws_row > 0) {
        int lines = screen.ws_row / (int)GREATER(json_array_size(pools), 1);
        rows = (size_t)GREATER(lines - LINES_BESIDE_ROWS, 6);
    }
    if (is_live)
        printf(CLEAR_SCREEN STOP_WRAPPING);
    for (size_t i = 0; i < json_array_size(pools); i++)
        print_pool(json_array_get(pools, i), rows);
    if (is_live)
        printf(WRAP_AGAIN);
}

int cli_top(int argc, char **argv)
{
    struct online_options options;
    if (!online_parse(argc, argv, ONLINE_POOL | ONLINE_JSON | ONLINE_ONCE, &options))
        return CLI_USAGE;
    const char *const words[] = {"top", options.pool, NULL};
    bool is_live = !options.once && !options.json && isatty(STDOUT_FILENO);
    json_t *top = online_call(options.file, words);
    for (unsigned pause = FIRST_INTERVAL_MILLISECONDS; top; pause = INTERVAL_MILLISECONDS) {
        uv_sleep(pause);
        json_t *before = top;
        top = online_call(options.file, words);
        if (top)
            add_rates(top, before);
        json_decref(before);
        if (top && options.json)
            output_json(json_incref(top));
        else if (top)
            print_top(top, is_live);
        if (top && (fflush(stdout) != 0 || !is_live)) {
            json_decref(top);
            return EXIT_SUCCESS;
        }
    }
    return EXIT_FAILURE;
}
