#include "config/reader.h"

#define MOST_POINTS ((uint64_t)1 << 24)
#define MOST_RING_BYTES GIB
#define BYTES_PER_POINT 6
#define BYTES_PER_MEMBER 16
#define KETAMA_POINTS 160

#define ONLY(algorithm) (1U << (algorithm))

static bool check_ring_keys(struct reader *reader, const struct yaml_value *written,
                            const struct ring_spec *ring)
{
    static const struct {
        const char *key;
        unsigned algorithms;
    } owners[] = {
        {"arcs", ONLY(RING_ARCS)},
        {"points", ONLY(RING_VNODES) | ONLY(RING_NGINX)},
        {"distribution", ONLY(RING_TWEMPROXY)},
        {"hash", ONLY(RING_TWEMPROXY)},
        {"unsigned_bytes", ONLY(RING_TWEMPROXY)},
    };
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        const struct yaml_value *value = yaml_get(written, owners[i].key);
        if (value && !(owners[i].algorithms & ONLY(ring->algorithm)))
            return READER_FAIL(reader, value, "%s: the algorithm \"%s\" has no such setting", owners[i].key,
                               config_algorithm_names[ring->algorithm]);
    }
    if (ring->arcs & (ring->arcs - 1))
        return READER_FAIL(reader, yaml_place(written, "arcs"),
                           "arcs: must be a power of two, such as 65536");
    if (ring->hash == TWEMPROXY_CRC32 && ring->distribution == TWEMPROXY_KETAMA)
        reader_warn(reader, yaml_place(written, "hash"),
                    "crc32 with ketama puts nearly every key on one node; change the algorithm to arcs, and "
                    "the keys are moved for you");
    return true;
}

static bool read_hash_tag(struct reader *reader, const struct yaml_value *written, struct ring_spec *ring)
{
    struct span tag = SPAN("{}");
    if (!written && (ring->algorithm == RING_NGINX || ring->algorithm == RING_TWEMPROXY))
        return true;
    /* Without its quotes, {} is an empty mapping. */
    if (written && !(written->kind == YAML_IS_MAPPING && written->count == 0)) {
        tag = written->text;
        if (written->kind == YAML_IS_TEXT && !written->null && (tag.length == 0 || span_is_word(tag, "none")))
            return true;
        if (tag.length != 2 || strlen(tag.data) != 2)
            return READER_FAIL(reader, written,
                               "hash_tag: expected two characters in quotes, such as \"{}\", or none");
    }
    memcpy(ring->hash_tag, tag.data, tag.length);
    return true;
}

static bool check_node(struct reader *reader, const struct yaml_value *written, enum ring_algorithm algorithm,
                       const struct config_node *node)
{
    const char *name = config_algorithm_names[algorithm];
    const struct yaml_value *weight = yaml_place(written, "weight");
    if ((algorithm == RING_JUMP || algorithm == RING_MODULO) && node->weight != RING_WEIGHT_UNIT)
        return READER_FAIL(reader, weight, "weight: the algorithm \"%s\" cannot honour weights", name);
    if ((algorithm == RING_TWEMPROXY || algorithm == RING_NGINX) && node->weight % RING_WEIGHT_UNIT)
        return READER_FAIL(reader, weight, "weight: the algorithm \"%s\" takes only whole weights", name);
    if (algorithm == RING_NGINX && node->sentinel.group)
        return READER_FAIL(reader, yaml_place(written, "sentinel"),
                           "sentinel: the algorithm \"%s\" places keys by address, so it needs a fixed one",
                           name);
    return true;
}

/* A node's points; under ketama, the average over the nodes. */
static uint64_t points_of(const struct ring_spec *ring, uint32_t weight)
{
    if (ring->algorithm == RING_VNODES || ring->algorithm == RING_NGINX)
        return GREATER(((uint64_t)ring->points * weight + RING_WEIGHT_UNIT / 2) / RING_WEIGHT_UNIT, 1);
    if (ring->algorithm == RING_TWEMPROXY)
        return ring->distribution == TWEMPROXY_KETAMA ? KETAMA_POINTS : weight / RING_WEIGHT_UNIT;
    return 0;
}

/* Sets of weighted nodes, one bit a node, so that a route costs a few words and not a walk of the nodes. */
struct subsets {
    const struct config_layout *layout;
    size_t words;
    uint64_t *members;        /* the set being examined */
    struct name_map labelled; /* by label */
    struct name_map counted;  /* by the set's own bytes: equal subsets share a ring */
};

static void add_member(uint64_t *set, size_t node)
{
    set[node / 64] |= (uint64_t)1 << (node % 64);
}

