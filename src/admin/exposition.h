/* Writes Prometheus's text format. Samples may come in any order, and are grouped by name at the end. Zero to
 * start. One thread at a time. */
#pragma once

#include "base/text.h"
#include "proxy/stats.h"

struct exposition {
    struct text labels; /* those that the next sample gets */
    struct metric_family *families;
    size_t family_count;
};

/* Gives every later sample this label, until exposition_drop_labels is passed the result. */
size_t exposition_label(struct exposition *out, const char *name, const char *value);
void exposition_drop_labels(struct exposition *out, size_t mark);

/* `name` and `help` are literals. A name that ends in _total is a counter, and any other a gauge. */
void exposition_put(struct exposition *out, const char *name, const char *help, double value);

/* The same, with one more label for this sample alone. */
void exposition_put_by(struct exposition *out, const char *name, const char *help, const char *label,
                       const char *label_value, double value);

/* In seconds, with one bucket for every `stride` of the latency's. */
void exposition_put_histogram(struct exposition *out, const char *name, const char *help,
                              const struct latency *latency, unsigned stride);

/* Appends the whole document, and frees the rest. */
void exposition_finish(struct exposition *out, struct text *document);
