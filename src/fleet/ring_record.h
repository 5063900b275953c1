/* The ring in force, as the nodes keep it. Control thread only, except for ring_record_complete. */
#pragma once

#include "fleet/round.h"
#include "routing/agreement.h"

enum record_part {
    PART_HEAD,
    PART_FROM,
    PART_TO,
    PART_FORGOTTEN,
    PART_COUNT
};

/* Zero is none. */
struct ring_record {
    struct ring_head head;
    struct text
        parts[PART_COUNT]; /* as stored: the head, two layouts (`to` empty when stable), and lines of names */
    struct placement *from, *to;
};

static inline struct span ring_record_head(const struct ring_record *record)
{
    return text_span(&record->parts[PART_HEAD]);
}

void ring_record_clear(struct ring_record *record);

/* Makes a record of `head` out of the layouts of the previous one and of the file. */
void ring_record_compose(struct ring_record *record, const struct ring_head *head,
                         const struct ring_record *previous, struct placement *file, bool takes_addresses,
                         struct span forgotten);

/* Takes the reply to ring_record_ask. False, with the cause in `error`, if its parts do not belong together.
 */
bool ring_record_read(struct ring_record *record, const redisReply *reply, struct text *error);

/* Uses this placement wherever the record has its fingerprint and, unless `replace`, has none yet. NULL is
 * fine. */
void ring_record_offer(struct ring_record *record, struct placement *placement, bool replace);

/* Validates and builds the placements that are still missing. It can take seconds: keep it off every loop. */
bool ring_record_complete(struct ring_record *record, struct text *error);

bool ring_record_forgets(const struct ring_record *record, const char *name);

/* Short names for a layout and for a record, equal in every proxy. Never 0. */
uint64_t ring_text_id(struct span text);

void ring_record_ask(struct round *round, struct fleet_node *node, round_callback *on_reply);

/* Replaces the node's record if its head is still `expected`. The reply is the head that the node then has.
 * Returns how many bytes of the record it sent. */
size_t ring_record_store(const struct ring_record *record, struct round *round, struct fleet_node *node,
                         struct span expected, round_callback *on_reply);
void ring_record_remove(struct round *round, struct fleet_node *node);
