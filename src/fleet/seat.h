/* What resharding keeps about one node. Zero to start. Control thread only. */
#pragma once

#include "fleet/presence.h"

struct seat {
    struct presence presence;
    struct text head; /* of its record, as last read */
    unsigned replies; /* in the round under way, of two */
    bool refuses;     /* it answers our commands with errors */
    bool admitted;
    bool cleared; /* of its record, where moving is turned off */
    bool given_up;
};
