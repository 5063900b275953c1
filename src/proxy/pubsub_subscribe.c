/* SUBSCRIBE and its kin, and what a subscribed client may do. Each runs alone and is answered only after the
 * nodes have answered, so that it takes effect at the same place among the messages as it would in Redis. */
#include "proxy/feature.h"
#include "proxy/hold.h"
#include "proxy/pubsub_hub.h"

/* One such command, waiting for the nodes. */
struct change {
    struct request *request;
    struct hub *hub;
    struct subscriber *subscriber;
    enum topic_kind kind;
    void (*finish)(struct change *change);
    size_t waiting;
    struct text refusal; /* a node's first error */
};

size_t pubsub_subscription_count(const struct client *client, enum topic_kind kind)
{
    return client->subscriber ? client->subscriber->counts[kind] : 0;
}

static struct subscriber *subscriber_of(struct client *client)
{
    if (!client->subscriber) {
        client->subscriber = allocate_zeroed(1, sizeof *client->subscriber);
        client->subscriber->client = client;
        for (enum topic_kind kind = 0; kind < TOPIC_KIND_COUNT; kind++)
            list_init(&client->subscriber->subscriptions[kind]);
        client->gates |= GATE_SUBSCRIBED;
    }
    return client->subscriber;
}

static void forget_subscriber(struct client *client)
{
    struct subscriber *subscriber = client->subscriber;
    if (!subscriber)
        return;
    for (enum topic_kind kind = 0; kind < TOPIC_KIND_COUNT; kind++) {
        LIST_EACH (item, &subscriber->subscriptions[kind])
            subscription_free(client->pool->hub, CONTAINER_OF(item, struct subscription, in_subscriber));
    }
    text_free(&subscriber->early);
    free(subscriber);
    client->subscriber = NULL;
    client->gates &= ~(unsigned)GATE_SUBSCRIBED;
}

static void count_answer(struct change *change)
{
    if (--change->waiting == 0)
        change->finish(change);
}

static void on_answer(struct call *call, const struct reply *reply)
{
    struct question *question = CONTAINER_OF(call, struct question, call);
    struct change *change = question->change;
    if (question->feed && reply->failure != CAUSE_NONE)
        client_close(change->request->client, CLOSE_MISSED_MESSAGES);
    else if (question->feed && value_is_error(reply->bytes.span) && !change->refusal.length)
        text_append(&change->refusal, reply->bytes.span);
    list_remove(&question->in_subscription);
    free(question);
    count_answer(change);
}

static struct question *question_new(struct change *change, const struct feed *joining)
{
    struct question *question = allocate(sizeof *question);
    *question = (struct question){.call.on_reply = on_answer, .change = change, .feed = joining};
    list_init(&question->in_subscription);
    change->waiting++;
    return question;
}

static struct call *new_parting_question(void *change)
{
    return &question_new(change, NULL)->call;
}

/* It starts out waiting for one answer, which the caller counts when it has asked everything. */
static struct change *change_new(struct request *request, enum topic_kind kind,
                                 void (*finish)(struct change *change))
{
    struct change *change = allocate(sizeof *change);
    *change = (struct change){.request = request,
                              .hub = request->client->pool->hub,
                              .subscriber = subscriber_of(request->client),
                              .kind = kind,
                              .finish = finish,
                              .waiting = 1};
    return change;
}

/* Takes over the reply. */
static void conclude(struct change *change, struct text *reply)
{
    struct subscriber *subscriber = change->subscriber;
    struct request *request = change->request;
    text_append(reply, text_span(&subscriber->early));
    text_free(&subscriber->early);
    size_t total = 0;
    for (enum topic_kind kind = 0; kind < TOPIC_KIND_COUNT; kind++)
        total += subscriber->counts[kind];
    if (total == 0)
        forget_subscriber(request->client);

    /* CLIENT REPLY does not silence pushes. */
    request->muted &= value_is_error(text_span(reply));
    request_reply(request, text_span(reply));
    text_free(reply);
    free(change);
}

/* `name` is NULL for an unsubscribe with nothing to leave. */
static void put_confirmation(struct text *out, const struct change *change, const char *word,
                             const struct span *name)
{
    const size_t *counts = change->subscriber->counts;
    enum protocol protocol = change->request->kind.protocol;
    resp_put_push_header(out, protocol, 3);
    resp_put_bulk(out, span_of(word));
    if (name)
        resp_put_bulk(out, *name);
    else
        resp_put_null(out, protocol);
    resp_put_header(out, ':',
                    (int64_t)(change->kind == TOPIC_SHARD_CHANNEL
                                  ? counts[TOPIC_SHARD_CHANNEL]
                                  : counts[TOPIC_CHANNEL] + counts[TOPIC_PATTERN]));
}

/* The command's names, for value_next. */
static struct span names_in(const struct request *request)
{
    struct span rest = request->bytes.span;
    value_next(&rest);
    value_next(&rest);
    return rest;
}

static void finish_subscribing(struct change *change)
{
    struct text reply = change->refusal;
    bool refused = reply.length > 0;
    for (struct span rest = names_in(change->request); rest.length;) {
        struct span name = value_next(&rest).string;
        struct subscription *subscription =
            subscription_find(change->hub, change->subscriber, change->kind, name);
        if (subscription && subscription->state != SUBSCRIPTION_ACTIVE) {
            if (refused) {
                subscription_free(change->hub, subscription);
            } else {
                subscription_activate(change->hub, subscription);
                change->subscriber->counts[change->kind]++;
            }
        }
        if (!refused)
            put_confirmation(&reply, change, topic_words[change->kind].subscribe, &name);
    }
    conclude(change, &reply);
}

