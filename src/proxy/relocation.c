#include "proxy/relocation.h"

#include "base/random.h"
#include "routing/records.h"

#include <inttypes.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* Lua can pass a command at most 8,000 arguments. */
#define MOST_KEYS_A_TRANSFER 1000
#define MOST_BYTES_A_DUMP "2097152"
#define REMEMBERED_KEYS ((size_t)1 << 17)
#define MOST_CLAIMS_LOST 16

/* Redis keeps a hash of short values as a list, and walks that for each key. One longer value makes it a
 * table. */
#define MANY_CLAIMS 32
#define LONG_CLAIM_DIGITS 65

/* Cleared in a remembered hash if the key has left its source, but a claim on it may still stand. */
#define WRITABLE ((uint64_t)1)

/* Movers of one key share the first one's claim, so none starves another. Returns each key's claim. */
static const char claim_script[] =
    "local C='" CLAIMS_KEY "' local held,fresh=redis.call('HMGET',C,unpack(KEYS)),{} "
    "for i,k in ipairs(KEYS) do if not held[i] then held[i]=ARGV[1] fresh[#fresh+1]=k "
    "fresh[#fresh+1]=ARGV[1] end end "
    "if #fresh>0 then redis.call('HSET',C,unpack(fresh)) redis.call('EXPIRE',C,600) end "
    "return held";

/* Returns a claim, a TTL and a dump for as many keys as fit; the dump is empty for a key that is not there.
 * Finding the claim here means that source and target are one server under two names, and nothing must move.
 */
static const char dump_script[] =
    "local here,out,size=redis.call('HMGET','" CLAIMS_KEY "',unpack(KEYS)),{},0 "
    "for i,k in ipairs(KEYS) do "
    "if size>" MOST_BYTES_A_DUMP " then break end "
    "local ttl=here[i]==ARGV[i] and -2 or redis.call('PTTL',k) "
    "local dump=ttl~=-2 and redis.call('DUMP',k) or '' "
    "out[3*i-2]=ARGV[i] out[3*i-1]=ttl<0 and '0' or string.format('%d',math.max(ttl,1)) out[3*i]=dump "
    "size=size+#dump end "
    "return out";

/* ARGV: whether the target's own copy wins; in a cache the source's name, else nothing; the keys' database
 * and that of the records; then the dumps. A hint means that a proxy which has the source out has written the
 * key here, so its dump is old. Returns whether any key is left, and those that the source can let go of. */
/* clang-format off */
static const char restore_script[] =
    "local held,out,hinted=redis.call('HMGET','" CLAIMS_KEY "',unpack(KEYS)),{0},{} "
    "if ARGV[2]~='' then local H,h,away='" HINTS_KEY "','h'..ARGV[2],ARGV[3]~=ARGV[4] "
    "if away then redis.call('SELECT',ARGV[4]) end "
    "if redis.call('ZLEXCOUNT',H,'['..h..'\\0','('..h..'\\1')>0 then for i,k in ipairs(KEYS) do "
    "hinted[i]=redis.call('ZSCORE',H," LUA_HINT("ARGV[2]", "ARGV[3]", "k") ") end end "
    "if away then redis.call('SELECT',ARGV[3]) end end "
    "for i,k in ipairs(KEYS) do local dump=ARGV[3*i+4] "
    "if not dump or (dump~='' and held[i]~=ARGV[3*i+2]) then out[1]=1 "
    "elseif dump~='' then "
    "if not hinted[i] and (ARGV[1]=='0' or redis.call('EXISTS',k)==0) then "
    "redis.call('RESTORE',k,ARGV[3*i+3],dump,'REPLACE') end "
    "out[#out+1]=k end end "
    "return out";
/* clang-format on */

static const char revoke_script[] =
    "local C='" CLAIMS_KEY "' for _,k in ipairs(redis.call('HKEYS',C)) do "
    "if k:sub(1,#ARGV[1])==ARGV[1] then redis.call('HDEL',C,k) end end return 0";

struct relocation_key {
    uint32_t database;
    uint32_t source;
    uint32_t target; /* NO_NODE to delete instead */
    struct span name;
};

/* Keys that share a database, a source and a target. */
struct transfer {
    struct call call;
    struct relocation *relocation; /* NULL once it has been told */
    struct view *view;
    uint32_t database, source, target;
    size_t count;
    struct text keys;     /* as command arguments */
    unsigned claims_lost; /* in a row */
    bool unfinished;
};

static uint64_t key_hash(const struct pool *pool, uint32_t database, struct span key)
{
    return XXH3_64bits_withSeed(key.data, key.length, pool->claim_prefix + database) | WRITABLE;
}

