/* Several proxies change a ring by the real rules, in seeded random order. Each takes one small step at a
 * time: one question to one node, one key moved, one request. So its knowledge is as stale as can be. */
#include "routing/way.h"
#include "support/fleet_text.h"

#include <setjmp.h>

#include <cmocka.h>

#define PROXIES 3
#define KEEPERS 2 /* nodes that hold the record; the first is the anchor */
#define RINGS 3
#define NODES 4
#define KEYS 12
#define SEEDS 400
#define WILD_STEPS 6000
#define CALM_STEPS 60000

enum rule {
    NO_RULE,
    WAITS_FOR_ACKNOWLEDGEMENTS,
    SWAPS_ONLY_ITS_OWN_RECORD,
    HOLDS_KEYS,
    ANNOUNCES_BEFORE_SERVING,
    WAITS_FOR_THE_SWEEP,
    RULE_COUNT
};

struct announcement {
    bool present;
    uint64_t file;
    struct ring_head acknowledged;
};

enum stage {
    ANNOUNCE,
    READ,
    CONSIDER,
    SPREAD,
    PROPOSE
};

struct proxy {
    bool alive, frozen, ready;
    uint64_t file;
    struct ring_head record;  /* the control thread's */
    struct ring_head serving; /* the workers', which lags */
    enum stage stage;
    size_t keeper; /* how far the stage has come */
    struct ring_head heads[KEEPERS];
    struct announcement seen[KEEPERS][PROXIES];
    uint64_t sweep_since;
    size_t swept;
};

struct world {
    enum rule dropped;
    unsigned seed;
    bool wild;
    struct ring_head records[KEEPERS];
    struct announcement channels[KEEPERS][PROXIES];
    struct proxy proxies[PROXIES];
    uint32_t homes[KEYS]; /* the node that has each key */
    unsigned wrong_answers, moves, phases;
};

/* Ring n has the fingerprint n here. All four nodes are in each, so they are numbered alike. */
static struct placement *rings[RINGS];

static int build_rings(void **state)
{
    (void)state;
    static const char *const algorithms[RINGS] = {"arcs", "rendezvous", "modulo"};
    for (size_t i = 0; i < RINGS; i++) {
        struct text file = {0};
        text_printf(&file, POOL_WITHOUT_NODES "ring: %s\n    nodes:\n", algorithms[i]);
        for (int node = 0; node < NODES; node++)
            text_printf(&file, "    - {name: n%d, address: 127.0.0.1:700%d}\n", node, node);
        struct config *config = fleet_text_load(file.data);
        rings[i] = placement_build(config->pools[0].layout);
        config_release(config);
        text_free(&file);
    }
    return 0;
}

static int release_rings(void **state)
{
    (void)state;
    for (size_t i = 0; i < RINGS; i++)
        placement_release(rings[i]);
    return 0;
}

static size_t below(struct world *world, size_t bound)
{
    return (size_t)rand_r(&world->seed) % bound;
}

static bool by_mishap(struct world *world, size_t odds)
{
    return world->wild && below(world, odds) == 0;
}

static struct span key_name(size_t key)
{
    return (struct span){&"abcdefghijkl"[key], 1};
}

static bool is_same(const struct ring_head *a, const struct ring_head *b)
{
    return !ring_head_outranks(a, b) && !ring_head_outranks(b, a);
}

/* A request, or the sweep. False if the key is held. */
static bool touch(struct world *world, const struct proxy *proxy, size_t key)
{
    static uint32_t numbers[NODES] = {0, 1, 2, 3};
    static struct node_route nodes[NODES];
    const struct ring_head *head = &proxy->serving;
    bool by_next = ring_phase_routes_by_next(head->phase);
    struct pool_route route = {.placement = rings[by_next ? head->to : head->from],
                               .nodes = nodes,
                               .node_count = NODES,
                               .change = {.phase = head->phase,
                                          .other = rings[by_next ? head->from : head->to],
                                          .other_nodes = numbers}};
    struct way way = way_find(&route, key_name(key));
    if (way.held && world->dropped != HOLDS_KEYS)
        return false;
    if (world->homes[key] == way.source) {
        world->homes[key] = way.node;
        world->moves++;
    }
    world->wrong_answers += world->homes[key] != way.node;
    return true;
}

