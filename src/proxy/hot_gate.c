/* The gate of a pool with hot_keys.cache or bounded_loads: it marks writes, and answers, shares or spills the
 * reads of hot keys.
 *
 * A fill goes to the primary on the shared link that the client's writes take, so they cannot overtake it.
 * Its earlier writes are either answered or still marked, and a marked key has no lease. */
#include "proxy/feature.h"
#include "proxy/forward.h"
#include "proxy/hot_spill.h"
#include "proxy/split.h"

#define ONE_VALUE SPAN("*1\r\n")
#define LEAST_BUDGETED_REPLY (64 * KIB)
#define MOST_KNOWN_BYTES (4 * MIB) /* in one MGET, which may name a large key any number of times */

/* One for a fill that left before its key's lifetime was known, and one for the fill that is kept. */
#define MOST_MGET_WAITS 2

static bool is_caching(const struct hot_store *store)
{
    return store->pool->view->settings->hot_keys.cache;
}

static void take_fill(struct copy *copy, const struct reply *reply)
{
    if (!copy->may_be_kept || value_is_error(reply->bytes.span)) {
        hot_store_drop(copy);
        return;
    }
    if (is_caching(copy->store) && !copy->is_too_large)
        copy->is_too_large = !hot_store_keep(copy, reply->bytes.span);
    if (copy->spilled && !copy->reply)
        spill_put(copy, reply->bytes);
}

static void release_latecomer(struct call *call, const struct reply *reply)
{
    struct request *request = CONTAINER_OF(call, struct request, call);
    if (reply->failure == CAUSE_NONE)
        request_resume_past(request, 0);
    else
        forward_relay(call, reply); /* rather than wait for a second timeout */
}

static void on_filled(struct call *call, const struct reply *reply)
{
    struct copy *copy = CONTAINER_OF(call, struct copy, fill);
    struct call *waiters = copy->waiters;
    struct call *latecomers = copy->latecomers;
    copy->filling_on = NULL;
    copy->waiters = copy->latecomers = NULL;
    copy->waiters_end = &copy->waiters;
    if (copy->lease)
        take_fill(copy, reply);
    /* Each joined while the lease held, so the reply is good for them even if it has ended since. */
    for (struct call *next; waiters; waiters = next) {
        next = waiters->next;
        forward_relay(waiters, reply);
    }
    for (struct call *next; latecomers; latecomers = next) {
        next = latecomers->next;
        release_latecomer(latecomers, reply);
    }
    copy_release(copy);
}

/* Takes over a reference. */
static void send_fill(struct copy *copy, struct link_kind kind)
{
    struct hot_store *store = copy->store;
    uint32_t owner = copy->lease->owner;
    copy->filling_on = node_link(store->pool->view->nodes[owner], kind);
    copy->fill.on_reply = on_filled;
    link_send(copy->filling_on, bytes_of(copy->entry.key), &copy->fill);
    store->pool->stats.hot.fills++;
    if (store->spill)
        spill_count(store->spill, owner);
}

static void wait_for_fill(struct copy *copy, struct request *request)
{
    request->call.next = NULL;
    *copy->waiters_end = &request->call;
    copy->waiters_end = &request->call.next;
}

/* Until the key's lifetime is known, a fill that has left may have read a value that has expired since. */
static bool may_share_fill(const struct copy *copy)
{
    return copy->may_be_kept || copy->filling_on->written + copy->entry.key.length <= copy->fill.end_position;
}

/* It is dispatched afresh when the fill is answered, and the client's later commands must not overtake it. */
static void wait_behind_fill(struct copy *copy, struct request *request)
{
    request_hold_client(request);
    request->call.next = copy->latecomers;
    copy->latecomers = &request->call;
}

static void count_hit(struct copy *copy)
{
    copy->lease->reads_saved++;
    copy->store->pool->stats.hot.hits++;
}

static struct span reply_of(const struct copy *copy)
{
    return (struct span){copy->reply, copy->reply_length};
}

/* A reply that the memory limit has no room for takes the usual way, which knows how to refuse it. */
static bool has_room_for(const struct hot_store *store, size_t size)
{
    return LIKELY(size < LEAST_BUDGETED_REPLY) || budget_has_room(store->pool->worker, size);
}

/* True if it has taken the request over. */
static bool read_one(struct hot_store *store, struct request *request, struct span key)
{
    struct lease *lease = hot_store_lease(store, request->kind.database, key);
    bool is_over = lease && store->spill && spill_is_over(store->spill, lease->owner);
    if (!lease || (!is_caching(store) && !is_over))
        return false;

    struct copy *copy = hot_store_find(lease, request->kind.protocol, request->bytes.span);
    if (LIKELY(copy && copy->reply)) {
        if (!has_room_for(store, copy->reply_length))
            return false;
        count_hit(copy);
        /* Finishing samples the request, and that can drop the copy. */
        copy->references++;
        request_reply(request, reply_of(copy));
        copy_release(copy);
        return true;
    }
    if (copy && is_over && copy->may_be_kept && spill_read(copy, request))
        return true;
    if (copy && copy->filling_on) {
        if (!is_caching(store))
            return false;
        if (!may_share_fill(copy)) {
            wait_behind_fill(copy, request);
            return true;
        }
        count_hit(copy);
        wait_for_fill(copy, request);
        return true;
    }
    if (copy && !is_caching(store) && !copy->spilled->wanted)
        return false;

    if (copy)
        copy->references++;
    else if (!(copy = hot_store_add(store, lease, request->kind.protocol, request->bytes.span)))
        return false;
    wait_for_fill(copy, request);
    send_fill(copy, request->kind);
    return true;
}

