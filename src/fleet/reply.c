#include "fleet/reply.h"

#include "base/core.h"
#include "resp/info.h"

struct span reply_text(const redisReply *reply)
{
    return reply && reply->str ? (struct span){reply->str, reply->len} : SPAN("");
}

bool reply_is_error(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_ERROR;
}

bool reply_is_error_code(const redisReply *reply, const char *code)
{
    return reply_is_error(reply) &&
           span_equals((struct span){reply->str, strcspn(reply->str, " ")}, span_of(code));
}

size_t reply_count(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_ARRAY ? reply->elements : 0;
}

const redisReply *reply_element(const redisReply *reply, size_t index)
{
    return index < reply_count(reply) ? reply->element[index] : NULL;
}

const redisReply *reply_field(const redisReply *reply, const char *name)
{
    for (size_t i = 0; i + 1 < reply_count(reply); i += 2)
        if (span_equals(reply_text(reply->element[i]), span_of(name)))
            return reply->element[i + 1];
    return NULL;
}

struct span reply_info_field(const redisReply *reply, const char *name)
{
    return info_field(reply_text(reply), name);
}

bool reply_says_not_ready(const redisReply *reply)
{
    static const char *const codes[] = {"LOADING", "BUSY", "MASTERDOWN", "NOAUTH", "DENIED"};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (reply_is_error_code(reply, codes[i]))
            return true;
    return false;
}
