/* The figures of one run. Times are in nanoseconds. */
#pragma once

#include "base/text.h"

/* From best to worst: an operation's outcome is its worst reply's. */
enum outcome {
    OUTCOME_OK,
    OUTCOME_MISS,
    OUTCOME_ERROR,
    OUTCOME_WRONG,
    OUTCOME_COUNT
};

#define SECOND 1000000000

uint64_t tally_now(void);

/* The measured window. Operations count towards throughput if they end in it, and towards latency if they
 * were due to start in it, however late they end. Outcomes count from first to last. */
void tally_open(int watched_pid);
void tally_close(void);

void tally_operation(enum outcome outcome, uint64_t due, uint64_t ended);
void tally_keep_example(enum outcome outcome, struct span reply);

/* One line of JSON on standard output. */
void tally_print(void);
