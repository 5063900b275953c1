#include "tally.h"

#include "workload.h"

#include <jansson.h>
#include <stdio.h>
#include <time.h>

/* Each doubling of latency has 2^PRECISION buckets, so a percentile is within 1% of the truth. */
#define PRECISION 7
#define TIMELINE_STEP (SECOND / 10)
#define TIMELINE_LENGTH 36000

static const char *const outcome_names[OUTCOME_COUNT] = {"ok", "miss", "error", "wrong"};

struct clocks {
    uint64_t wall, own_cpu, watched_cpu;
};

static struct {
    clockid_t watched_clock;
    struct clocks opened, closed;
    uint64_t completed, timed;
    uint64_t outcomes[OUTCOME_COUNT];
    struct text examples[OUTCOME_COUNT];
    uint64_t latencies[64 << PRECISION];
    uint32_t timeline[TIMELINE_LENGTH][OUTCOME_COUNT];
} tally;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    if (clock_gettime(clock, &time) != 0)
        fail("the watched process has ended");
    return (uint64_t)time.tv_sec * SECOND + time.tv_nsec;
}

uint64_t tally_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

static struct clocks read_clocks(void)
{
    return (struct clocks){tally_now(), read_clock(CLOCK_PROCESS_CPUTIME_ID),
                           read_clock(tally.watched_clock)};
}

void tally_open(int watched_pid)
{
    if (clock_getcpuclockid(watched_pid, &tally.watched_clock) != 0)
        fail("no process %d to watch", watched_pid);
    puts("measuring");
    (void)fflush(stdout);
    tally.opened = read_clocks();
}

void tally_close(void)
{
    tally.closed = read_clocks();
}

static size_t bucket_of(uint64_t latency)
{
    int shift = 63 - __builtin_clzll(latency | 1 << PRECISION) - PRECISION;
    return ((size_t)shift << PRECISION) + (latency >> shift);
}

static double bucket_middle(size_t bucket)
{
    size_t shift = GREATER(bucket >> PRECISION, 1) - 1;
    return ((double)(bucket - (shift << PRECISION)) + 0.5) * (double)((uint64_t)1 << shift);
}

void tally_operation(enum outcome outcome, uint64_t due, uint64_t ended)
{
    tally.outcomes[outcome]++;
    if (!tally.opened.wall)
        return;
    if (due >= tally.opened.wall) {
        tally.timed++;
        tally.latencies[bucket_of(ended - due)]++;
    }
    if (!tally.closed.wall) {
        tally.completed++;
        tally.timeline[LESSER((ended - tally.opened.wall) / TIMELINE_STEP, TIMELINE_LENGTH - 1)][outcome]++;
    }
}

void tally_keep_example(enum outcome outcome, struct span reply)
{
    if (tally.examples[outcome].length == 0)
        text_append_escaped(&tally.examples[outcome], (struct span){reply.data, LESSER(reply.length, 200)});
}

static double percentile(double fraction)
{
    uint64_t seen = 0;
    for (size_t bucket = 0; tally.timed && bucket < COUNT_OF(tally.latencies); bucket++) {
        seen += tally.latencies[bucket];
        if ((double)seen >= fraction * (double)tally.timed)
            return bucket_middle(bucket);
    }
    return 0;
}

static json_t *describe_outcome(enum outcome outcome, uint64_t duration)
{
    json_t *timeline = json_array();
    for (size_t step = 0; step < LESSER(duration / TIMELINE_STEP, TIMELINE_LENGTH); step++)
        json_array_append_new(timeline, json_integer(tally.timeline[step][outcome]));
    return json_pack("{s:I, s:s, s:o}", "count", (json_int_t)tally.outcomes[outcome], "example",
                     text_string(&tally.examples[outcome]), "each_100ms", timeline);
}

void tally_print(void)
{
    uint64_t duration = tally.closed.wall - tally.opened.wall;
    json_t *result =
        json_pack("{s:I, s:I, s:I, s:I, s:f, s:f, s:f, s:f}", "requests", tally.completed, "wall_ns",
                  duration, "own_cpu_ns", tally.closed.own_cpu - tally.opened.own_cpu, "watched_cpu_ns",
                  tally.closed.watched_cpu - tally.opened.watched_cpu, "p50_ns", percentile(0.5), "p99_ns",
                  percentile(0.99), "p999_ns", percentile(0.999), "max_ns", percentile(1));
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        json_object_set_new(result, outcome_names[outcome], describe_outcome(outcome, duration));
    json_dumpf(result, stdout, JSON_COMPACT);
    json_decref(result);
    putchar('\n');
}