static uint64_t *memory_of(const struct pool *pool, uint64_t hash)
{
    return &pool->moved_keys[(hash >> 1) % REMEMBERED_KEYS];
}

bool relocation_is_due(const struct view *view, uint32_t database, struct span key, const struct way *way)
{
    if (way->source == NO_NODE || key_is_reserved(key))
        return false;
    uint64_t hash = key_hash(view->pool, database, key);
    return !view->pool->moved_keys || *memory_of(view->pool, hash) != hash;
}

void relocations_follow_view(struct pool *pool, const struct view *previous)
{
    const struct ring_change *change = &pool->view->route->change;
    /* A source that stood in for its target may hold keys again, and may lose the hints that name them. */
    if (previous && previous->route->change.move_id == change->move_id && !previous->has_ejected)
        return;
    free(pool->moved_keys);
    pool->moved_keys = NULL;
    pool->claim_prefix = random_number();
}

static bool is_readable(const struct pool *pool, uint32_t database, struct span key)
{
    uint64_t hash = key_hash(pool, database, key);
    return pool->moved_keys && (*memory_of(pool, hash) | WRITABLE) == hash;
}

static void remember(const struct transfer *transfer, bool writable)
{
    struct pool *pool = transfer->view->pool;
    if (pool->view->route->change.move_id != transfer->view->route->change.move_id)
        return;
    if (!pool->moved_keys)
        pool->moved_keys = allocate_zeroed(REMEMBERED_KEYS, sizeof *pool->moved_keys);
    for (struct span rest = text_span(&transfer->keys); rest.length;) {
        uint64_t hash = key_hash(pool, transfer->database, value_next(&rest).string);
        *memory_of(pool, hash) = writable ? hash : hash & ~WRITABLE;
    }
}

static struct link *link_to(const struct transfer *transfer, uint32_t node)
{
    return node_link(transfer->view->nodes[node], (struct link_kind){.database = transfer->database});
}

/* `arguments` is `count` bulk strings, such as the elements of a reply. */
static void write_command(struct link *link, struct span name, size_t count, struct span arguments)
{
    struct text *start = worker_text(link->worker);
    resp_put_header(start, '*', (int64_t)count + 1);
    resp_put_bulk(start, name);
    link_write(link, bytes_of(text_span(start)));
    link_write(link, bytes_of(arguments));
}

/* Leaves `argument_count` arguments for the caller to write. */
static struct link *start_script(struct transfer *transfer, uint32_t node, const char *script,
                                 size_t argument_count)
{
    struct link *link = link_to(transfer, node);
    struct text *start = worker_text(link->worker);
    resp_put_header(start, '*', (int64_t)(3 + transfer->count + argument_count));
    resp_put_bulk(start, SPAN("EVAL"));
    resp_put_bulk(start, span_of(script));
    resp_put_bulk_integer(start, (int64_t)transfer->count);
    link_write(link, bytes_of(text_span(start)));
    link_write(link, bytes_of(text_span(&transfer->keys)));
    return link;
}

static void await(struct transfer *transfer, struct link *link,
                  void (*next)(struct call *, const struct reply *))
{
    transfer->call.on_reply = next;
    link_expect(link, &transfer->call);
}

static void tell(struct transfer *transfer)
{
    struct relocation *relocation = transfer->relocation;
    struct pool *pool = transfer->view->pool;
    if (relocation && relocation->error.length)
        pool->move_failed_at = pool->worker->now;
    transfer->relocation = NULL;
    if (relocation && --relocation->waiting == 0)
        relocation->on_done(relocation);
}

static void tell_reader(struct transfer *transfer)
{
    if (transfer->relocation && transfer->relocation->for_reading)
        tell(transfer);
}

static void end(struct transfer *transfer)
{
    tell(transfer);
    view_release(transfer->view);
    text_free(&transfer->keys);
    free(transfer);
}

void relocation_fail(struct relocation *relocation, const struct reply *reply)
{
    if (relocation->error.length)
        return;
    relocation->cause = reply->failure == CAUSE_NONE ? CAUSE_NODE_REPLY : reply->failure;
    if (reply->failure != CAUSE_NONE) {
        text_append(&relocation->error, reply->bytes.span);
        return;
    }
    struct span rest = reply->bytes.span;
    struct span words = value_next(&rest).string;
    const char *trace = memmem(words.data, words.length, " script: ", 9);
    resp_put_error(&relocation->error, "ERR cannot move a key, because node %s says: %.*s",
                   node_name(reply->node),
                   (int)LESSER(trace ? (size_t)(trace - words.data) : words.length, 200), words.data);
}