static void join(struct change *change, struct span name)
{
    struct hub *hub = change->hub;
    struct subscription *subscription = subscription_new(hub, change->subscriber, change->kind, name);
    size_t count = hub_choose_nodes(hub, change->kind, name);
    for (size_t i = 0; i < count; i++) {
        struct feed *feed = feed_for(hub, hub->chosen[i]);
        struct question *question = question_new(change, feed);
        list_append(&subscription->questions, &question->in_subscription);
        topic_tap(subscription->of.topic, feed, &question->call);
    }
    /* Client libraries subscribe again after a lost connection, but not after an error. */
    if (count == 0) {
        log_warning("subscribe_failed", "pool %s: the node to listen on is down",
                    hub->pool->view->settings->name);
        client_close(change->request->client, CLOSE_MISSED_MESSAGES);
    }
}

static void subscribe(struct request *request, const struct invocation *invocation, enum topic_kind kind)
{
    for (size_t i = 1; i < invocation->argc; i++) {
        if (!pubsub_admit(request, kind, invocation->argv[i]))
            return;
    }
    if (!request_run_alone(request) || !hub_await_workers(request->client->pool->hub, request))
        return;
    struct change *change = change_new(request, kind, finish_subscribing);
    for (size_t i = 1; i < invocation->argc; i++) {
        if (!subscription_find(change->hub, change->subscriber, kind, invocation->argv[i]))
            join(change, invocation->argv[i]);
    }
    count_answer(change);
}

/* `subscription` is NULL for a name that the client was not subscribed to. */
static void part(struct change *change, struct subscription *subscription, struct span name,
                 struct text *reply)
{
    change->subscriber->counts[change->kind] -= subscription != NULL;
    put_confirmation(reply, change, topic_words[change->kind].unsubscribe, &name);
    if (subscription)
        subscription_free(change->hub, subscription);
}

static void finish_unsubscribing(struct change *change)
{
    struct text reply = {0};
    struct span rest = names_in(change->request);
    if (rest.length == 0) {
        LIST_EACH (item, &change->subscriber->subscriptions[change->kind]) {
            struct subscription *subscription = CONTAINER_OF(item, struct subscription, in_subscriber);
            part(change, subscription, subscription->of.topic->entry.key, &reply);
        }
    }
    while (rest.length) {
        struct span name = value_next(&rest).string;
        part(change, subscription_find(change->hub, change->subscriber, change->kind, name), name, &reply);
    }
    if (reply.length == 0)
        put_confirmation(&reply, change, topic_words[change->kind].unsubscribe, NULL);
    conclude(change, &reply);
}

static void unsubscribe(struct request *request, const struct invocation *invocation, enum topic_kind kind)
{
    if (!request_run_alone(request))
        return;
    struct change *change = change_new(request, kind, finish_unsubscribing);
    if (invocation->argc == 1) {
        LIST_EACH (item, &change->subscriber->subscriptions[kind])
            subscription_leave(change->hub, CONTAINER_OF(item, struct subscription, in_subscriber),
                               new_parting_question, change);
    }
    for (size_t i = 1; i < invocation->argc; i++) {
        struct subscription *subscription =
            subscription_find(change->hub, change->subscriber, kind, invocation->argv[i]);
        if (subscription)
            subscription_leave(change->hub, subscription, new_parting_question, change);
    }
    count_answer(change);
}

static void handle_change(struct request *request, const struct invocation *invocation)
{
    for (enum topic_kind kind = 0; kind < TOPIC_KIND_COUNT; kind++) {
        if (span_is_word(invocation->argv[0], topic_words[kind].subscribe)) {
            subscribe(request, invocation, kind);
            return;
        }
        if (span_is_word(invocation->argv[0], topic_words[kind].unsubscribe)) {
            unsubscribe(request, invocation, kind);
            return;
        }
    }
}

static const struct binding bindings[] = {
    {"subscribe", handle_change},
    {"psubscribe", handle_change},
    {"ssubscribe", handle_change},
    {"unsubscribe", handle_change},
    {"punsubscribe", handle_change},
    {"sunsubscribe", handle_change},
    {0},
};

static bool suits_a_subscriber(const char *name)
{
    for (const struct binding *binding = bindings; binding->command; binding++) {
        if (strcmp(name, binding->command) == 0)
            return true;
    }
    return strcmp(name, "ping") == 0 || strcmp(name, "quit") == 0 || strcmp(name, "reset") == 0;
}

/* A RESP2 client could not tell an ordinary reply from a message. */
static bool keep_subscribed_context(struct request *request, const struct invocation *invocation)
{
    const char *name = request->command->name;
    if (request->kind.protocol == RESP3)
        return true;
    if (!suits_a_subscriber(name)) {
        struct text *error = worker_text(request->client->worker);
        resp_put_error(error,
                       "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET "
                       "are allowed in this context",
                       name);
        hold_refuse(request, CAUSE_BAD_COMMAND, text_span(error));
        return false;
    }
    if (strcmp(name, "ping") != 0 || invocation->argc > 2)
        return true;
    struct text *pong = worker_text(request->client->worker);
    resp_put_command(pong, 2,
                     (struct span[]){SPAN("pong"), invocation->argc == 2 ? invocation->argv[1] : SPAN("")});
    request_reply(request, text_span(pong));
    return false;
}

const struct feature subscribe_feature = {
    .bindings = bindings,
    .gate = GATE_SUBSCRIBED,
    .keeper = keep_subscribed_context,
    .view_changed = hub_follow_view,
    .pool_closing = hub_close,
    .client_reset = forget_subscriber,
};
