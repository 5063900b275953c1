/* One layout's rings and routes, leaving its rollout aside. Immutable once built, so any thread may read
 * it. It borrows the layout. */
#pragma once

#include "config/config.h"
#include "ring/prefixes.h"
#include "ring/ring.h"

struct placement_rule {
    const struct config_route *route;  /* NULL for the keys that match none */
    const struct config_route *subset; /* the route whose labels or pin apply: this or an enclosing one */
    const struct ring *ring;           /* a pin is a ring of one */
};

struct placement_table {
    const struct config_layout *layout;
    struct prefixes *prefixes;
    struct placement_rule unrouted;
    struct placement_rule *rules; /* one for each route */
    struct ring **rings;          /* distinct; the first has every node */
    size_t ring_count;
    uint64_t fingerprint;
};

/* What decides a key's owners: keys that agree in ring and hashed part agree in all of them. */
struct placement_choice {
    const struct placement_rule *rule;
    struct span hashed_part;
};

/* `numbers` gives what look-ups return for each of the layout's nodes. Rings that `previous` has
 * are shared with it; it may be all zeros. */
void placement_table_build(struct placement_table *table, const struct config_layout *layout,
                           const uint32_t *numbers, const struct placement_table *previous);
void placement_table_free(struct placement_table *table);
size_t placement_table_memory(const struct placement_table *table);

/* A hash of a prefix together with a number that says how its keys are treated. */
uint64_t placement_prefix_fingerprint(struct span prefix, uint64_t treatment);

/* The longest other route whose prefix starts this one's, or NULL. */
const struct config_route *placement_table_enclosing(const struct placement_table *table,
                                                     const struct config_route *route);

static inline struct placement_choice placement_table_choose(const struct placement_table *table,
                                                             struct span key)
{
    const struct placement_rule *rule = &table->unrouted;
    size_t route = table->prefixes ? prefixes_match(table->prefixes, key) : PREFIXES_NO_MATCH;
    if (route != PREFIXES_NO_MATCH) {
        rule = &table->rules[route];
        if (rule->route->together)
            return (struct placement_choice){rule, rule->route->prefix};
    }
    return (struct placement_choice){rule, ring_hashed_part(table->layout->ring.hash_tag, key)};
}

static inline uint32_t placement_choice_owner(struct placement_choice choice)
{
    return ring_owner(choice.rule->ring, choice.hashed_part);
}
