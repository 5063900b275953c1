/* Nodes keep these bytes, and proxies of different versions meet on these channels. To change them, add a
 * format and keep reading this one. */
#include "fleet/ring_record.h"
#include "fleet/presence.h"
#include "resp/value.h"

#include <setjmp.h>

#include <cmocka.h>

#define RING "{format: 1,\n ring: {algorithm: arcs, arcs: 65536, hash_tag: \"{}\"},\n nodes: [\n"
#define NODE_A "  {name: \"a\", address: \"127.0.0.1:7001\", weight: 1}"
#define NODE_B "  {name: \"node-2\", address: \"127.0.0.1:7002\", weight: 1}"

static const char *const stored[PART_COUNT] = {
    "ringway-ring 1 6641a400c99fd 1b 1a 4 1 178ddf45d3768371 82a4f1819598b8b8 260fe7a8770c572d",
    RING NODE_A "],\n routes: []}\n",
    RING NODE_A ",\n" NODE_B "],\n routes: []}\n",
    "a\n",
};

static redisReply *reply_of(const char *const *strings, size_t count)
{
    struct text frame = {0};
    resp_put_header(&frame, '*', (int64_t)count);
    for (size_t i = 0; i < count; i++)
        resp_put_bulk(&frame, span_of(strings[i]));
    redisReader *reader = redisReaderCreate();
    void *reply = NULL;
    redisReaderFeed(reader, frame.data, frame.length);
    redisReaderGetReply(reader, &reply);
    redisReaderFree(reader);
    text_free(&frame);
    return reply;
}

static bool reads(struct ring_record *record, const char *const *parts)
{
    struct text error = {0};
    redisReply *reply = reply_of(parts, PART_COUNT);
    bool valid = ring_record_read(record, reply, &error) && ring_record_complete(record, &error);
    freeReplyObject(reply);
    text_free(&error);
    return valid;
}

static void a_record_of_format_1_is_read_and_written_alike(void **state)
{
    (void)state;
    struct ring_record record;
    assert_true(reads(&record, stored));
    assert_int_equal(record.head.born, 0x6641a400c99fd);
    assert_int_equal(record.head.epoch, 27);
    assert_int_equal(record.head.since, 26);
    assert_int_equal(record.head.phase, RING_MOVING);
    assert_true(record.head.keeps_target);
    assert_int_equal(placement_node_count(record.from), 1);
    assert_int_equal(placement_node_count(record.to), 2);
    assert_true(ring_record_forgets(&record, "a") && !ring_record_forgets(&record, "node-2"));

    struct ring_record again;
    ring_record_compose(&again, &record.head, &record, record.to, true, SPAN("a\n"));
    for (size_t i = 0; i < PART_COUNT; i++)
        assert_string_equal(text_string(&again.parts[i]), stored[i]);
    ring_record_clear(&again);
    ring_record_clear(&record);
}

static void a_part_that_does_not_belong_is_noticed(void **state)
{
    (void)state;
    for (size_t i = 0; i < PART_COUNT; i++) {
        const char *parts[PART_COUNT];
        memcpy(parts, stored, sizeof parts);
        parts[i] = stored[(i + 1) % PART_COUNT];
        struct ring_record record;
        assert_false(reads(&record, parts));
        ring_record_clear(&record);
    }
}

static void phases_keep_their_numbers_and_a_later_format_is_told_from_damage(void **state)
{
    (void)state;
    static const char *const names[] = {"stable", "preparing", "holding", "turning", "moving"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(ring_phase_name((enum ring_phase)i), names[i]);
    struct ring_head head;
    assert_int_equal(ring_head_parse(SPAN("ringway-ring 2 anything"), &head), HEAD_OF_LATER_FORMAT);
    assert_int_equal(ring_head_parse(SPAN("ringway-ring 1 anything"), &head), HEAD_INVALID);
}

static void a_channel_of_format_1_is_read(void **state)
{
    (void)state;
    redisReply *reply = reply_of((const char *[]){"ringway:proxy:1:49de89cb7af55ee5:a:b:c:d:web/29:v:1"}, 1);
    struct peers peers = {0};
    peers_add(&peers, reply, 0);
    assert_int_equal(peers.count, 1);
    const struct peer *peer = peers.items;
    assert_true(peer->id == 10 && peer->file == 11 && peer->file_text == 12 && peer->acknowledged == 13);
    assert_string_equal(peer->process, "web/29");
    assert_string_equal(peer->version, "v:1");
    assert_int_equal(ring_text_id(SPAN("main")), 0x49de89cb7af55ee5);
    free(peers.items);
    freeReplyObject(reply);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_of_format_1_is_read_and_written_alike),
        cmocka_unit_test(a_part_that_does_not_belong_is_noticed),
        cmocka_unit_test(phases_keep_their_numbers_and_a_later_format_is_told_from_damage),
        cmocka_unit_test(a_channel_of_format_1_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
