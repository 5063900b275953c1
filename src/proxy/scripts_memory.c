#include "base/map.h"
#include "proxy/scripts.h"

#include <ctype.h>
#include <openssl/sha.h>

/* For each worker. Redis itself keeps 500 of the scripts that EVAL brings. */
#define MOST_SCRIPTS 1000
#define MOST_BYTES (8 * MIB)

struct script_name {
    uint32_t pool_id;
    char digest[2 * SHA_DIGEST_LENGTH];
};

struct script {
    struct map_entry in_map;
    struct list in_order;
    struct script_name name;
    unsigned flush_count;
    struct text ways; /* the way_of each link that has carried it */
    size_t length;
    char source[];
};

static _Thread_local struct {
    struct map by_name;
    struct list by_use; /* the latest last; set up with the first script */
    size_t bytes;
} memory;

static atomic_uint flush_counts[256];

static atomic_uint *flush_count_of(const struct pool *pool)
{
    return &flush_counts[pool->id % COUNT_OF(flush_counts)];
}

void scripts_invalidate(const struct pool *pool)
{
    atomic_fetch_add(flush_count_of(pool), 1);
}

static struct span name_span(const struct script_name *name)
{
    return (struct span){(const char *)name, sizeof *name};
}

static void drop(struct script *script)
{
    map_remove(&memory.by_name, &script->in_map);
    list_remove(&script->in_order);
    memory.bytes -= script->length;
    text_free(&script->ways);
    free(script);
}

void scripts_forget(struct pool *pool)
{
    if (memory.by_name.count == 0)
        return;
    LIST_EACH (item, &memory.by_use) {
        struct script *script = CONTAINER_OF(item, struct script, in_order);
        if (script->name.pool_id == pool->id)
            drop(script);
    }
}

static struct script *recall(const struct script_name *name)
{
    struct map_entry *entry = map_find(&memory.by_name, name_span(name));
    if (!entry)
        return NULL;
    struct script *script = CONTAINER_OF(entry, struct script, in_map);
    list_remove(&script->in_order);
    list_append(&memory.by_use, &script->in_order);
    return script;
}

static struct script *remember(const struct script_name *name, struct span source)
{
    struct script *script = allocate(sizeof *script + source.length);
    *script = (struct script){.name = *name, .length = source.length};
    memcpy(script->source, source.data, source.length);
    if (memory.by_name.count == 0)
        list_init(&memory.by_use);
    memory.bytes += source.length;
    while (memory.by_name.count >= MOST_SCRIPTS || memory.bytes > MOST_BYTES)
        drop(CONTAINER_OF(list_take(&memory.by_use), struct script, in_order));
    map_insert(&memory.by_name, &script->in_map, name_span(&script->name));
    list_append(&memory.by_use, &script->in_order);
    return script;
}

/* Not the node alone: a load that is on its way on one link could be overtaken on another. */
static uint64_t way_of(const struct link *link)
{
    return (uint64_t)link->node->id << 32 | link->kind.database << 8 | (unsigned)link->kind.role << 4 |
           link->kind.protocol;
}

/* False if the script has gone this way before. */
static bool mark_way(struct script *script, const struct link *link)
{
    if (link->dedicated)
        return true;
    uint64_t way = way_of(link);
    for (size_t at = 0; at < script->ways.length; at += sizeof way) {
        if (memcmp(script->ways.data + at, &way, sizeof way) == 0)
            return false;
    }
    text_append(&script->ways, (struct span){(const char *)&way, sizeof way});
    return true;
}

static void note_source(const struct link *link, struct span source)
{
    const struct pool *pool = link->node->pool;
    struct script_name name = {.pool_id = pool->id};
    unsigned char digest[SHA_DIGEST_LENGTH];
    if (source.length > MOST_BYTES / 8 || !SHA1((const unsigned char *)source.data, source.length, digest))
        return;
    for (size_t i = 0; i < sizeof name.digest; i++)
        name.digest[i] = "0123456789abcdef"[digest[i / 2] >> (i % 2 ? 0 : 4) & 15];
    struct script *script = recall(&name);
    if (!script)
        script = remember(&name, source);
    script->flush_count = atomic_load(flush_count_of(pool));
    /* The client may be answering NOSCRIPT, and then other nodes may have lost it too. */
    text_clear(&script->ways);
    mark_way(script, link);
}

void scripts_supply(struct link *link, struct span digest)
{
    const struct pool *pool = link->node->pool;
    struct script_name name = {.pool_id = pool->id};
    if (memory.by_name.count == 0 || digest.length != sizeof name.digest)
        return;
    for (size_t i = 0; i < digest.length; i++)
        name.digest[i] = (char)tolower((unsigned char)digest.data[i]);
    struct script *script = recall(&name);
    if (!script || script->flush_count != atomic_load(flush_count_of(pool)) || !mark_way(script, link))
        return;
    struct text *load = worker_text(link->worker);
    resp_put_command(load, 3,
                     (struct span[]){SPAN("SCRIPT"), SPAN("LOAD"), {script->source, script->length}});
    link_send_and_forget(link, bytes_of(text_span(load)));
}

void scripts_precede(struct link *link, const struct command *command, struct span frame)
{
    value_next(&frame);
    value_next(&frame);
    struct span name = span_of(command->name);
    if (span_starts_with(name, SPAN("evalsha")))
        scripts_supply(link, value_next(&frame).string);
    else if (span_starts_with(name, SPAN("eval")))
        note_source(link, value_next(&frame).string);
}
