/* What a worker counts. Plain integers that only their worker touches: read them with workers_visit. */
#pragma once

#include "base/core.h"

#include <stdint.h>

/* Bucket i holds times under 2^(i + LATENCY_FIRST_SHIFT) ns, from about 33 us; the last holds the rest. */
#define LATENCY_FIRST_SHIFT 15
#define LATENCY_BUCKETS 19

struct latency {
    uint64_t total_nanoseconds;
    uint64_t buckets[LATENCY_BUCKETS];
};

static inline void latency_record(struct latency *latency, uint64_t nanoseconds)
{
    unsigned bucket = 63 - (unsigned)__builtin_clzl((nanoseconds >> (LATENCY_FIRST_SHIFT - 1)) | 1);
    latency->buckets[LESSER(bucket, LATENCY_BUCKETS - 1)]++;
    latency->total_nanoseconds += nanoseconds;
}

static inline uint64_t latency_count(const struct latency *latency)
{
    uint64_t count = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        count += latency->buckets[i];
    return count;
}

/* Why a request or a call got an error. */
enum error_cause {
    CAUSE_NONE,
    CAUSE_NODE_REPLY, /* the node's own error, passed on */
    CAUSE_NODE_DOWN,
    CAUSE_CONNECTION,
    CAUSE_TIMEOUT,
    CAUSE_BAD_COMMAND,
    CAUSE_CROSS_NODE,
    CAUSE_AUTH,
    CAUSE_REFUSED,
    CAUSE_LIMIT,
    CAUSE_COUNT,
};

enum close_reason {
    CLOSE_BY_CLIENT,
    CLOSE_SHUTDOWN,
    CLOSE_KILLED,
    CLOSE_RECONFIGURED,
    CLOSE_MISSED_MESSAGES,
    CLOSE_IDLE,
    CLOSE_PROTOCOL_ERROR,
    CLOSE_LOGIN_TIMEOUT,
    CLOSE_CLIENT_LIMIT,
    CLOSE_INPUT_LIMIT,
    CLOSE_OUTPUT_LIMIT,
    CLOSE_MEMORY_LIMIT,
    CLOSE_REASON_COUNT,
};

/* Words in snake_case, for logs and metric labels. */
const char *error_cause_name(enum error_cause cause);
const char *close_reason_name(enum close_reason reason);

struct command_stats {
    uint64_t errors;
    struct latency latency;
};

struct node_stats {
    uint64_t errors[CAUSE_COUNT];
    uint64_t connections_opened;
    struct latency latency;
};

#define RINGS_TALLIED 4

/* The requests answered under one version of the file and one ring. */
struct ring_tally {
    char version[256];
    uint64_t fingerprint; /* 0 for an unused tally */
    uint64_t requests;
};

struct hot_stats {
    uint64_t hits, fills, invalidations, spills, spill_misses;
};

struct pool_stats {
    uint64_t errors[CAUSE_COUNT];
    uint64_t closed[CLOSE_REASON_COUNT];
    uint64_t accepted;
    uint64_t reads; /* keys read, of which `misses` were null */
    uint64_t misses;
    uint64_t retries; /* of requests that a failing cache node caught */
    uint64_t hints;   /* writes recorded on stand-ins */
    uint64_t keys_moved;
    uint64_t bytes_received;
    uint64_t bytes_sent;
    struct hot_stats hot;
    struct command_stats *commands;         /* by command index, declared ones included */
    struct ring_tally rings[RINGS_TALLIED]; /* the latest first */
    uint64_t tallied;
    uint64_t throttled; /* times that a client's input had to wait for memory */
    uint64_t deferred;  /* reads sent again because the client was behind */
};

/* Returns the tally for a ring, or else gives its name to an unused one or to the last. */
struct ring_tally *ring_tally_find(struct ring_tally rings[RINGS_TALLIED], const char *version,
                                   uint64_t fingerprint);

/* Credits rings[0] with the requests since the last call, so that no request pays for the tallies. */
void pool_stats_tally(struct pool_stats *stats);

/* Later requests count for this ring. */
void pool_stats_enter_ring(struct pool_stats *stats, const char *version, uint64_t fingerprint);
