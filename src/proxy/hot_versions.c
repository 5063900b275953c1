#include "proxy/hot_versions.h"

#include "proxy/transaction.h"

#include <xxhash.h>

#define KEY_STRIPES 32768
#define NODE_STRIPES 4096
#define EVERYTHING (KEY_STRIPES + NODE_STRIPES)

/* The high half counts the writes that have ended, and the low half those under way. */
static _Atomic uint64_t counters[EVERYTHING + 1];

/* The stripes that one request has raised. It lives in a blob. */
struct hot_writes {
    size_t count;
    uint64_t bits;
    uint32_t stripes[];
};

uint32_t hot_stripe_of_key(struct span key)
{
    return (uint32_t)(XXH3_64bits(key.data, key.length) % KEY_STRIPES);
}

uint32_t hot_stripe_of_node(const struct node *node)
{
    return KEY_STRIPES + node->id % NODE_STRIPES;
}

uint64_t hot_version(struct stripes stripes)
{
    return atomic_load(&counters[stripes.key]) + atomic_load(&counters[stripes.node]) +
           atomic_load(&counters[EVERYTHING]);
}

static void begin_write(uint32_t stripe)
{
    atomic_fetch_add(&counters[stripe], 1);
}

static void end_write(uint32_t stripe)
{
    atomic_fetch_add(&counters[stripe], UINT32_MAX);
}

static void mark(struct request *request, uint32_t stripe)
{
    struct hot_writes *writes = request->writes;
    size_t size = sizeof *writes + (writes ? writes->count : 0) * sizeof(uint32_t);
    if (!writes || size + sizeof stripe > CONTAINER_OF(writes, struct blob, data)->capacity) {
        request->writes = (void *)blob_new(2 * size)->data;
        memcpy(request->writes, writes ? writes : &(struct hot_writes){0}, size);
        if (writes)
            blob_release_data(writes);
        writes = request->writes;
    }
    writes->stripes[writes->count++] = stripe;
    writes->bits |= stripe < KEY_STRIPES ? hot_stripe_bit(stripe) : UINT64_MAX;
    begin_write(stripe);
}

/* A script can write any key on its node. `command` is NULL for a declared one. */
static void mark_key(struct request *request, const struct command *command, struct span key)
{
    const struct view *view = request->view;
    if (command_is_scripting(command))
        mark(request, hot_stripe_of_node(view->nodes[placement_owner(view->placement, key)]));
    else
        mark(request, hot_stripe_of_key(key));
}

static void mark_transaction(struct request *request)
{
    struct steps steps = transaction_steps(request);
    for (const struct step *step = steps.first; step != steps.end; step = step->next) {
        if (!(step->flags & COMMAND_WRITES))
            continue;
        for (size_t i = 0; i < step->key_count; i++)
            mark_key(request, step->command, step->keys[i].name);
        if (step->key_count == 0)
            mark(request, EVERYTHING);
    }
}

uint64_t hot_writes_begin(struct request *request, const struct invocation *invocation)
{
    const struct command *command = request->command;
    if (command->flags & COMMAND_WRITES) {
        for (size_t i = 0; i < invocation->key_count; i++)
            mark_key(request, command, invocation_key(invocation, i));
        if (invocation->key_count == 0)
            mark(request, EVERYTHING);
    } else if (command->kind == KIND_ADMIN && strcmp(command->name, "debug") == 0) {
        mark(request, EVERYTHING);
    } else if (request->client->transaction) {
        mark_transaction(request);
    }
    return request->writes ? request->writes->bits : 0;
}

void hot_writes_end(struct request *request)
{
    struct hot_writes *writes = request->writes;
    for (size_t i = 0; i < writes->count; i++)
        end_write(writes->stripes[i]);
    blob_release_data(writes);
    request->writes = NULL;
}

bool hot_versions_suspend(const struct snapshot *snapshot, uint64_t *signature)
{
    uint64_t before = *signature;
    *signature = 0;
    for (size_t i = 0; i < snapshot->pool_count; i++) {
        const struct pool_route *route = snapshot->pools[i];
        if (hot_keys_are_copied(route->settings))
            *signature += XXH3_64bits(&route->id, sizeof route->id);
    }
    if (*signature != before)
        begin_write(EVERYTHING);
    return *signature != before;
}

void hot_versions_resume(void *unused)
{
    (void)unused;
    end_write(EVERYTHING);
}
