/* An application on hiredis, for the end-to-end tests. Its argument is the proxy's port on loopback. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <hiredis/hiredis.h>
#include <stdlib.h>

#define KEY_COUNT 1000

static int port;

static redisContext *connect_to_proxy(void)
{
    redisContext *context = redisConnect("127.0.0.1", port);
    assert_int_equal(context->err, 0);
    return context;
}

static redisReply *next_reply(redisContext *context, int type)
{
    void *reply = NULL;
    assert_int_equal(redisGetReply(context, &reply), REDIS_OK);
    assert_int_equal(((redisReply *)reply)->type, type);
    return reply;
}

static void a_pipeline_of_binary_values_and_a_transaction(void **state)
{
    (void)state;
    redisContext *context = connect_to_proxy();
    for (int i = 0; i < KEY_COUNT; i++) {
        redisAppendCommand(context, "SET key:%d %b", i, &i, sizeof i);
        redisAppendCommand(context, "MGET absent key:%d", i);
    }
    for (int i = 0; i < KEY_COUNT; i++) {
        freeReplyObject(next_reply(context, REDIS_REPLY_STATUS));
        redisReply *values = next_reply(context, REDIS_REPLY_ARRAY);
        assert_int_equal(values->element[0]->type, REDIS_REPLY_NIL);
        assert_memory_equal(values->element[1]->str, &i, sizeof i);
        freeReplyObject(values);
    }
    freeReplyObject(redisCommand(context, "MULTI"));
    freeReplyObject(redisCommand(context, "INCRBY {t}a 5"));
    freeReplyObject(redisCommand(context, "DECR {t}b"));
    redisAppendCommand(context, "EXEC");
    redisReply *results = next_reply(context, REDIS_REPLY_ARRAY);
    assert_int_equal(results->element[0]->integer, 5);
    assert_int_equal(results->element[1]->integer, -1);
    freeReplyObject(results);
    redisFree(context);
}

static void a_message_reaches_a_subscriber(void **state)
{
    (void)state;
    redisContext *subscriber = connect_to_proxy();
    redisContext *publisher = connect_to_proxy();
    freeReplyObject(redisCommand(subscriber, "SUBSCRIBE news"));
    freeReplyObject(redisCommand(publisher, "PUBLISH news hello"));
    redisReply *message = next_reply(subscriber, REDIS_REPLY_ARRAY);
    assert_string_equal(message->element[2]->str, "hello");
    freeReplyObject(message);
    redisFree(subscriber);
    redisFree(publisher);
}

int main(int argc, char **argv)
{
    port = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pipeline_of_binary_values_and_a_transaction),
        cmocka_unit_test(a_message_reaches_a_subscriber),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
