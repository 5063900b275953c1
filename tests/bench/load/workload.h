/* What to send and what must come back, read from the JSON that workload.py writes. Immutable once read. */
#pragma once

#include "base/address.h"
#include "base/text.h"

/* Keys differ only in an id of fixed width, so a request is a copy of its pattern with ids stamped in. */
#define ID_SIZE 8

struct pattern {
    struct span bytes;
    struct stamp {
        uint32_t offset;
        uint32_t id; /* which of the operation's ids goes there */
    } * stamps;
    size_t stamp_count;
};

struct expectation {
    struct pattern pattern;
    bool whole; /* otherwise the reply need only start with the pattern */
};

struct exchange {
    struct pattern request;
    bool takes_cursor; /* `request` is followed by the last reply's cursor, and then by `after_cursor` */
    struct span after_cursor;
    struct expectation *replies;
    size_t reply_count;
};

/* The unit that is timed and counted. With followers, it ends once on each of them. */
struct operation {
    size_t id_count;
    struct exchange own;
    struct exchange follower;
};

/* Draws 0 to count - 1, each with its own probability. */
struct distribution {
    double *running_totals;
    size_t count;
};

struct workload {
    struct address address;
    const char *tls_ca; /* NULL: no TLS */
    int watched_pid;    /* whose CPU time to report */
    int clients, followers, pipeline;
    int reconnect; /* a new connection for each pipeline */
    double rate;   /* operations a second; 0: closed loop */
    double warmup, seconds;
    int keys;
    int fill; /* take each id in turn, and stop after the last */
    struct distribution zipf;
    struct operation greeting; /* once on each new connection, unmeasured */
    struct operation *operations;
    struct distribution mix;
};

_Noreturn PRINTF_LIKE(1) void fail(const char *format, ...);

/* Reads standard input. The result lasts as long as the process. */
const struct workload *workload_read(void);

const struct operation *workload_draw_operation(const struct workload *workload);
void workload_draw_ids(const struct workload *workload, size_t count, char *ids);
bool workload_is_filled(const struct workload *workload);

void pattern_append(const struct pattern *pattern, const char *ids, struct text *out);
bool expectation_is_met(const struct expectation *expectation, const char *ids, struct span reply);
