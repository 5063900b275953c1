/* Deletes the copies that stand-ins hold for a node that has been given up, a few at a time. Nobody will
 * settle their hints, and a later ring could make a stand-in their owner and so bring old values back.
 * purge.h finds the copies whose hints are lost. Control thread only. */
#pragma once

#include "fleet/notes.h"

struct fleet_pool;

struct orphans {
    struct round *round;
    struct notes homes; /* the names of the nodes whose copies are being deleted */
    bool may_remain;    /* after the step under way */
};

void orphans_open(struct fleet_pool *pool);
void orphans_close(struct fleet_pool *pool);

/* Copies `home`. It touches only the stand-ins that have had hints_note_loss for that name. */
void orphans_delete(struct fleet_pool *pool, const char *home);

/* While this is true, no further change of ring may begin to move keys. */
static inline bool orphans_remain(const struct orphans *orphans)
{
    return orphans->homes.map.count > 0;
}
