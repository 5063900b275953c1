#include "config/reader.h"

/* The nodes of a layout and of its rollout, by name and by where they are. */
struct roster {
    struct name_map names;
    struct name_map places;
};

static bool claim_place(struct reader *reader, struct roster *roster, const struct yaml_value *at,
                        const struct config_node *node, const struct address *address, const char *group)
{
    struct text place = {0};
    text_printf(&place, "%s%s%s", group ? group : "", group ? " at " : "", endpoint_key(address).string);
    void **slot = name_map_slot(&roster->places, text_span(&place));
    const struct config_node *holder = *slot;
    *slot = (void *)node;
    /* A rollout lists again the nodes that it keeps. */
    bool ok = !holder || (holder != node && strcmp(holder->name, node->name) == 0) ||
              READER_FAIL(reader, at, "duplicate address: %s already belongs to node \"%s\"",
                          text_string(&place), holder->name);
    text_free(&place);
    return ok && reader_check_target(reader, at, address);
}

static bool check_places(struct reader *reader, struct roster *roster, const struct yaml_value *written,
                         const struct config_node *node)
{
    const struct yaml_value *address = yaml_get(written, "address");
    const struct yaml_value *sentinel = yaml_get(written, "sentinel");
    if (!address && !sentinel)
        return READER_FAIL(reader, written, "node \"%s\": \"address\" is missing", node->name);
    if (address && sentinel)
        return READER_FAIL(reader, sentinel, "node \"%s\": give an address or a sentinel, not both",
                           node->name);
    if (sentinel && node->sentinel.user && !node->sentinel.password)
        return READER_FAIL(reader, sentinel, "sentinel: a user needs a password");
    if (address && !claim_place(reader, roster, address, node, &node->address, NULL))
        return false;
    for (size_t i = 0; i < node->sentinel.addresses.count; i++)
        if (!claim_place(reader, roster, yaml_item(yaml_get(sentinel, "addresses"), i), node,
                         &node->sentinel.addresses.items[i], node->sentinel.group))
            return false;
    for (size_t i = 0; i < node->replica_count; i++)
        if (!claim_place(reader, roster, yaml_item(yaml_get(written, "replicas"), i), node,
                         &node->replicas[i].address, NULL))
            return false;
    return true;
}

static bool is_same_server(const struct config_node *a, const struct config_node *b)
{
    if (a->sentinel.group && b->sentinel.group)
        return strcmp(a->sentinel.group, b->sentinel.group) == 0;
    return address_equals(&a->address, &b->address);
}

static bool check_nodes(struct reader *reader, struct roster *roster, struct name_map *names,
                        const struct yaml_value *list, const struct config_layout *layout)
{
    for (size_t i = 0; i < layout->node_count; i++) {
        struct config_node *node = &layout->nodes[i];
        const struct yaml_value *written = yaml_item(list, i);
        if (!name_map_claim(names, span_of(node->name)))
            return READER_FAIL(reader, yaml_place(written, "name"), "duplicate node name \"%s\"", node->name);
        if (!check_places(reader, roster, written, node))
            return false;
        void **current = name_map_slot(&roster->names, span_of(node->name));
        if (*current && !is_same_server(*current, node))
            return READER_FAIL(reader, yaml_place(written, "address"),
                               "node \"%s\" has another address in the pool; a new server needs a new name",
                               node->name);
        *current = node;
    }
    return true;
}

static bool check_route(struct reader *reader, const struct name_map *names, struct name_map *prefixes,
                        const struct yaml_value *written, const struct config_route *route)
{
    if (!name_map_claim(prefixes, route->prefix))
        return READER_FAIL(reader, yaml_place(written, "prefix"), "duplicate prefix \"%s\"",
                           route->prefix.data);
    if (span_starts_with(route->prefix, SPAN("ringway:")))
        return READER_FAIL(reader, yaml_place(written, "prefix"), "the prefix \"ringway:\" is reserved");
    if (route->node && route->labels.count)
        return READER_FAIL(reader, written, "a route takes labels or a node, not both");
    if (route->node && !name_map_get(names, span_of(route->node)))
        return READER_FAIL(reader, yaml_place(written, "node"), "unknown node \"%s\"", route->node);
    return true;
}

