#include "admin/exposition.h"

#include <inttypes.h>

struct metric_family {
    const char *name;
    struct text lines;
};

static struct text *lines_of(struct exposition *out, const char *name, const char *help, const char *type)
{
    for (size_t i = out->family_count; i-- > 0;)
        if (strcmp(out->families[i].name, name) == 0)
            return &out->families[i].lines;
    out->families = reallocate(out->families, out->family_count + 1, sizeof *out->families);
    struct metric_family *family = &out->families[out->family_count++];
    *family = (struct metric_family){.name = name};
    text_printf(&family->lines, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
    return &family->lines;
}

size_t exposition_label(struct exposition *out, const char *name, const char *value)
{
    size_t mark = out->labels.length;
    text_printf(&out->labels, "%s%s=\"", mark ? "," : "", name);
    while (*value) {
        size_t plain = strcspn(value, "\\\"\n");
        text_append(&out->labels, (struct span){value, plain});
        value += plain;
        if (*value) {
            text_printf(&out->labels, "\\%c", *value == '\n' ? 'n' : *value);
            value++;
        }
    }
    text_append(&out->labels, SPAN("\""));
    return mark;
}

void exposition_drop_labels(struct exposition *out, size_t mark)
{
    out->labels.length = mark;
    text_commit(&out->labels, 0);
}

static void put_sample(const struct exposition *out, struct text *lines, const char *name, const char *suffix,
                       double value)
{
    bool labelled = out->labels.length > 0;
    text_printf(lines, "%s%s%s%s%s ", name, suffix, labelled ? "{" : "", text_string(&out->labels),
                labelled ? "}" : "");
    if (value >= 0 && value < 0x1p63 && value == (double)(uint64_t)value)
        text_printf(lines, "%" PRIu64 "\n", (uint64_t)value);
    else
        text_printf(lines, "%.15g\n", value);
}

void exposition_put(struct exposition *out, const char *name, const char *help, double value)
{
    const char *type = strcmp(strrchr(name, '_'), "_total") == 0 ? "counter" : "gauge";
    put_sample(out, lines_of(out, name, help, type), name, "", value);
}

void exposition_put_by(struct exposition *out, const char *name, const char *help, const char *label,
                       const char *label_value, double value)
{
    size_t mark = exposition_label(out, label, label_value);
    exposition_put(out, name, help, value);
    exposition_drop_labels(out, mark);
}

void exposition_put_histogram(struct exposition *out, const char *name, const char *help,
                              const struct latency *latency, unsigned stride)
{
    struct text *lines = lines_of(out, name, help, "histogram");
    const char *labels = text_string(&out->labels);
    const char *comma = labels[0] ? "," : "";
    uint64_t count = 0;
    for (unsigned i = 0; i < LATENCY_BUCKETS - 1; i++) {
        count += latency->buckets[i];
        uint64_t bound = (uint64_t)1 << (i + LATENCY_FIRST_SHIFT);
        if ((i + 1) % stride == 0)
            text_printf(lines, "%s_bucket{%s%sle=\"%" PRIu64 ".%09" PRIu64 "\"} %" PRIu64 "\n", name, labels,
                        comma, bound / 1000000000, bound % 1000000000, count);
    }
    count += latency->buckets[LATENCY_BUCKETS - 1];
    text_printf(lines, "%s_bucket{%s%sle=\"+Inf\"} %" PRIu64 "\n", name, labels, comma, count);
    put_sample(out, lines, name, "_sum", (double)latency->total_nanoseconds / 1e9);
    put_sample(out, lines, name, "_count", (double)count);
}

void exposition_finish(struct exposition *out, struct text *document)
{
    for (size_t i = 0; i < out->family_count; i++) {
        text_append(document, text_span(&out->families[i].lines));
        text_free(&out->families[i].lines);
    }
    free(out->families);
    text_free(&out->labels);
}