/* True once it has ended the transfer. */
static bool ends_unless(struct transfer *transfer, const struct reply *reply, char type)
{
    if (reply->bytes.span.data[0] == type)
        return false;
    if (transfer->relocation)
        relocation_fail(transfer->relocation, reply);
    end(transfer);
    return true;
}

static void on_released(struct call *call, const struct reply *reply)
{
    struct transfer *transfer = CONTAINER_OF(call, struct transfer, call);
    if (ends_unless(transfer, reply, ':'))
        return;
    remember(transfer, true);
    end(transfer);
}

static void release(struct transfer *transfer)
{
    struct link *link = link_to(transfer, transfer->target);
    struct text start = {0};
    resp_put_bulk(&start, SPAN(CLAIMS_KEY));
    write_command(link, SPAN("HDEL"), transfer->count + 1, text_span(&start));
    link_write(link, bytes_of(text_span(&transfer->keys)));
    text_free(&start);
    await(transfer, link, on_released);
    tell_reader(transfer);
}

void relocations_revoke(struct node *target, uint32_t database, struct span prefix, struct call *call)
{
    struct text *command = worker_text(target->pool->worker);
    resp_put_command(command, 4, (struct span[]){SPAN("EVAL"), span_of(revoke_script), SPAN("0"), prefix});
    link_send(node_link(target, (struct link_kind){.database = database}), bytes_of(text_span(command)),
              call);
}

static void claim(struct transfer *transfer);

static void go_on(struct transfer *transfer)
{
    if (transfer->unfinished)
        claim(transfer);
    else
        release(transfer);
}

static void on_deleted(struct call *call, const struct reply *reply)
{
    struct transfer *transfer = CONTAINER_OF(call, struct transfer, call);
    if (ends_unless(transfer, reply, ':'))
        return;
    struct span rest = reply->bytes.span;
    size_t deleted = (size_t)value_next(&rest).number;
    if (transfer->target == NO_NODE) {
        end(transfer);
        return;
    }
    transfer->view->pool->stats.keys_moved += deleted;
    if (transfer->relocation)
        transfer->relocation->moved += deleted;
    go_on(transfer);
}

static void delete_at_source(struct transfer *transfer, size_t count, struct span keys)
{
    struct link *link = link_to(transfer, transfer->source);
    write_command(link, SPAN("UNLINK"), count, keys);
    await(transfer, link, on_deleted);
}

/* A target with no room for the dumps may evict the claims each time that they arrive. */
static void give_up(struct transfer *transfer)
{
    struct relocation *relocation = transfer->relocation;
    if (relocation && !relocation->error.length) {
        relocation->cause = CAUSE_NODE_REPLY;
        resp_put_error(&relocation->error, "ERR cannot move a key, because node %s has no room for it",
                       node_name(transfer->view->nodes[transfer->target]));
    }
    end(transfer);
}

static void on_restored(struct call *call, const struct reply *reply)
{
    struct transfer *transfer = CONTAINER_OF(call, struct transfer, call);
    if (ends_unless(transfer, reply, '*'))
        return;
    struct span rest = reply->bytes.span;
    int64_t restored = value_next(&rest).number - 1;
    transfer->unfinished = value_next(&rest).number != 0;
    transfer->claims_lost = restored > 0 ? 0 : transfer->claims_lost + 1;
    if (restored <= 0) {
        (transfer->claims_lost < MOST_CLAIMS_LOST ? go_on : give_up)(transfer);
        return;
    }
    delete_at_source(transfer, (size_t)restored, rest);
    if (!transfer->unfinished)
        tell_reader(transfer);
}

static bool is_all_absent(const struct transfer *transfer, size_t values, struct span dumps)
{
    for (size_t i = 0; i < values; i++) {
        if (value_next(&dumps).string.length && i % 3 == 2)
            return false;
    }
    return values == 3 * transfer->count;
}

