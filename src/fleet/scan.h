/* Goes through a node's keys in all of its pool's databases, about a thousand a step, so that the node is not
 * kept from its clients. Each step is a question of the round, as in round.h. Control thread only. */
#pragma once

#include "base/text.h"
#include "fleet/round.h"

/* Zero is a scan that is over. It owns its cursor until scan_end. */
struct scan {
    struct text cursor;
    uint32_t database;
};

typedef bool scan_filter(const void *context, const struct fleet_node *node, struct span key);

void scan_begin(struct scan *scan, const struct fleet_pool *pool);
void scan_end(struct scan *scan);

static inline bool scan_is_over(const struct scan *scan)
{
    return scan->cursor.length == 0;
}

/* Asks for the next keys. `on_reply` is to call scan_erase_found, if it wants to, and then scan_advance. */
void scan_ask(const struct scan *scan, struct round *round, struct fleet_node *node,
              round_callback *on_reply);

/* Deletes the next keys, whatever they are. `on_reply` is to call scan_advance. */
void scan_wipe(const struct scan *scan, struct round *round, struct fleet_node *node,
               round_callback *on_reply);

/* Deletes those of the keys in `found` that the filter picks. It is never shown a record's key. */
void scan_erase_found(const struct scan *scan, struct round *round, struct fleet_node *node,
                      round_callback *on_reply, const redisReply *found, scan_filter *picks,
                      const void *context);

/* The scan is over after the last database, and after an error. */
void scan_advance(struct scan *scan, const struct fleet_pool *pool, const redisReply *reply);
