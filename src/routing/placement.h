/* Which node owns a key: a layout's rings, routes and rollout, ready for look-ups. It knows nothing of
 * health. Immutable once built, so any thread may read it; counted references (atomic) keep it alive. */
#pragma once

#include "config/config.h"

struct placement;

/* Returns one reference and retains the layout. Can take seconds on a large fleet: keep it off every loop. */
struct placement *placement_build(struct config_layout *layout);

/* The same, but shares with `previous` the rings that stay as they are. */
struct placement *placement_rebuild(const struct placement *previous, struct config_layout *layout);
struct placement *placement_retain(struct placement *placement);
void placement_release(struct placement *placement);

struct config_layout *placement_layout(const struct placement *placement);

/* Nodes are numbered in the layout's order, followed by those that only its rollout names. */
uint32_t placement_node_count(const struct placement *placement);
const struct config_node *placement_node(const struct placement *placement, uint32_t node);
bool placement_has_node(const struct placement *placement, const char *name);

uint32_t placement_owner(const struct placement *placement, struct span key);

/* The owner, then the next distinct owners within the key's subset. Returns how many, at most `most`. */
size_t placement_owners(const struct placement *placement, struct span key, uint32_t *owners, size_t most);

/* True when two keys share a node by rule (equal keys, a hash tag, a `together` route, a pin, a pool of one
 * node) and not by luck. */
bool placement_together(const struct placement *placement, struct span a, struct span b);

/* The `together` route that a key falls under, or NULL. */
const struct config_route *placement_together_route(const struct placement *placement, struct span key);

/* Equal for two placements that are defined to put every key on the same name. */
uint64_t placement_fingerprint(const struct placement *placement);

/* Fills one fraction for each node: its part of the keys that match no route. */
void placement_shares(const struct placement *placement, double *shares);
size_t placement_memory(const struct placement *placement);
double placement_build_seconds(const struct placement *placement);

/* Appends a sentence on which route, ring and side of a rollout decide a key's owner. */
void placement_explain(const struct placement *placement, struct span key, struct text *out);
