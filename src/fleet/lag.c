#include "fleet/lag.h"

#include <string.h>

void lag_record(struct lag_history *history, struct lag_sample primary, uint32_t max_lag)
{
    if (history->count > 0) {
        const struct lag_sample *newest = &history->samples[history->count - 1];
        if (primary.offset < newest->offset)
            history->count = 0; /* another process, counting afresh */
        else if (primary.time - newest->time < max_lag / (LAG_SAMPLES / 2))
            return;
    }
    if (history->count == LAG_SAMPLES)
        memmove(history->samples, history->samples + 1, --history->count * sizeof *history->samples);
    history->samples[history->count++] = primary;
}

bool lag_is_within(const struct lag_history *history, struct lag_sample replica, uint32_t max_lag)
{
    if (history->count == 0)
        return false;
    size_t due = history->count - 1;
    while (due > 0 && history->samples[due].time + max_lag > replica.time)
        due--;
    return replica.offset >= history->samples[due].offset;
}
