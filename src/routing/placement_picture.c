#include "routing/placement_picture.h"

#include "routing/placement_parts.h"

#include <math.h>
#include <stdio.h>
#include <xxhash.h>

#define SLICES 180
#define GOLDEN_TURN 0.381966

struct placement_colour placement_colour(uint32_t number)
{
    static const uint32_t first[] = {0x4E79A7, 0xF28E2B, 0x59A14F, 0xB07AA1, 0x76B7B2, 0xEDC948,
                                     0x9C755F, 0xFF9DA7, 0xD62728, 0x1B2F6B, 0xB5DD6E, 0x7F7F7F};
    uint32_t rgb = 0;
    if (number < COUNT_OF(first)) {
        rgb = first[number];
    } else {
        for (int channel = 0; channel < 3; channel++) {
            double wave = cos(2 * M_PI * (number * GOLDEN_TURN + channel / 3.0));
            rgb = rgb << 8 | (uint32_t)(100 + 35 * (number % 3) + 80 * wave);
        }
    }
    struct placement_colour colour;
    (void)snprintf(colour.string, sizeof colour.string, "#%06x", rgb & 0xFFFFFF);
    return colour;
}

void placement_sample_ring(const struct placement *placement, uint32_t *owners, size_t count)
{
    const struct rollout *rollout = placement->rollout;
    for (uint64_t slice = 0; slice < count; slice++) {
        uint64_t width = UINT64_MAX / count;
        uint64_t position = slice * width + XXH3_64bits(&slice, sizeof slice) % width;
        owners[slice] = ring_owner_at(placement->table->unrouted.ring, position);
        if (!rollout || rollout->prefixes)
            continue;
        uint32_t next = ring_owner_at(placement->next.unrouted.ring, position);
        struct rollout_key key = {
            .group = {(const char *)&position, sizeof position},
            .in_scope = !rollout->may_give || (rollout->may_give[owners[slice]] && rollout->may_take[next]),
        };
        if (rollout_has_moved(rollout, &key))
            owners[slice] = next;
    }
}

struct band {
    double radius;
    double width;
    const uint32_t *colours;
    struct text *out;
};

static void append_point(const struct band *band, double turn)
{
    text_printf(band->out, "%.2f %.2f", band->radius * sin(2 * M_PI * turn),
                -band->radius * cos(2 * M_PI * turn));
}

/* Clockwise from the top, in turns. Drawn in halves, since one SVG arc cannot close a circle. */
static void draw_sector(const struct band *band, uint32_t node, double from, double to)
{
    text_printf(band->out, "<path d=\"M");
    append_point(band, from);
    for (int half = 1; half <= 2; half++) {
        text_printf(band->out, "A%g %g 0 0 1 ", band->radius, band->radius);
        append_point(band, from + (to - from) * half / 2);
    }
    text_printf(band->out, "\" stroke=\"%s\" stroke-width=\"%g\"/>\n",
                placement_colour(band->colours[node]).string, band->width);
}

void placement_draw_ring(const struct placement *placement, const uint32_t *colours, struct text *out)
{
    text_printf(out, "<g fill=\"none\">\n");
    uint32_t owners[SLICES];
    placement_sample_ring(placement, owners, SLICES);
    struct band outer = {.radius = 86, .width = 26, .colours = colours, .out = out};
    for (size_t start = 0, end = 1; start < SLICES; start = end++) {
        while (end < SLICES && owners[end] == owners[start])
            end++;
        draw_sector(&outer, owners[start], (double)start / SLICES, (double)end / SLICES);
    }

    struct band inner = {.radius = 61, .width = 12, .colours = colours, .out = out};
    double start = 0;
    for (uint32_t node = 0; node < placement->node_count; node++) {
        if (placement->shares[node] > 0)
            draw_sector(&inner, node, start, start + placement->shares[node]);
        start += placement->shares[node];
    }
    text_printf(out, "</g>\n");
}
