#include "ring/race.h"

#define BATCH 64
#define USUAL_PLACES 32

uint32_t race_distance(uint32_t draw)
{
    /* round(2^26 * log2(1 + i / 64)), joined by straight lines */
    static const uint32_t logarithms[65] = {
        0,        1501079,  2979239,  4435170,  5869532,  7282953,  8676036,  10049359, 11403474, 12738911,
        14056177, 15355762, 16638134, 17903742, 19153019, 20386381, 21604229, 22806948, 23994909, 25168470,
        26327977, 27473761, 28606143, 29725435, 30831934, 31925930, 33007703, 34077521, 35135648, 36182335,
        37217828, 38242363, 39256169, 40259469, 41252479, 42235408, 43208457, 44171825, 45125701, 46070271,
        47005714, 47932205, 48849915, 49759007, 50659643, 51551977, 52436163, 53312346, 54180672, 55041278,
        55894303, 56739877, 57578130, 58409188, 59233172, 60050204, 60860398, 61663868, 62460725, 63251078,
        64035030, 64812686, 65584145, 66349506, 67108864};
    uint32_t left = ~draw | 1;
    uint32_t halvings = (uint32_t)__builtin_clz(left);
    uint32_t mantissa = (left << halvings) & 0x7FFFFFFF;
    const uint32_t *line = &logarithms[mantissa >> 25];
    uint32_t rise = (uint32_t)(((uint64_t)(line[1] - line[0]) * (mantissa & 0x1FFFFFF)) >> 25);
    return ((halvings + 1) << RACE_FRACTION_BITS) - line[0] - rise;
}

size_t race_run(const struct ring *ring, race_draw *draw, uint64_t hash, uint32_t *slots, size_t most)
{
    struct race_entry usual[USUAL_PLACES];
    struct race_entry *leaders = most <= USUAL_PLACES ? usual : allocate_zeroed(most, sizeof *leaders);
    struct race_entry last_leader = {.distance = 1, .weight = 0}; /* never finishes */
    size_t placed = 0;

    for (uint32_t first = 0; first < ring->count; first += BATCH) {
        uint32_t draws[BATCH];
        uint32_t count = LESSER(BATCH, ring->count - first);
        draw(ring, hash, first, count, draws);
        for (uint32_t i = 0; i < count; i++) {
            /* Most members are out on the lower bound, which spares the logarithm. */
            struct race_entry at_best = {draws[i] / 64, ring->weights[first + i], first + i};
            if (LIKELY((uint64_t)at_best.distance * last_leader.weight >
                       (uint64_t)last_leader.distance * at_best.weight))
                continue;
            struct race_entry entry = race_enter(ring, at_best.slot, draws[i]);
            if (!race_beats(entry, last_leader))
                continue;
            size_t place = placed < most ? placed++ : most - 1;
            for (; place > 0 && race_beats(entry, leaders[place - 1]); place--)
                leaders[place] = leaders[place - 1];
            leaders[place] = entry;
            if (placed == most)
                last_leader = leaders[most - 1];
        }
    }
    for (size_t i = 0; i < placed; i++)
        slots[i] = leaders[i].slot;
    if (leaders != usual)
        free(leaders);
    return placed;
}
