/* A placement as a picture. Any thread. It covers the keys that match no route. */
#pragma once

#include "routing/placement.h"

struct placement_colour {
    char string[sizeof "#rrggbb"];
};

/* Colours with nearby numbers are far apart. */
struct placement_colour placement_colour(uint32_t number);

/* Cuts the range of hashes into `count` equal slices, and fills the owner of one hash in each. The hashes
 * depend on `count` alone, so two placements can be compared slice by slice. */
void placement_sample_ring(const struct placement *placement, uint32_t *owners, size_t count);

/* Appends an SVG group that fits viewBox="-100 -100 200 200": the ring by owner outside, and each node's
 * share inside. `colours` gives each node's colour number. The markup holds no
 * names, scripts or styles. */
void placement_draw_ring(const struct placement *placement, const uint32_t *colours, struct text *out);
