/* Measures the rings and the routes, and prints the Markdown tables of docs/placement.md.
 * Times are this thread's CPU time, and the best of several rounds. */
#include "ring/method.h"
#include "routing/placement.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

#define MOST_NODES 2048
#define KEYS (1 << 16)
#define ROUNDS 7
#define ROUND_SECONDS 0.01
#define FLEETS 8 /* of different names, over which balance is averaged */

static struct ring_member members[MOST_NODES];
static struct span keys[KEYS];
static volatile uint32_t sink;

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void name_members(unsigned fleet)
{
    static char names[MOST_NODES][32];
    static struct address addresses[MOST_NODES];
    for (uint32_t i = 0; i < MOST_NODES; i++) {
        (void)snprintf(names[i], sizeof names[i], "cache%u-%02u", fleet, i + 1);
        (void)snprintf(addresses[i].host, sizeof addresses[i].host, "10.%u.%u.%u", fleet, i / 250,
                       i % 250 + 1);
        addresses[i].port = 6379;
        members[i] = (struct ring_member){names[i], &addresses[i], RING_WEIGHT_UNIT, i};
    }
}

static void make_keys(const char *stem, unsigned groups)
{
    static char bytes[KEYS][24];
    for (unsigned i = 0; i < KEYS; i++) {
        uint64_t random = ring_mix(i + 1);
        (void)snprintf(bytes[i], sizeof bytes[i], "%s%03u:%08x", stem, (unsigned)(random % groups),
                       (uint32_t)(random >> 32));
        keys[i] = span_of(bytes[i]);
    }
}

typedef uint32_t look_up(const void *subject, struct span key);

/* Inlined, so that `function` is called directly. */
static inline __attribute__((always_inline)) double nanoseconds_each(look_up *function, const void *subject)
{
    double best = INFINITY;
    size_t next = 0;
    for (int round = 0; round < ROUNDS; round++) {
        size_t done = 0;
        double started = cpu_seconds();
        double spent = 0;
        for (size_t batch = 256; spent < ROUND_SECONDS; done += batch, batch *= 2) {
            uint32_t sum = 0;
            for (size_t i = 0; i < batch; i++)
                sum += function(subject, keys[next++ % KEYS]);
            sink = sum;
            spent = cpu_seconds() - started;
        }
        best = fmin(best, spent * 1e9 / (double)done);
    }
    return best;
}

static uint32_t find_owner(const void *ring, struct span key)
{
    return ring_owner(ring, key);
}

static uint32_t find_three_owners(const void *ring, struct span key)
{
    uint32_t owners[3];
    return owners[ring_owners(ring, key, owners, 3) - 1];
}

struct figures {
    double owner, three_owners, build, memory, spread, peak;
};

static struct figures measure(const struct ring_spec *spec, size_t count)
{
    struct figures figures = {.build = INFINITY};
    for (unsigned fleet = 0; fleet < FLEETS; fleet++) {
        name_members(fleet);
        double started = cpu_seconds();
        struct ring *ring = ring_build(spec, members, count);
        figures.build = fmin(figures.build, cpu_seconds() - started);
        double loads[MOST_NODES] = {0};
        ring_add_shares(ring, (double)count, loads);
        double peak = 0;
        for (size_t i = 0; i < count; i++) {
            figures.spread += pow(loads[i] - 1, 2) / (double)count / FLEETS;
            peak = fmax(peak, loads[i]);
        }
        figures.peak += peak / FLEETS;
        if (fleet == 0) {
            figures.memory = (double)ring_memory(ring);
            figures.owner = nanoseconds_each(find_owner, ring);
            figures.three_owners = nanoseconds_each(find_three_owners, ring);
        }
        ring_free(ring);
    }
    figures.spread = sqrt(figures.spread);
    return figures;
}

static const struct {
    size_t nodes;
    uint32_t arcs;
} sizes[] = {{8, 1 << 16}, {100, 1 << 16}, {MOST_NODES, 1 << 20}};

static void compare_algorithms(void)
{
    puts("| algorithm | nodes | owner, ns | 3 owners, ns | build, ms | memory, KiB | spread | busiest |\n"
         "|---|--:|--:|--:|--:|--:|--:|--:|");
    for (enum ring_algorithm algorithm = RING_ARCS; algorithm <= RING_MODULO; algorithm++) {
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            struct ring_spec spec = {.algorithm = algorithm, .arcs = sizes[i].arcs, .points = 160};
            struct figures got = measure(&spec, sizes[i].nodes);
            printf("| `%s` | %zu | %.1f | %.0f | %.2f | %.1f | %.1f%% | %.0f%% |\n",
                   config_algorithm_names[algorithm], sizes[i].nodes, got.owner, got.three_owners,
                   got.build * 1e3, got.memory / KIB, 100 * got.spread, 100 * got.peak);
        }
    }
}