static bool read_parts(struct reader *reader, struct roster *roster, const struct layout_source *source,
                       struct config_layout **out)
{
    struct arena arena = {0};
    struct config_layout *layout = arena_allocate(&arena, 1, sizeof(*layout));
    atomic_init(&layout->references, 1);
    layout->arena = arena;
    reader->arena = &layout->arena;
    *out = layout;

    struct name_map names = {0};
    struct name_map prefixes = {0};
    bool ok = reader_setting(reader, schema_find(schema_layout, "ring"), source->ring, &layout->ring) &&
              reader_setting(reader, schema_find(schema_layout, "nodes"), source->nodes, &layout->nodes) &&
              reader_setting(reader, schema_find(schema_layout, "routes"), source->routes, &layout->routes) &&
              check_nodes(reader, roster, &names, source->nodes, layout);
    for (size_t i = 0; ok && i < layout->route_count; i++)
        ok = check_route(reader, &names, &prefixes, yaml_item(source->routes, i), &layout->routes[i]);
    name_map_free(&names);
    name_map_free(&prefixes);
    return ok && reader_rings(reader, source, layout);
}

bool config_node_has_labels(const struct config_node *node, const struct config_strings *labels)
{
    for (size_t wanted = 0; wanted < labels->count; wanted++) {
        size_t own = 0;
        while (own < node->labels.count && strcmp(node->labels.items[own], labels->items[wanted]) != 0)
            own++;
        if (own == node->labels.count)
            return false;
    }
    return true;
}

static bool any_node_has_labels(const struct config_layout *layout, const struct config_strings *labels)
{
    for (size_t i = 0; i < layout->node_count; i++)
        if (config_node_has_labels(&layout->nodes[i], labels))
            return true;
    return false;
}

static struct layout_source source_in(const struct yaml_value *mapping, struct layout_source inherited)
{
    const struct yaml_value *ring = yaml_get(mapping, "ring");
    const struct yaml_value *nodes = yaml_get(mapping, "nodes");
    const struct yaml_value *routes = yaml_get(mapping, "routes");
    return (struct layout_source){ring ? ring : inherited.ring, nodes ? nodes : inherited.nodes,
                                  routes ? routes : inherited.routes};
}

static bool read_rollout(struct reader *reader, struct roster *roster, const struct yaml_value *written,
                         struct layout_source current, struct config_layout *layout)
{
    struct config_rollout *rollout = &layout->rollout;
    struct layout_source next = source_in(written, current);
    if (!reader_section(reader, "rollout", schema_rollout, written, rollout))
        return false;
    if (!read_parts(reader, roster, &next, &rollout->next)) {
        text_append(reader->document.error, SPAN(" (in the rollout)"));
        return false;
    }
    return any_node_has_labels(layout, &rollout->labels) ||
           any_node_has_labels(rollout->next, &rollout->labels) ||
           READER_FAIL(reader, yaml_place(written, "labels"), "no node has all of these labels");
}

bool reader_layout(struct reader *reader, const struct yaml_value *mapping, struct config_layout **layout)
{
    struct layout_source source = source_in(mapping, (struct layout_source){0});
    const struct yaml_value *rollout = yaml_get(mapping, "rollout");
    if (!source.nodes)
        return READER_FAIL(reader, mapping, "\"nodes\" is missing");
    struct arena *outer = reader->arena;
    struct roster roster = {0};
    bool ok = read_parts(reader, &roster, &source, layout) &&
              (!rollout || rollout->null || read_rollout(reader, &roster, rollout, source, *layout));
    name_map_free(&roster.names);
    name_map_free(&roster.places);
    reader->arena = outer;
    return ok;
}

struct config_layout *config_layout_retain(struct config_layout *layout)
{
    atomic_fetch_add(&layout->references, 1);
    return layout;
}

void config_layout_release(struct config_layout *layout)
{
    while (layout && atomic_fetch_sub(&layout->references, 1) == 1) {
        struct config_layout *next = layout->rollout.next;
        arena_free(&layout->arena);
        layout = next;
    }
}
