#include "proxy/hot_spill.h"

#include "base/random.h"
#include "proxy/gate.h"
#include "routing/records.h"
#include "routing/way.h"

#define HASH_LIFE_MILLISECONDS 5000
#define TRAVEL_TIME MILLISECONDS(100) /* a read must arrive before the hash expires */
#define PAUSE_AFTER_FAILURE MILLISECONDS(1000)
#define MOST_BYTES_A_LIFE (32 * MIB)
#define WINDOW_FOR_EACH_NODE 512

/* The expiry is set once, so the hash cannot grow without end, and in one step with the field, so it is set
 * whatever happens to the proxy. */
#define PUT_SCRIPT                                                                                           \
    "redis.call('HSET', KEYS[1], ARGV[1], ARGV[3]) "                                                         \
    "if redis.call('PTTL', KEYS[1]) < 0 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end "                   \
    "return redis.call('PTTL', KEYS[1])"

struct node_load {
    double requests;
    double most_share;
    uint64_t refuses_until;
};

struct spill {
    uint64_t field[2]; /* the latest name given */
    uint64_t life_began_at;
    size_t bytes_put;
    double requests; /* halved, like the nodes', whenever it fills the window */
    uint32_t node_count;
    struct node_load nodes[];
};

/* A call on one of a copy's other nodes. It lives in a blob. */
struct errand {
    struct call call;
    struct copy *copy;
    uint32_t rank;
    struct request *request;
};

static double serving_weight(const struct pool_route *route, uint32_t node)
{
    return route->nodes[node].state == NODE_UP && way_includes_node(route, node)
               ? route->nodes[node].settings->weight
               : 0;
}

struct spill *spill_new(const struct view *view)
{
    struct spill *spill = allocate_zeroed(1, sizeof *spill + view->node_count * sizeof(struct node_load));
    for (size_t i = 0; i < COUNT_OF(spill->field); i++)
        spill->field[i] = random_number();
    spill->node_count = view->node_count;
    double total = 0;
    for (uint32_t i = 0; i < view->node_count; i++)
        total += serving_weight(view->route, i);
    for (uint32_t i = 0; total > 0 && i < view->node_count; i++)
        spill->nodes[i].most_share =
            serving_weight(view->route, i) / total * view->settings->hot_keys.load_factor_percent / 100;
    return spill;
}

void spill_count(struct spill *spill, uint32_t node)
{
    spill->nodes[node].requests++;
    if (LIKELY(++spill->requests < (double)spill->node_count * WINDOW_FOR_EACH_NODE))
        return;
    spill->requests /= 2;
    for (uint32_t i = 0; i < spill->node_count; i++)
        spill->nodes[i].requests /= 2;
}

bool spill_is_over(const struct spill *spill, uint32_t node)
{
    return spill->nodes[node].requests >= spill->nodes[node].most_share * spill->requests;
}

static struct span field_of(const struct copy *copy)
{
    return (struct span){(const char *)copy->spilled->field, sizeof copy->spilled->field};
}

/* Always in the pool's first database, where its records are. The caller writes the command. */
static struct link *start_errand(struct errand details, void (*on_reply)(struct call *, const struct reply *),
                                 struct errand **errand)
{
    struct copy *copy = details.copy;
    uint32_t node = copy->spilled->owners[details.rank];
    *errand = (void *)blob_new(sizeof **errand)->data;
    **errand = details;
    (*errand)->call.on_reply = on_reply;
    copy->references++;
    spill_count(copy->store->spill, node);
    return node_link(copy->store->pool->view->nodes[node], (struct link_kind){.protocol = copy->protocol});
}

static void end_errand(struct errand *errand)
{
    copy_release(errand->copy);
    blob_release_data(errand);
}

static void on_read(struct call *call, const struct reply *reply)
{
    struct errand *errand = CONTAINER_OF(call, struct errand, call);
    struct request *request = errand->request;
    struct client *client = request->client;
    if (--client->spilled_reads == 0)
        client->spilled_stripes = 0;

    struct span rest = reply->bytes.span;
    struct value held = value_next(&rest);
    size_t length = 0;
    if (held.type == '$' && frame_reply(&(struct reply_framer){0}, held.string, &length) == FRAME_COMPLETE &&
        length == held.string.length) {
        client->pool->stats.hot.spills++;
        request_finish(request, (struct bytes){held.string, reply->bytes.owner});
    } else {
        /* Evicted, flushed or out of reach. The client's later writes to the key have been held back. */
        errand->copy->spilled->usable_until[errand->rank] = 0;
        client->pool->stats.hot.spill_misses++;
        request_resume_past(request, GATE_HOT);
    }
    end_errand(errand);
}

