#include "proxy/hot_detect.h"

#include "proxy/feature.h"
#include "proxy/hot_store.h"
#include "proxy/sketch.h"

/* With the sketch's fading, a key reaches this at about 100 requests a second. */
#define HOT_COUNT 6

static uint32_t next_gap(struct pool *pool)
{
    pool->sample_seed = pool->sample_seed * 6364136223846793005U + 1442695040888963407U;
    return 1 + (uint32_t)((pool->sample_seed >> 32) * (2 * HOT_SAMPLE_GAP - 1) >> 32);
}

static void note_key(const struct request *request, struct span key, size_t size, bool sampled)
{
    struct pool *pool = request->client->pool;
    struct sketch_key *large = sketch_weigh(pool->sketch, key, size, pool->worker->now);
    struct sketch_key *frequent = sampled ? sketch_count(pool->sketch, key, size) : NULL;
    if (large)
        large->node_id = view_node_for(request->view, key)->id;
    if (!frequent)
        return;
    frequent->node_id = view_node_for(request->view, key)->id;
    if (pool->hot && frequent->count >= HOT_COUNT && (request->command->flags & COMMAND_CACHEABLE))
        hot_store_promote(pool->hot, key);
}

/* The worker's own scratch may be in use: a handler can finish a request. */
static void note_each_key(const struct request *request, struct span reply)
{
    static const struct request_limits accepted = {
        .arguments = SIZE_MAX / 4, .bulk = SIZE_MAX / 4, .size = SIZE_MAX / 4};
    const struct command *command = request->command;
    struct framed_request framed = {0};
    struct key_list keys = {0};
    if (frame_request(&(struct request_framer){0}, request->bytes.span, &accepted, &framed) ==
            FRAME_COMPLETE &&
        command_arity_fits(command, framed.argc) && !command_keys(command, framed.argc, framed.argv, &keys)) {
        bool values_follow_keys = command->kind == KIND_SPLIT && command->key_step == 2 && framed.argc % 2;
        bool values_in_reply = command->kind == KIND_SPLIT && value_next(&reply).type == '*';
        for (size_t i = 0; i < keys.count; i++) {
            const struct span *key = &framed.argv[keys.positions[i]];
            size_t size = values_follow_keys ? key[1].length
                          : values_in_reply  ? value_skip(&reply).length
                                             : 0;
            note_key(request, *key, size, true);
        }
    }
    free(keys.positions);
    framed_request_free(&framed);
}

void hot_detect_examine(const struct request *request, struct span reply)
{
    struct pool *pool = request->client->pool;
    bool sampled = pool->until_sample == 0;
    if (sampled)
        pool->until_sample = next_gap(pool);
    /* What the proxy itself turned away is no load on any node. */
    if (!request->view || request->cause > CAUSE_TIMEOUT)
        return;

    const struct command *command = request->command;
    sketch_fade(pool->sketch, pool->worker->now);
    if (command->flags & COMMAND_ONE_KEY) {
        struct span rest = request->bytes.span;
        value_next(&rest);
        value_next(&rest);
        struct span key = value_next(&rest).string;
        note_key(request, key, GREATER(rest.length, reply.length), sampled);
    } else if (sampled && (command->flags & (COMMAND_READS | COMMAND_WRITES))) {
        note_each_key(request, reply);
    }
}

static void follow_view(struct pool *pool, struct view *previous)
{
    if (previous)
        return;
    pool->sketch = sketch_new(pool->worker->now);
    pool->sample_seed = pool->worker->now;
    pool->until_sample = next_gap(pool);
}

static void close_pool(struct pool *pool)
{
    sketch_free(pool->sketch);
}

const struct feature hot_detect_feature = {.view_changed = follow_view, .pool_closing = close_pool};