/* A key's value is kept as the reply to an MGET of it alone, since GET would fail on another type. `taken`
 * counts the bytes found so far. No bytes if the store has none; then `filling` is set if one is on its way.
 */
static struct span find_value(struct hot_store *store, struct request *request, const struct span *key,
                              size_t taken, struct copy **filling)
{
    struct lease *lease = hot_store_lease(store, request->kind.database, *key);
    if (!lease)
        return (struct span){0};
    struct text *command = worker_text(store->pool->worker);
    text_append(command, SPAN("*2\r\n$4\r\nMGET\r\n"));
    text_append(command, resp_argument_frame(key, 0));

    struct copy *copy = hot_store_find(lease, request->kind.protocol, text_span(command));
    if (copy && span_starts_with(reply_of(copy), ONE_VALUE) && taken < MOST_KNOWN_BYTES &&
        has_room_for(store, taken + copy->reply_length)) {
        count_hit(copy);
        return span_after(reply_of(copy), ONE_VALUE.length);
    }
    if (!copy && (copy = hot_store_add(store, lease, request->kind.protocol, text_span(command))))
        send_fill(copy, request->kind);
    if (copy && copy->filling_on)
        *filling = copy;
    return (struct span){0};
}

static void count_load(struct hot_store *store, struct span key)
{
    if (store->spill)
        spill_count(store->spill, placement_owner(store->pool->view->placement, key));
}

static void read_many(struct hot_store *store, struct request *request, const struct invocation *invocation)
{
    struct blob *flags = blob_new(invocation->key_count);
    bool *is_known = (bool *)flags->data;
    struct text values = {0};
    uint64_t hits = store->pool->stats.hot.hits;
    struct copy *awaited = NULL;
    bool needs_a_node = request->client->mget_waits >= MOST_MGET_WAITS;
    for (size_t i = 0; i < invocation->key_count; i++) {
        struct copy *filling = NULL;
        struct span value =
            find_value(store, request, &invocation->argv[invocation->keys[i]], values.length, &filling);
        is_known[i] = value.length > 0;
        if (is_known[i])
            text_append(&values, value);
        else if (filling)
            awaited = filling;
        else
            needs_a_node = true;
    }
    if (awaited && !needs_a_node) {
        /* They are counted again when it is answered. */
        store->pool->stats.hot.hits = hits;
        request->client->mget_waits++;
        wait_behind_fill(awaited, request);
    } else {
        for (size_t i = 0; store->spill && i < invocation->key_count; i++) {
            if (!is_known[i])
                count_load(store, invocation_key(invocation, i));
        }
        request->client->mget_waits = 0;
        split_with_known_values(request, invocation, is_known, text_span(&values));
    }
    text_free(&values);
    blob_release(flags);
}

static bool take_read(struct hot_store *store, struct request *request, const struct invocation *invocation)
{
    bool is_mget = request->command->kind == KIND_SPLIT && strcmp(request->command->name, "mget") == 0;
    if (is_mget && is_caching(store) && store->keys.count) {
        read_many(store, request, invocation);
        return true;
    }
    return !is_mget && invocation->key_count == 1 && read_one(store, request, invocation_key(invocation, 0));
}

static bool keep_gate(struct request *request, const struct invocation *invocation)
{
    struct client *client = request->client;
    struct hot_store *store = client->pool->hot;
    if (request->command->flags & COMMAND_CACHEABLE) {
        if (!client->transaction && take_read(store, request, invocation))
            return false;
    } else if ((hot_writes_begin(request, invocation) & client->spilled_stripes) &&
               !request_run_alone(request)) {
        /* A spilled read that finds no copy is sent again, and must still come before this write. */
        return false;
    }
    for (size_t i = 0; store->spill && i < invocation->key_count; i++)
        count_load(store, invocation_key(invocation, i));
    return true;
}

static void close_pool(struct pool *pool)
{
    if (pool->hot)
        hot_store_free(pool->hot);
    pool->hot = NULL;
}

static void follow_view(struct pool *pool, struct view *previous)
{
    (void)previous;
    if (!hot_keys_are_copied(pool->view->settings)) {
        close_pool(pool);
        return;
    }
    if (!pool->hot)
        pool->hot = hot_store_new(pool);
    hot_store_reset(pool->hot);
    pool->view->detours |= GATE_HOT;
}

const struct feature hot_gate_feature = {
    .gate = GATE_HOT, .keeper = keep_gate, .view_changed = follow_view, .pool_closing = close_pool};
