#include "proxy/stats.h"

#include "resp/command.h"

struct ring_tally *ring_tally_find(struct ring_tally rings[RINGS_TALLIED], const char *version,
                                   uint64_t fingerprint)
{
    /* A long label is cut between characters, since metrics must be valid UTF-8. */
    struct span label = {version, strnlen(version, sizeof rings->version - 1)};
    while ((version[label.length] & 0xc0) == 0x80)
        label.length--;
    struct ring_tally *ring = rings;
    for (; ring->fingerprint; ring++) {
        if (ring->fingerprint == fingerprint && span_equals(span_of(ring->version), label))
            return ring;
        if (ring == &rings[RINGS_TALLIED - 1])
            break;
    }
    *ring = (struct ring_tally){.fingerprint = fingerprint};
    memcpy(ring->version, label.data, label.length);
    return ring;
}

void pool_stats_tally(struct pool_stats *stats)
{
    uint64_t total = 0;
    for (size_t i = 0; i <= command_count(); i++)
        total += latency_count(&stats->commands[i].latency);
    stats->rings[0].requests += total - stats->tallied;
    stats->tallied = total;
}

void pool_stats_enter_ring(struct pool_stats *stats, const char *version, uint64_t fingerprint)
{
    pool_stats_tally(stats);
    struct ring_tally *found = ring_tally_find(stats->rings, version, fingerprint);
    struct ring_tally entered = *found;
    memmove(stats->rings + 1, stats->rings, (size_t)(found - stats->rings) * sizeof entered);
    stats->rings[0] = entered;
}