/* The textbook ring that arcs is set against, given the same hash. */
struct searched {
    size_t count;
    struct __attribute__((packed)) plain_point {
        uint32_t value;
        uint16_t node;
    } * points;
};

static int compare_points(const void *a, const void *b)
{
    uint32_t left = ((const struct plain_point *)a)->value;
    uint32_t right = ((const struct plain_point *)b)->value;
    return (left > right) - (left < right);
}

static uint32_t search_points(const void *subject, struct span key)
{
    const struct searched *ring = subject;
    uint32_t value = (uint32_t)(XXH3_64bits(key.data, key.length) >> 32);
    size_t low = 0;
    for (size_t high = ring->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ring->points[middle].value < value)
            low = middle + 1;
        else
            high = middle;
    }
    return ring->points[low < ring->count ? low : 0].node;
}

static void compare_arcs_with_points(void)
{
    puts("| nodes | spread | points a node | points, KiB | `arcs`, KiB | less memory | search, ns | `arcs`, "
         "ns | faster |\n"
         "|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t nodes = sizes[i].nodes;
        struct figures arcs = measure(&(struct ring_spec){.arcs = sizes[i].arcs}, nodes);
        /* k points on each of N nodes have the spread sqrt((N - 1) / (N k + 1)). */
        size_t each = (size_t)(((double)(nodes - 1) / pow(arcs.spread, 2) - 1) / (double)nodes);
        struct searched ring = {each * nodes, allocate_zeroed(each * nodes, sizeof(struct plain_point))};
        for (size_t j = 0; j < ring.count; j++)
            ring.points[j] = (struct plain_point){(uint32_t)ring_mix(j + 1), (uint16_t)(j % nodes)};
        qsort(ring.points, ring.count, sizeof *ring.points, compare_points);
        double search = nanoseconds_each(search_points, &ring);
        double memory = (double)(ring.count * sizeof *ring.points);
        printf("| %zu | %.1f%% | %zu | %.0f | %.0f | %.1fx | %.0f | %.1f | %.0fx |\n", nodes,
               100 * arcs.spread, each, memory / KIB, arcs.memory / KIB, memory / arcs.memory, search,
               arcs.owner, search / arcs.owner);
        free(ring.points);
    }
}

static uint32_t find_placed_owner(const void *placement, struct span key)
{
    return placement_owner(placement, key);
}

static void measure_routes(size_t nodes, uint32_t arcs, unsigned routes, unsigned subsets)
{
    struct text file = {0};
    text_printf(&file, "pools: {main: {listen: '127.0.0.1:6380', ring: {arcs: %u}, nodes: [", arcs);
    for (size_t i = 0; i < nodes; i++)
        text_printf(&file, "{name: %s, address: '%s:6379', labels: [l%zu]},", members[i].name,
                    members[i].address->host, i % GREATER(subsets, 1));
    text_printf(&file, "], routes: [");
    for (unsigned i = 0; i < routes; i++)
        text_printf(&file, "{prefix: 'app%03u:', labels: [l%u]},", i, i % subsets);
    text_printf(&file, "]}}");
    struct text error = {0};
    struct config *config = config_parse("bench", text_span(&file), &error);
    REQUIRE(config);
    make_keys("app", GREATER(routes, 1));

    double build = INFINITY;
    struct placement *placement = NULL;
    for (int round = 0; round < 3; round++) {
        placement_release(placement);
        double started = cpu_seconds();
        placement = placement_build(config->pools[0].layout);
        build = fmin(build, cpu_seconds() - started);
    }
    printf("| %zu | %u | %u | %u | %.1f | %.0f | %.0f |\n", nodes, arcs, routes, subsets,
           nanoseconds_each(find_placed_owner, placement), build * 1e3,
           (double)placement_memory(placement) / KIB);
    placement_release(placement);
    config_release(config);
    text_free(&file);
}

int main(void)
{
    make_keys("app", 1000);
    compare_algorithms();
    putchar('\n');
    compare_arcs_with_points();
    puts("\n| nodes | arcs | routes | subsets | owner, ns | build, ms | memory, KiB "
         "|\n|--:|--:|--:|--:|--:|--:|--:|");
    measure_routes(100, 1 << 16, 0, 0);
    for (unsigned routes = 10; routes <= 1000; routes *= 10)
        measure_routes(100, 1 << 16, routes, 4);
    measure_routes(MOST_NODES, 1 << 16, 32, 32);
    measure_routes(MOST_NODES, 1 << 20, 32, 32);
    return EXIT_SUCCESS;
}