static void sweep_one(struct world *world, struct proxy *proxy)
{
    if (proxy->sweep_since != proxy->serving.since) {
        proxy->sweep_since = proxy->serving.since;
        proxy->swept = 0;
    }
    if (proxy->serving.phase == RING_MOVING && proxy->swept < KEYS)
        proxy->swept += touch(world, proxy, proxy->swept);
}

static struct ring_outlook look(struct world *world, const struct proxy *proxy)
{
    struct ring_outlook outlook = {
        .acknowledged = true,
        .files_agree = true,
        .file = proxy->file,
        .file_nodes_up = !by_mishap(world, 8),
        .from_nodes_up = !by_mishap(world, 8),
        .held_too_long = by_mishap(world, 4),
        .swept = proxy->sweep_since == proxy->record.since && proxy->swept == KEYS,
        .stalled = by_mishap(world, 4),
        .amendment = by_mishap(world, 16),
    };
    for (size_t peer = 0; peer < PROXIES; peer++) {
        bool present = false;
        bool acknowledged = false;
        for (size_t keeper = 0; keeper < KEEPERS; keeper++) {
            const struct announcement *seen = &proxy->seen[keeper][peer];
            present |= seen->present;
            acknowledged |= seen->present && is_same(&seen->acknowledged, &proxy->record);
            outlook.files_agree &= !seen->present || seen->file == proxy->file;
        }
        outlook.acknowledged &= acknowledged || !present || world->dropped == WAITS_FOR_ACKNOWLEDGEMENTS;
    }
    for (size_t keeper = 0; keeper < KEEPERS; keeper++)
        outlook.acknowledged &= is_same(&proxy->heads[keeper], &proxy->record);
    outlook.swept |= world->dropped == WAITS_FOR_THE_SWEEP;
    return outlook;
}

/* Like the script on the nodes, it tells the proxy what the node then has. */
static void store(struct world *world, struct proxy *proxy, size_t keeper, const struct ring_head *head)
{
    if (is_same(&world->records[keeper], &proxy->heads[keeper]))
        world->records[keeper] = *head;
    proxy->heads[keeper] = world->records[keeper];
}

static void propose(struct world *world, struct proxy *proxy)
{
    struct ring_outlook outlook = look(world, proxy);
    struct ring_head next;
    if (!ring_next(&proxy->record, &outlook, &next))
        return;
    if (world->dropped == SWAPS_ONLY_ITS_OWN_RECORD)
        proxy->heads[0] = world->records[0];
    else if (!is_same(&proxy->heads[0], &proxy->record))
        return;
    next.digest = next.from * RINGS + next.to;
    store(world, proxy, 0, &next);
    if (is_same(&proxy->heads[0], &next))
        proxy->record = next;
    world->phases |= 1U << proxy->record.phase;
}

static bool adopts(struct proxy *proxy)
{
    bool found = false;
    for (size_t keeper = 0; keeper < KEEPERS; keeper++) {
        if (ring_head_outranks(&proxy->heads[keeper], &proxy->record)) {
            proxy->record = proxy->heads[keeper];
            found = true;
        }
    }
    return found;
}

static void control_step(struct world *world, size_t index)
{
    struct proxy *proxy = &world->proxies[index];
    size_t keeper = proxy->keeper;
    if (proxy->stage == CONSIDER) {
        bool adopted = adopts(proxy);
        proxy->ready |= !adopted;
        proxy->stage = adopted ? ANNOUNCE : SPREAD;
        return;
    }
    if (proxy->stage == PROPOSE) {
        propose(world, proxy);
        proxy->stage = ANNOUNCE;
        return;
    }
    if (proxy->stage == ANNOUNCE && (proxy->ready || world->dropped != ANNOUNCES_BEFORE_SERVING)) {
        world->channels[keeper][index] = (struct announcement){true, proxy->file, proxy->serving};
    } else if (proxy->stage == READ) {
        proxy->heads[keeper] = world->records[keeper];
        memcpy(proxy->seen[keeper], world->channels[keeper], sizeof proxy->seen[keeper]);
    } else if (proxy->stage == SPREAD) {
        store(world, proxy, keeper, &proxy->record);
    }
    proxy->keeper = (keeper + 1) % KEEPERS;
    proxy->stage += proxy->keeper == 0;
}

