#include "workload.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>

static uint64_t random_state = 1;
static uint64_t ids_filled;

void fail(const char *format, ...)
{
    struct text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "load: %s\n", text_string(&message));
    exit(1);
}

static void unpack(json_t *json, const char *format, ...)
{
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    int status = json_vunpack_ex(json, &error, 0, format, arguments);
    va_end(arguments);
    if (status != 0)
        fail("bad workload: %s", error.text);
}

/* A place for an id is written as '@' and the id's number, ID_SIZE bytes in all. */
static void read_pattern(json_t *json, struct pattern *pattern, size_t *id_count)
{
    struct span bytes;
    unpack(json, "s%", &bytes.data, &bytes.length);
    *pattern = (struct pattern){.bytes = bytes};
    pattern->stamps = allocate_zeroed(bytes.length / ID_SIZE, sizeof(struct stamp));
    for (const char *at = bytes.data; (at = strchr(at, '@')); at += ID_SIZE) {
        char number[ID_SIZE] = {0};
        REQUIRE(at + ID_SIZE <= bytes.data + bytes.length);
        memcpy(number, at + 1, ID_SIZE - 1);
        uint32_t id = strtoul(number, NULL, 10);
        pattern->stamps[pattern->stamp_count++] = (struct stamp){at - bytes.data, id};
        *id_count = GREATER(*id_count, id + 1);
    }
}

static void read_exchange(json_t *json, struct exchange *exchange, size_t *id_count)
{
    json_t *request, *replies;
    struct span *after = &exchange->after_cursor;
    unpack(json, "{s:o, s?s%, s:o}", "request", &request, "after_cursor", &after->data, &after->length,
           "replies", &replies);
    exchange->takes_cursor = after->data != NULL;
    read_pattern(request, &exchange->request, id_count);
    exchange->reply_count = json_array_size(replies);
    exchange->replies = allocate_zeroed(exchange->reply_count, sizeof(struct expectation));
    for (size_t i = 0; i < exchange->reply_count; i++) {
        json_t *bytes;
        int whole;
        unpack(json_array_get(replies, i), "[o, b]", &bytes, &whole);
        read_pattern(bytes, &exchange->replies[i].pattern, id_count);
        exchange->replies[i].whole = whole;
    }
}

/* Returns its weight. */
static double read_operation(json_t *json, struct operation *operation)
{
    json_t *own, *follower;
    double weight;
    unpack(json, "{s:o, s:o, s:F}", "own", &own, "follower", &follower, "weight", &weight);
    read_exchange(own, &operation->own, &operation->id_count);
    read_exchange(follower, &operation->follower, &operation->id_count);
    return weight;
}

static void distribution_add(struct distribution *distribution, double weight)
{
    size_t i = distribution->count++;
    distribution->running_totals[i] = weight + (i ? distribution->running_totals[i - 1] : 0);
}

const struct workload *workload_read(void)
{
    static struct workload workload;
    static json_t *json;
    json_error_t error;
    json = json_loadf(stdin, 0, &error);
    if (!json)
        fail("bad workload: %s", error.text);

    const char *address;
    double zipf;
    json_t *greeting, *operations;
    unpack(json, "{s:s, s?s, s:i}", "address", &address, "tls_ca", &workload.tls_ca, "watched_pid",
           &workload.watched_pid);
    unpack(json, "{s:i, s:i, s:i, s:b}", "clients", &workload.clients, "followers", &workload.followers,
           "pipeline", &workload.pipeline, "reconnect", &workload.reconnect);
    unpack(json, "{s:F, s:F, s:F}", "rate", &workload.rate, "warmup", &workload.warmup, "seconds",
           &workload.seconds);
    unpack(json, "{s:i, s:b, s:F, s:o, s:o}", "keys", &workload.keys, "fill", &workload.fill, "zipf", &zipf,
           "greeting", &greeting, "operations", &operations);
    const char *fault = address_parse(address, &workload.address);
    if (fault)
        fail("%s: %s", address, fault);

    read_operation(greeting, &workload.greeting);
    size_t count = json_array_size(operations);
    REQUIRE(count > 0);
    workload.operations = allocate_zeroed(count, sizeof(struct operation));
    workload.mix.running_totals = allocate_zeroed(count, sizeof(double));
    for (size_t i = 0; i < count; i++)
        distribution_add(&workload.mix,
                         read_operation(json_array_get(operations, i), &workload.operations[i]));

    if (zipf > 0) {
        workload.zipf.running_totals = allocate_zeroed(workload.keys, sizeof(double));
        for (int rank = 1; rank <= workload.keys; rank++)
            distribution_add(&workload.zipf, pow(rank, -zipf));
    }
    return &workload;
}

/* In [0, 1), and the same series in every run, so that every contender gets the same requests. */
static double draw_fraction(void)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (double)(random_state >> 11) * 0x1p-53;
}

static size_t distribution_draw(const struct distribution *distribution)
{
    size_t low = 0, high = distribution->count - 1;
    double target = draw_fraction() * distribution->running_totals[high];
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (distribution->running_totals[middle] > target)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const struct operation *workload_draw_operation(const struct workload *workload)
{
    return &workload->operations[distribution_draw(&workload->mix)];
}

static uint32_t draw_id(const struct workload *workload)
{
    if (workload->fill)
        return ids_filled++ % workload->keys;
    if (workload->zipf.count)
        return distribution_draw(&workload->zipf);
    return (uint32_t)(draw_fraction() * workload->keys);
}

void workload_draw_ids(const struct workload *workload, size_t count, char *ids)
{
    for (; count > 0; count--, ids += ID_SIZE) {
        uint32_t id = draw_id(workload);
        for (int digit = ID_SIZE - 1; digit >= 0; digit--, id /= 10)
            ids[digit] = (char)('0' + id % 10);
    }
}

bool workload_is_filled(const struct workload *workload)
{
    return ids_filled >= (uint64_t)workload->keys;
}

void pattern_append(const struct pattern *pattern, const char *ids, struct text *out)
{
    size_t start = out->length;
    text_append(out, pattern->bytes);
    for (size_t i = 0; i < pattern->stamp_count; i++)
        memcpy(out->data + start + pattern->stamps[i].offset, ids + pattern->stamps[i].id * ID_SIZE, ID_SIZE);
}

bool expectation_is_met(const struct expectation *expectation, const char *ids, struct span reply)
{
    const struct pattern *pattern = &expectation->pattern;
    struct span wanted = pattern->bytes;
    if (expectation->whole ? reply.length != wanted.length : reply.length < wanted.length)
        return false;
    size_t checked = 0;
    for (size_t i = 0; i < pattern->stamp_count; i++) {
        struct stamp stamp = pattern->stamps[i];
        if (memcmp(reply.data + checked, wanted.data + checked, stamp.offset - checked) != 0 ||
            memcmp(reply.data + stamp.offset, ids + stamp.id * ID_SIZE, ID_SIZE) != 0)
            return false;
        checked = stamp.offset + ID_SIZE;
    }
    return memcmp(reply.data + checked, wanted.data + checked, wanted.length - checked) == 0;
}