static bool count_ring(struct reader *reader, struct subsets *subsets, const struct yaml_value *at)
{
    const struct config_layout *layout = subsets->layout;
    struct span bits = {(const char *)subsets->members, subsets->words * sizeof(uint64_t)};
    if (!name_map_claim(&subsets->counted, bits))
        return true;
    uint64_t points = 0;
    uint64_t members = 0;
    for (size_t word = 0; word < subsets->words; word++)
        for (uint64_t left = subsets->members[word]; left; left &= left - 1, members++)
            points +=
                points_of(&layout->ring, layout->nodes[word * 64 + (size_t)__builtin_ctzll(left)].weight);
    if (points > MOST_POINTS)
        return READER_FAIL(
            reader, at, "the ring would have %ju points, and the limit is %ju; lower the weights or points",
            (uintmax_t)points, (uintmax_t)MOST_POINTS);
    reader->ring_bytes += points * BYTES_PER_POINT + members * BYTES_PER_MEMBER;
    if (layout->ring.algorithm == RING_ARCS)
        reader->ring_bytes += (uint64_t)layout->ring.arcs * (members > UINT8_MAX ? 2 : 1);
    return reader->ring_bytes <= MOST_RING_BYTES ||
           READER_FAIL(reader, at,
                       "the rings would take more than %zu MiB; use fewer arcs, points or subsets",
                       MOST_RING_BYTES / MIB);
}

static void index_labels(struct subsets *subsets)
{
    const struct config_layout *layout = subsets->layout;
    struct name_map wanted = {0};
    for (size_t i = 0; i < layout->route_count; i++)
        for (size_t j = 0; j < layout->routes[i].labels.count; j++)
            name_map_claim(&wanted, span_of(layout->routes[i].labels.items[j]));
    for (size_t i = 0; i < layout->node_count; i++) {
        const struct config_node *node = &layout->nodes[i];
        for (size_t j = 0; node->weight && j < node->labels.count; j++) {
            if (!name_map_get(&wanted, span_of(node->labels.items[j])))
                continue;
            void **set = name_map_slot(&subsets->labelled, span_of(node->labels.items[j]));
            if (!*set)
                *set = arena_allocate(&subsets->labelled.arena, subsets->words, sizeof(uint64_t));
            add_member(*set, i);
        }
    }
    name_map_free(&wanted);
}

static bool check_subset(struct reader *reader, struct subsets *subsets, const struct yaml_value *at,
                         const struct config_strings *labels)
{
    for (size_t i = 0; i < labels->count; i++) {
        const uint64_t *set = name_map_get(&subsets->labelled, span_of(labels->items[i]));
        if (!set)
            return READER_FAIL(reader, at, "no node with a weight above 0 has the label \"%s\"",
                               labels->items[i]);
        uint64_t any = 0;
        for (size_t word = 0; word < subsets->words; word++) {
            subsets->members[word] = i == 0 ? set[word] : subsets->members[word] & set[word];
            any |= subsets->members[word];
        }
        if (!any)
            return READER_FAIL(reader, at, "no node with a weight above 0 has all of these labels");
    }
    return count_ring(reader, subsets, at);
}

static bool check_sizes(struct reader *reader, const struct layout_source *source,
                        const struct config_layout *layout)
{
    struct subsets subsets = {.layout = layout, .words = (layout->node_count + 63) / 64};
    subsets.members = allocate_zeroed(subsets.words, sizeof(uint64_t));
    bool weighted = false;
    for (size_t i = 0; i < layout->node_count; i++) {
        if (layout->nodes[i].weight) {
            add_member(subsets.members, i);
            weighted = true;
        }
    }
    bool ok = weighted ? count_ring(reader, &subsets, source->ring ? source->ring : source->nodes)
                       : READER_FAIL(reader, source->nodes, "every weight is 0, so no node could hold a key");
    index_labels(&subsets);
    for (size_t i = 0; ok && i < layout->route_count; i++)
        if (layout->routes[i].labels.count)
            ok = check_subset(reader, &subsets, yaml_place(yaml_item(source->routes, i), "labels"),
                              &layout->routes[i].labels);
    name_map_free(&subsets.labelled);
    name_map_free(&subsets.counted);
    free(subsets.members);
    return ok;
}

bool reader_rings(struct reader *reader, const struct layout_source *source, struct config_layout *layout)
{
    if (!check_ring_keys(reader, source->ring, &layout->ring) ||
        !read_hash_tag(reader, yaml_get(source->ring, "hash_tag"), &layout->ring))
        return false;
    for (size_t i = 0; i < layout->node_count; i++)
        if (!check_node(reader, yaml_item(source->nodes, i), layout->ring.algorithm, &layout->nodes[i]))
            return false;
    return check_sizes(reader, source, layout);
}