static void on_dumped(struct call *call, const struct reply *reply)
{
    struct transfer *transfer = CONTAINER_OF(call, struct transfer, call);
    if (ends_unless(transfer, reply, '*'))
        return;
    struct bytes dumps = reply->bytes;
    size_t values = (size_t)value_next(&dumps.span).number;
    if (is_all_absent(transfer, values, dumps.span)) {
        release(transfer);
        return;
    }
    if (transfer->relocation)
        transfer->relocation->bytes += dumps.span.length;
    const struct view *view = transfer->view;
    const struct config_pool *settings = view->settings;
    struct link *link = start_script(transfer, transfer->target, restore_script, 4 + values);
    struct text *terms = worker_text(link->worker);
    resp_put_bulk_integer(terms, view->route->change.keeps_target);
    resp_put_bulk(terms,
                  span_of(settings->mode == MODE_CACHE ? node_name(view->nodes[transfer->source]) : ""));
    resp_put_bulk_integer(terms, config_stored_database(settings, transfer->database));
    resp_put_bulk_integer(terms, settings->database);
    link_write(link, bytes_of(text_span(terms)));
    link_write(link, dumps);
    await(transfer, link, on_restored);
}

static void on_claimed(struct call *call, const struct reply *reply)
{
    struct transfer *transfer = CONTAINER_OF(call, struct transfer, call);
    if (ends_unless(transfer, reply, '*'))
        return;
    struct bytes claims = reply->bytes;
    value_next(&claims.span);
    struct link *link = start_script(transfer, transfer->source, dump_script, transfer->count);
    link_write(link, claims);
    await(transfer, link, on_dumped);
}

static void claim(struct transfer *transfer)
{
    struct pool *pool = transfer->view->pool;
    struct link *link = start_script(transfer, transfer->target, claim_script, 1);
    struct text *token = worker_text(pool->worker);
    int digits = transfer->count < MANY_CLAIMS ? 16 : LONG_CLAIM_DIGITS;
    text_printf(token, "$%d\r\n%0*" PRIx64 "\r\n", digits, digits, pool->claim_prefix + ++pool->claims_made);
    link_write(link, bytes_of(text_span(token)));
    await(transfer, link, on_claimed);
}

/* Most keys have moved already or never existed, and reading those writes nothing to any node. */
static void on_looked(struct call *call, const struct reply *reply)
{
    struct transfer *transfer = CONTAINER_OF(call, struct transfer, call);
    if (ends_unless(transfer, reply, ':'))
        return;
    if (!span_equals(reply->bytes.span, SPAN(":0\r\n"))) {
        claim(transfer);
    } else if (transfer->relocation->for_reading) {
        remember(transfer, false);
        end(transfer);
    } else {
        release(transfer);
    }
}

static void look_at_source(struct transfer *transfer)
{
    struct link *link = link_to(transfer, transfer->source);
    write_command(link, SPAN("EXISTS"), transfer->count, text_span(&transfer->keys));
    await(transfer, link, on_looked);
}

static void start_transfer(struct relocation *relocation, const struct relocation_key *keys, size_t count)
{
    struct transfer *transfer = allocate(sizeof *transfer);
    *transfer = (struct transfer){.relocation = relocation,
                                  .view = view_retain(relocation->view),
                                  .database = keys->database,
                                  .source = keys->source,
                                  .target = keys->target,
                                  .count = count};
    for (size_t i = 0; i < count; i++)
        resp_put_bulk(&transfer->keys, keys[i].name);
    relocation->waiting++;
    if (transfer->target == NO_NODE)
        delete_at_source(transfer, count, text_span(&transfer->keys));
    else if (relocation->all_exist)
        claim(transfer);
    else
        look_at_source(transfer);
}

void relocation_add(struct relocation *relocation, uint32_t database, struct span key, const struct way *way)
{
    if (relocation->for_reading && is_readable(relocation->view->pool, database, key))
        return;
    if (relocation->key_count == relocation->key_capacity) {
        relocation->key_capacity = relocation->key_capacity * 2 + 4;
        relocation->keys = reallocate(relocation->keys, relocation->key_capacity, sizeof *relocation->keys);
    }
    relocation->keys[relocation->key_count++] =
        (struct relocation_key){database, way->source, way->skipped_count ? NO_NODE : way->node, key};
}

static int compare_journeys(const void *a, const void *b)
{
    return memcmp(a, b, 3 * sizeof(uint32_t));
}

bool relocation_start(struct relocation *relocation)
{
    struct relocation_key *keys = relocation->keys;
    size_t count = relocation->key_count;
    if (count == 0)
        return false;
    qsort(keys, count, sizeof *keys, compare_journeys);
    for (size_t first = 0, next = 1; first < count; next++) {
        if (next == count || next - first == MOST_KEYS_A_TRANSFER ||
            compare_journeys(&keys[first], &keys[next])) {
            start_transfer(relocation, keys + first, next - first);
            first = next;
        }
    }
    free(keys);
    relocation->keys = NULL;
    relocation->key_count = relocation->key_capacity = 0;
    return true;
}
