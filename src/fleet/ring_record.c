#include "fleet/ring_record.h"

#include "fleet/pool.h"
#include "fleet/reply.h"
#include "routing/records.h"

#include <xxhash.h>

/* ARGV: the pool, the expected head, and then each field to write with its content. */
static const char store_script[] =
    "local R,pool='" RING_KEY "',ARGV[1] local head=redis.call('HGET',R,pool..':head') or '' "
    "if head~=ARGV[2] then return head end " LUA_EVEN_WHEN_FULL
    "for i=3,#ARGV,2 do redis.call('HSET',R,pool..':'..ARGV[i],ARGV[i+1]) end "
    "return ARGV[4]";

void ring_record_clear(struct ring_record *record)
{
    for (size_t i = 0; i < PART_COUNT; i++)
        text_free(&record->parts[i]);
    placement_release(record->from);
    placement_release(record->to);
    *record = (struct ring_record){0};
}

uint64_t ring_text_id(struct span text)
{
    return XXH3_64bits(text.data, text.length) | 1;
}

static uint64_t digest_of(const struct ring_record *record)
{
    uint64_t digest = 0;
    for (size_t i = PART_FROM; i < PART_COUNT; i++)
        digest = XXH3_64bits_withSeed(text_string(&record->parts[i]), record->parts[i].length, digest);
    return digest;
}

static void offer(struct placement **slot, uint64_t fingerprint, struct placement *placement, bool replace)
{
    if (!placement || placement_fingerprint(placement) != fingerprint || (*slot && !replace))
        return;
    placement_retain(placement);
    placement_release(*slot);
    *slot = placement;
}

void ring_record_offer(struct ring_record *record, struct placement *placement, bool replace)
{
    offer(&record->from, record->head.from, placement, replace);
    offer(&record->to, record->head.to, placement, replace);
}

static void write_layout(struct text *out, uint64_t fingerprint, const struct ring_record *previous,
                         const struct placement *file, bool takes_addresses)
{
    bool known =
        previous->head.epoch && (fingerprint == previous->head.from || fingerprint == previous->head.to);
    if (!known || (takes_addresses && fingerprint == placement_fingerprint(file)))
        config_layout_format(placement_layout(file), out);
    else
        text_append(out,
                    text_span(&previous->parts[fingerprint == previous->head.from ? PART_FROM : PART_TO]));
}

void ring_record_compose(struct ring_record *record, const struct ring_head *head,
                         const struct ring_record *previous, struct placement *file, bool takes_addresses,
                         struct span forgotten)
{
    *record = (struct ring_record){.head = *head};
    ring_record_offer(record, file, false);
    ring_record_offer(record, previous->from, false);
    ring_record_offer(record, previous->to, false);
    write_layout(&record->parts[PART_FROM], head->from, previous, file, takes_addresses);
    if (head->phase != RING_STABLE)
        write_layout(&record->parts[PART_TO], head->to, previous, file, takes_addresses);
    text_append(&record->parts[PART_FORGOTTEN], forgotten);
    record->head.digest = digest_of(record);
    ring_head_format(&record->head, &record->parts[PART_HEAD]);
}

bool ring_record_read(struct ring_record *record, const redisReply *reply, struct text *error)
{
    *record = (struct ring_record){0};
    for (size_t i = 0; i < PART_COUNT; i++)
        text_append(&record->parts[i], reply_text(reply_element(reply, i)));
    if (ring_head_parse(ring_record_head(record), &record->head) == HEAD_VALID &&
        record->head.digest == digest_of(record))
        return true;
    text_append(error, SPAN("its parts do not match its head"));
    return false;
}

static bool build(struct ring_record *record, enum record_part part, uint64_t fingerprint, struct text *error)
{
    struct config_layout *layout = config_layout_parse(text_span(&record->parts[part]), error);
    if (!layout)
        return false;
    struct placement *placement = placement_build(layout);
    bool matches = placement_fingerprint(placement) == fingerprint;
    ring_record_offer(record, placement, false);
    placement_release(placement);
    config_layout_release(layout);
    if (!matches)
        text_append(error, SPAN("a layout does not have the fingerprint that the head gives it"));
    return matches;
}

bool ring_record_complete(struct ring_record *record, struct text *error)
{
    return (record->from || build(record, PART_FROM, record->head.from, error)) &&
           (record->to || build(record, PART_TO, record->head.to, error));
}

bool ring_record_forgets(const struct ring_record *record, const char *name)
{
    for (struct span names = text_span(&record->parts[PART_FORGOTTEN]); names.length;) {
        if (span_equals(span_take_field(&names, '\n'), span_of(name)))
            return true;
    }
    return false;
}

void ring_record_ask(struct round *round, struct fleet_node *node, round_callback *on_reply)
{
    const char *pool = node->pool->settings->name;
    round_ask(round, node, on_reply, "HMGET " RING_KEY " %s:head %s:from %s:to %s:forgotten", pool, pool,
              pool, pool);
}

size_t ring_record_store(const struct ring_record *record, struct round *round, struct fleet_node *node,
                         struct span expected, round_callback *on_reply)
{
    static const char *const fields[PART_COUNT] = {"head", "from", "to", "forgotten"};
    /* The steps that requests wait for change only the head, and so stay small however many nodes there are.
     */
    struct ring_head theirs;
    bool has_rest = ring_head_parse(expected, &theirs) == HEAD_VALID && theirs.born == record->head.born &&
                    theirs.digest == record->head.digest;
    struct span argv[5 + 2 * PART_COUNT] = {SPAN("EVAL"), span_of(store_script), SPAN("0"),
                                            span_of(node->pool->settings->name), expected};
    size_t argc = 5;
    size_t size = 0;
    for (size_t i = 0; i < (has_rest ? 1 : PART_COUNT); i++) {
        argv[argc++] = span_of(fields[i]);
        argv[argc++] = text_span(&record->parts[i]);
        size += record->parts[i].length;
    }
    round_send(round, node, on_reply, argc, argv);
    return size;
}

void ring_record_remove(struct round *round, struct fleet_node *node)
{
    const char *pool = node->pool->settings->name;
    round_ask(round, node, NULL, "HDEL " RING_KEY " %s:head %s:from %s:to %s:forgotten %s:progress", pool,
              pool, pool, pool, pool);
}
