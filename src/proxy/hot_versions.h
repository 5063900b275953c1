/* How one worker's writes reach every worker's copies of hot keys, with no lock and no message.
 *
 * A stripe is a counter that all threads share: one for each slice of the key hashes, one for each node, and
 * one for everything. A write raises its stripes before it is sent and again before its reply is delivered,
 * and in between they show it as under way. A copy is good while the stripes over its key stand where they
 * stood, with no write under way, before it was read. Keys that share a stripe cost each other only a refill.
 */
#pragma once

#include "proxy/client.h"

struct stripes {
    uint32_t key, node;
};

/* Any thread. */
uint32_t hot_stripe_of_key(struct span key);
uint32_t hot_stripe_of_node(const struct node *node);

/* Any thread. It never returns to an earlier value. */
uint64_t hot_version(struct stripes stripes);

static inline bool hot_version_is_quiet(uint64_t version)
{
    return (uint32_t)version == 0;
}

/* One of 64 bits, for a cheap set of stripes. */
static inline uint64_t hot_stripe_bit(uint32_t key_stripe)
{
    return (uint64_t)1 << key_stripe % 64;
}

/* Marks whatever the request may change, until it finishes or is parked. Returns the keys' hot_stripe_bits.
 */
uint64_t hot_writes_begin(struct request *request, const struct invocation *invocation);
void hot_writes_end(struct request *request);

/* Control thread, before publishing. A worker marks writes only in pools that keep copies, so while the
 * workers disagree on which those are, no copy may be used. `signature` is kept from call to call. If this
 * returns true, call hot_versions_resume once the snapshot has settled. */
bool hot_versions_suspend(const struct snapshot *snapshot, uint64_t *signature);
void hot_versions_resume(void *unused);

static inline bool hot_keys_are_copied(const struct config_pool *settings)
{
    return settings->hot_keys.cache || settings->hot_keys.bounded_loads;
}
