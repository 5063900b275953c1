/* A layout as the nodes store it. Every later version must read these bytes, so nothing that places a key is
 * left to a default, and any change to them needs a new RECORD_FORMAT. */
#include "config/reader.h"

#define RECORD_FORMAT "1"

static void put_field(struct text *out, const char *key, const char *value)
{
    if (!value)
        return;
    text_printf(out, ", %s: ", key);
    yaml_put_text(out, span_of(value));
}

static void put_strings(struct text *out, const char *key, const struct config_strings *strings)
{
    if (strings->count == 0)
        return;
    text_printf(out, ", %s: [", key);
    for (size_t i = 0; i < strings->count; i++) {
        text_printf(out, "%s", i ? ", " : "");
        yaml_put_text(out, span_of(strings->items[i]));
    }
    text_printf(out, "]");
}

static void put_address(struct text *out, const char *before, const struct address *address)
{
    text_printf(out, "%s", before);
    yaml_put_text(out, span_of(address_format(address).string));
}

static void put_ring(struct text *out, const struct ring_spec *ring)
{
    text_printf(out, "ring: {algorithm: %s", config_algorithm_names[ring->algorithm]);
    if (ring->algorithm == RING_ARCS)
        text_printf(out, ", arcs: %u", ring->arcs);
    if (ring->algorithm == RING_VNODES || ring->algorithm == RING_NGINX)
        text_printf(out, ", points: %u", ring->points);
    if (ring->algorithm == RING_TWEMPROXY)
        text_printf(out, ", distribution: %s, hash: %s, unsigned_bytes: %s",
                    config_distribution_names[ring->distribution], config_hash_names[ring->hash],
                    ring->unsigned_bytes ? "true" : "false");
    put_field(out, "hash_tag", ring->hash_tag);
    text_printf(out, "}");
}

static void put_node(struct text *out, const struct config_node *node)
{
    text_printf(out, "{name: ");
    yaml_put_text(out, span_of(node->name));
    if (node->sentinel.group) {
        text_printf(out, ", sentinel: {group: ");
        yaml_put_text(out, span_of(node->sentinel.group));
        for (size_t i = 0; i < node->sentinel.addresses.count; i++)
            put_address(out, i ? ", " : ", addresses: [", &node->sentinel.addresses.items[i]);
        text_printf(out, "]}");
    } else {
        put_address(out, ", address: ", &node->address);
    }
    text_printf(out, ", weight: %u", node->weight / RING_WEIGHT_UNIT);
    if (node->weight % RING_WEIGHT_UNIT)
        text_printf(out, ".%03u", node->weight % RING_WEIGHT_UNIT);
    put_strings(out, "labels", &node->labels);
    put_field(out, "zone", node->zone);
    for (size_t i = 0; i < node->replica_count; i++) {
        put_address(out, i ? ", {address: " : ", replicas: [{address: ", &node->replicas[i].address);
        put_field(out, "zone", node->replicas[i].zone);
        text_printf(out, "}");
    }
    text_printf(out, "%s}", node->replica_count ? "]" : "");
}

static void put_route(struct text *out, const struct config_route *route)
{
    text_printf(out, "{prefix: ");
    yaml_put_text(out, route->prefix);
    text_printf(out, "%s", route->together ? ", together: true" : "");
    put_strings(out, "labels", &route->labels);
    put_field(out, "node", route->node);
    text_printf(out, "}");
}

static void put_parts(struct text *out, const struct config_layout *layout)
{
    put_ring(out, &layout->ring);
    text_printf(out, ",\n nodes: [");
    for (size_t i = 0; i < layout->node_count; i++) {
        text_printf(out, "%s\n  ", i ? "," : "");
        put_node(out, &layout->nodes[i]);
    }
    text_printf(out, "],\n routes: [");
    for (size_t i = 0; i < layout->route_count; i++) {
        text_printf(out, "%s\n  ", i ? "," : "");
        put_route(out, &layout->routes[i]);
    }
    text_printf(out, "]");
}

/* One flow mapping, so that a record cut short never parses. */
void config_layout_format(const struct config_layout *layout, struct text *out)
{
    const struct config_rollout *rollout = &layout->rollout;
    text_printf(out, "{format: " RECORD_FORMAT ",\n ");
    put_parts(out, layout);
    if (rollout->next) {
        text_printf(out, ",\n rollout: {percent: %u.%02u", rollout->basis_points / 100,
                    rollout->basis_points % 100);
        put_strings(out, "labels", &rollout->labels);
        put_strings(out, "prefixes", &rollout->prefixes);
        text_printf(out, ",\n ");
        put_parts(out, rollout->next);
        text_printf(out, "}");
    }
    text_printf(out, "}\n");
}

static bool read_record(struct reader *reader, struct config_layout **layout)
{
    static const struct setting keys[] = {
        {.name = "format", .flags = BY_HAND | REQUIRED},
        {.name = "ring", .flags = BY_HAND},
        {.name = "nodes", .flags = BY_HAND},
        {.name = "routes", .flags = BY_HAND},
        {.name = "rollout", .flags = BY_HAND},
        {0},
    };
    const struct yaml_value *root = reader->document.root;
    const struct yaml_value *format = yaml_get(root, "format");
    if (format && !span_equals(format->text, SPAN(RECORD_FORMAT)))
        return READER_FAIL(reader, format, "unknown format%s; a later version of Ringway may have written it",
                           yaml_quote(format).string);
    return reader_section(reader, "the record", keys, root, NULL) && reader_layout(reader, root, layout);
}

struct config_layout *config_layout_parse(struct span written, struct text *error)
{
    struct reader reader = {.document = {.name = "layout", .error = error}, .source = SOURCE_RECORD};
    struct config_layout *layout = NULL;
    if (!document_parse(&reader.document, written) || !read_record(&reader, &layout)) {
        config_layout_release(layout);
        layout = NULL;
    }
    document_free(&reader.document);
    return layout;
}