static void read_from(struct copy *copy, uint32_t rank, struct request *request)
{
    struct errand *errand = NULL;
    struct link *link =
        start_errand((struct errand){.copy = copy, .rank = rank, .request = request}, on_read, &errand);
    struct text *command = worker_text(link->worker);
    resp_put_command(command, 3, (struct span[]){SPAN("HGET"), SPAN(COPIES_KEY), field_of(copy)});
    link_send(link, bytes_of(text_span(command)), &errand->call);
    request->client->spilled_reads++;
    request->client->spilled_stripes |= hot_stripe_bit(copy->lease->key->stripe);
    copy->lease->reads_saved++;
}

bool spill_read(struct copy *copy, struct request *request)
{
    struct spill *spill = copy->store->spill;
    struct spilled *spilled = copy->spilled;
    uint64_t now = request->client->worker->now;
    if (spilled->owner_count == 0) {
        spilled->owner_count = (uint32_t)placement_owners(
            request->view->placement, copy->lease->key->entry.key, spilled->owners, MOST_COPY_NODES);
        spill->field[1]++;
        memcpy(spilled->field, spill->field, sizeof spill->field);
    }
    for (uint32_t rank = 1; rank < spilled->owner_count; rank++) {
        uint32_t node = spilled->owners[rank];
        if (spill_is_over(spill, node))
            continue;
        if (now < spilled->usable_until[rank]) {
            read_from(copy, rank, request);
            return true;
        }
        if (!spilled->wanted && now >= GREATER(spilled->retry_at[rank], spill->nodes[node].refuses_until))
            spilled->wanted = rank;
    }
    return false;
}

static void on_put(struct call *call, const struct reply *reply)
{
    struct errand *errand = CONTAINER_OF(call, struct errand, call);
    struct copy *copy = errand->copy;
    struct spilled *spilled = copy->spilled;
    uint64_t now = reply->node->pool->worker->now;
    struct span rest = reply->bytes.span;
    struct value life = value_next(&rest);
    spilled->retry_at[errand->rank] = 0;
    if (life.type == ':' && life.number >= 0) {
        uint64_t left = MILLISECONDS(LESSER(life.number, HASH_LIFE_MILLISECONDS));
        spilled->usable_until[errand->rank] = call->sent_at + left - TRAVEL_TIME;
        if (spilled->usable_until[errand->rank] <= now)
            spilled->retry_at[errand->rank] = now + left;
    } else if (copy->lease) {
        copy->store->spill->nodes[spilled->owners[errand->rank]].refuses_until = now + PAUSE_AFTER_FAILURE;
        if (reply->failure == CAUSE_NONE)
            log_warning("spill_refused", "node %s takes no copies of hot keys: it is full, or forbids EVAL",
                        node_name(reply->node));
    }
    end_errand(errand);
}

static bool may_put(struct spill *spill, size_t size, uint64_t now)
{
    if (now - spill->life_began_at > MILLISECONDS(HASH_LIFE_MILLISECONDS)) {
        spill->life_began_at = now;
        spill->bytes_put = 0;
    }
    if (spill->bytes_put + size > MOST_BYTES_A_LIFE)
        return false;
    spill->bytes_put += size;
    return true;
}

void spill_put(struct copy *copy, struct bytes reply)
{
    struct spilled *spilled = copy->spilled;
    struct worker *worker = copy->store->pool->worker;
    uint32_t rank = spilled->wanted;
    spilled->wanted = 0;
    if (rank == 0)
        return;
    if (!may_put(copy->store->spill, reply.span.length, worker->now)) {
        spilled->retry_at[rank] = worker->now + PAUSE_AFTER_FAILURE;
        return;
    }
    spilled->retry_at[rank] = UINT64_MAX;

    struct errand *errand = NULL;
    struct link *link = start_errand((struct errand){.copy = copy, .rank = rank}, on_put, &errand);
    struct text *command = worker_text(worker);
    text_append(command, SPAN("*7\r\n$4\r\nEVAL\r\n"));
    resp_put_bulk(command, SPAN(PUT_SCRIPT));
    resp_put_bulk_integer(command, 1);
    resp_put_bulk(command, SPAN(COPIES_KEY));
    resp_put_bulk(command, field_of(copy));
    resp_put_bulk_integer(command, HASH_LIFE_MILLISECONDS);
    resp_put_bulk(command, reply.span);
    link_send(link, bytes_of(text_span(command)), &errand->call);
}
