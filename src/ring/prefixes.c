#include "ring/prefixes.h"

#include "base/core.h"

/* A radix tree. Each branch is itself a set: that of the prefixes below it, less the bytes above it. */
struct prefixes {
    struct span shared; /* what all of them start with */
    size_t match;       /* the one that ends there */
    unsigned lowest;    /* the byte that leads to branches[0] */
    unsigned branch_count;
    struct prefixes *branches[];
};

struct entry {
    struct span prefix;
    size_t position;
};

static int compare_entries(const void *a, const void *b)
{
    struct span left = ((const struct entry *)a)->prefix;
    struct span right = ((const struct entry *)b)->prefix;
    int order = memcmp(left.data, right.data, LESSER(left.length, right.length));
    return order ? order : (left.length > right.length) - (left.length < right.length);
}

static unsigned byte_at(const struct entry *entry, size_t depth)
{
    return (uint8_t)entry->prefix.data[depth];
}

/* The entries are sorted, and agree in their first `start` bytes. */
static struct prefixes *build_branch(const struct entry *first, const struct entry *end, size_t start)
{
    const struct entry *last = end - 1;
    size_t depth = start;
    while (depth < first->prefix.length && byte_at(first, depth) == byte_at(last, depth))
        depth++;
    struct prefixes head = {{first->prefix.data + start, depth - start}, PREFIXES_NO_MATCH, 0, 0};
    for (; first < end && first->prefix.length == depth; first++)
        head.match = first->position;
    if (first < end) {
        head.lowest = byte_at(first, depth);
        head.branch_count = byte_at(last, depth) - head.lowest + 1;
    }
    struct prefixes *set = allocate_zeroed(1, sizeof head + head.branch_count * sizeof set->branches[0]);
    *set = head;
    while (first < end) {
        const struct entry *after = first + 1;
        while (after < end && byte_at(after, depth) == byte_at(first, depth))
            after++;
        set->branches[byte_at(first, depth) - head.lowest] = build_branch(first, after, depth + 1);
        first = after;
    }
    return set;
}

struct prefixes *prefixes_build(const struct span *prefixes, size_t count)
{
    if (count == 0)
        return NULL;
    struct entry *entries = allocate_zeroed(count, sizeof *entries);
    for (size_t i = 0; i < count; i++)
        entries[i] = (struct entry){prefixes[i], i};
    qsort(entries, count, sizeof *entries, compare_entries);
    struct prefixes *set = build_branch(entries, entries + count, 0);
    free(entries);
    return set;
}

void prefixes_free(struct prefixes *set)
{
    for (unsigned i = 0; set && i < set->branch_count; i++)
        prefixes_free(set->branches[i]);
    free(set);
}

size_t prefixes_match(const struct prefixes *set, struct span key)
{
    size_t longest = PREFIXES_NO_MATCH;
    while (set && span_starts_with(key, set->shared)) {
        if (set->match != PREFIXES_NO_MATCH)
            longest = set->match;
        if (key.length == set->shared.length)
            break;
        unsigned branch = (uint8_t)key.data[set->shared.length] - set->lowest;
        key = span_after(key, set->shared.length + 1);
        set = branch < set->branch_count ? set->branches[branch] : NULL;
    }
    return longest;
}

size_t prefixes_memory(const struct prefixes *set)
{
    if (!set)
        return 0;
    size_t memory = sizeof *set;
    for (unsigned i = 0; i < set->branch_count; i++)
        memory += sizeof set->branches[i] + prefixes_memory(set->branches[i]);
    return memory;
}