static void run_one(struct world *world)
{
    size_t index = below(world, PROXIES);
    struct proxy *proxy = &world->proxies[index];
    size_t choice = below(world, 10);
    if (!proxy->alive || proxy->frozen)
        return;
    if (choice < 6)
        control_step(world, index);
    else if (choice == 6)
        proxy->serving = proxy->record;
    else if (proxy->ready && proxy->serving.epoch && choice == 7)
        sweep_one(world, proxy);
    else if (proxy->ready && proxy->serving.epoch)
        touch(world, proxy, below(world, KEYS));
}

static void start(struct proxy *proxy, uint64_t file)
{
    *proxy = (struct proxy){.alive = true, .file = file};
}

/* The operator's file reaches each proxy in its own time, and a proxy may start with any file. */
static void disturb(struct world *world, uint64_t *wanted)
{
    size_t index = below(world, PROXIES);
    struct proxy *proxy = &world->proxies[index];
    if (by_mishap(world, 500))
        *wanted = below(world, RINGS);
    if (by_mishap(world, 20))
        proxy->file = *wanted;
    if (by_mishap(world, proxy->frozen ? 40 : 150))
        proxy->frozen = !proxy->frozen;
    if (!proxy->alive && by_mishap(world, 30)) {
        start(proxy, below(world, RINGS));
    } else if (by_mishap(world, 300)) {
        proxy->alive = false;
        for (size_t keeper = 0; keeper < KEEPERS; keeper++)
            world->channels[keeper][index].present = false;
    }
    /* A flush takes the record off a node. */
    if (by_mishap(world, 400) && is_same(&world->records[0], &world->records[1]))
        world->records[1] = (struct ring_head){0};
}

static bool has_ended(const struct world *world, uint64_t wanted)
{
    bool ended = true;
    for (size_t i = 0; i < PROXIES; i++) {
        const struct ring_head *head = &world->proxies[i].serving;
        ended &= head->epoch && head->phase == RING_STABLE && head->from == wanted;
    }
    for (size_t key = 0; ended && key < KEYS; key++)
        ended = world->homes[key] == placement_owner(rings[wanted], key_name(key));
    return ended;
}

/* Returns whether the fleet came to rest on the operator's last file once it was left alone. */
static bool simulate(struct world *world, unsigned seed, enum rule dropped)
{
    *world = (struct world){.seed = seed, .dropped = dropped, .wild = true};
    uint64_t wanted = 0;
    for (size_t keeper = 0; keeper < KEEPERS; keeper++)
        world->records[keeper] = (struct ring_head){.born = 1, .epoch = 1, .since = 1};
    for (size_t key = 0; key < KEYS; key++)
        world->homes[key] = placement_owner(rings[0], key_name(key));
    for (int step = 0; step < WILD_STEPS; step++) {
        disturb(world, &wanted);
        run_one(world);
    }

    world->wild = false;
    for (size_t i = 0; i < PROXIES; i++) {
        if (!world->proxies[i].alive)
            start(&world->proxies[i], wanted);
        world->proxies[i].frozen = false;
        world->proxies[i].file = wanted;
    }
    for (int step = 0; step < CALM_STEPS && !world->wrong_answers && !has_ended(world, wanted); step++)
        run_one(world);
    return has_ended(world, wanted);
}

static void no_key_is_served_where_it_is_not_and_every_change_ends(void **state)
{
    (void)state;
    unsigned moves = 0;
    unsigned phases = 0;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        struct world world;
        bool ended = simulate(&world, seed, NO_RULE);
        if (world.wrong_answers || !ended)
            fail_msg("seed %u: %u wrong answers, %s", seed, world.wrong_answers, ended ? "ended" : "no end");
        moves += world.moves;
        phases |= world.phases;
    }
    assert_true(moves > SEEDS * KEYS);
    assert_int_equal(phases, (1U << RING_PHASE_COUNT) - 1);
}

static void dropping_any_rule_gives_wrong_answers(void **state)
{
    (void)state;
    for (enum rule rule = NO_RULE + 1; rule < RULE_COUNT; rule++) {
        struct world world = {0};
        for (unsigned seed = 0; seed < SEEDS && !world.wrong_answers; seed++)
            simulate(&world, seed, rule);
        if (!world.wrong_answers)
            fail_msg("nothing went wrong without rule %d", rule);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_key_is_served_where_it_is_not_and_every_change_ends),
        cmocka_unit_test(dropping_any_rule_gives_wrong_answers),
    };
    return cmocka_run_group_tests(tests, build_rings, release_rings);
}
