#include "routing/agreement.h"

#include <inttypes.h>

#define HEAD_PREFIX "ringway-ring "
#define FORMAT_VERSION 1
#define HEAD_NUMBERS 9

static void leave_stable(const struct ring_outlook *outlook, struct ring_head *next)
{
    if (outlook->files_agree && outlook->file != next->from && outlook->file_nodes_up) {
        next->phase = RING_PREPARING;
        next->to = outlook->file;
    }
}

static void leave_preparing(const struct ring_outlook *outlook, struct ring_head *next)
{
    if (outlook->files_agree && outlook->file != next->to) {
        next->phase = RING_STABLE;
        next->to = next->from;
    } else if (outlook->files_agree && outlook->acknowledged) {
        next->phase = RING_HOLDING;
    }
}

static void leave_holding(const struct ring_outlook *outlook, struct ring_head *next)
{
    if (outlook->acknowledged) {
        next->phase = RING_MOVING;
        next->since = next->epoch;
    } else if (outlook->held_too_long) {
        next->phase = RING_PREPARING;
    }
}

static void leave_moving(const struct ring_outlook *outlook, struct ring_head *next)
{
    /* A node that was given up holds old values, so going back to it is a last resort. */
    bool wants_back = outlook->file == next->from && !outlook->has_forgotten;
    bool stuck = outlook->file != next->to && outlook->stalled && !next->keeps_target && !outlook->amendment;
    if (outlook->swept) {
        *next = (struct ring_head){.born = next->born,
                                   .epoch = next->epoch,
                                   .since = next->epoch,
                                   .phase = RING_STABLE,
                                   .from = next->to,
                                   .to = next->to};
    } else if (outlook->files_agree && outlook->from_nodes_up && (wants_back || stuck)) {
        next->phase = RING_TURNING;
    }
}

static void leave_turning(const struct ring_outlook *outlook, struct ring_head *next)
{
    if (outlook->acknowledged) {
        *next = (struct ring_head){.born = next->born,
                                   .epoch = next->epoch,
                                   .since = next->epoch,
                                   .phase = RING_MOVING,
                                   .from = next->to,
                                   .to = next->from,
                                   .keeps_target = !next->keeps_target && !outlook->has_forgotten};
    } else if (outlook->held_too_long) {
        next->phase = RING_MOVING;
    }
}

bool ring_next(const struct ring_head *head, const struct ring_outlook *outlook, struct ring_head *next)
{
    static void (*const leave[RING_PHASE_COUNT])(const struct ring_outlook *, struct ring_head *) = {
        [RING_STABLE] = leave_stable,   [RING_PREPARING] = leave_preparing, [RING_HOLDING] = leave_holding,
        [RING_TURNING] = leave_turning, [RING_MOVING] = leave_moving,
    };
    bool at_rest = head->phase == RING_STABLE || head->phase == RING_MOVING;
    if (at_rest && !outlook->acknowledged)
        return false;
    *next = *head;
    next->epoch++;
    leave[head->phase](outlook, next);
    return next->phase != head->phase || (at_rest && outlook->amendment);
}

bool ring_head_outranks(const struct ring_head *a, const struct ring_head *b)
{
    const uint64_t ranks[][2] = {
        {a->epoch, b->epoch}, {b->born, a->born},     {a->phase, b->phase},
        {a->since, b->since}, {a->digest, b->digest},
    };
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        if (ranks[i][0] != ranks[i][1])
            return ranks[i][0] > ranks[i][1];
    }
    return false;
}

void ring_head_format(const struct ring_head *head, struct text *out)
{
    const uint64_t numbers[HEAD_NUMBERS] = {FORMAT_VERSION, head->born,  head->epoch,
                                            head->since,    head->phase, head->keeps_target,
                                            head->from,     head->to,    head->digest};
    for (size_t i = 0; i < HEAD_NUMBERS; i++)
        text_printf(out, "%s%" PRIx64, i ? " " : HEAD_PREFIX, numbers[i]);
}

enum ring_head_status ring_head_parse(struct span written, struct ring_head *head)
{
    if (!span_starts_with(written, SPAN(HEAD_PREFIX)))
        return HEAD_INVALID;
    struct span rest = span_after(written, strlen(HEAD_PREFIX));
    uint64_t numbers[HEAD_NUMBERS];
    for (size_t i = 0; i < HEAD_NUMBERS; i++) {
        if (!span_to_hex(span_take_field(&rest, ' '), &numbers[i]))
            return HEAD_INVALID;
        if (numbers[0] > FORMAT_VERSION)
            return HEAD_OF_LATER_FORMAT;
    }
    if (rest.length || numbers[0] != FORMAT_VERSION || numbers[2] == 0 || numbers[2] > INT64_MAX ||
        numbers[4] >= RING_PHASE_COUNT || numbers[5] > 1 ||
        (numbers[4] == RING_STABLE) != (numbers[6] == numbers[7]))
        return HEAD_INVALID;
    *head = (struct ring_head){numbers[1], numbers[2], numbers[3], (enum ring_phase)numbers[4],
                               numbers[5], numbers[6], numbers[7], numbers[8]};
    return HEAD_VALID;
}

const char *ring_phase_name(enum ring_phase phase)
{
    static const char *const names[RING_PHASE_COUNT] = {
        [RING_STABLE] = "stable",   [RING_PREPARING] = "preparing", [RING_HOLDING] = "holding",
        [RING_TURNING] = "turning", [RING_MOVING] = "moving",
    };
    return names[phase];
}
