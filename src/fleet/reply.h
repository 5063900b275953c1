/* Reads hiredis replies without trusting their shape. Pure. Each function accepts a NULL reply, and spans
 * point into the reply. */
#pragma once

#include "base/span.h"

#include <hiredis/hiredis.h>

/* The content of a string, status or error; otherwise empty. */
struct span reply_text(const redisReply *reply);

bool reply_is_error(const redisReply *reply);

/* True for an error whose first word is `code`. */
bool reply_is_error_code(const redisReply *reply, const char *code);

/* 0 and NULL for what is not an array, or is too short. */
size_t reply_count(const redisReply *reply);
const redisReply *reply_element(const redisReply *reply, size_t index);

/* The value after `name` in an array of names and values, or NULL. */
const redisReply *reply_field(const redisReply *reply, const char *name);

/* The value on the line `name:value` of an INFO reply; otherwise empty. */
struct span reply_info_field(const redisReply *reply, const char *name);

/* Any other error, such as MISCONF or NOPERM, comes from a server that can still do useful work. */
bool reply_says_not_ready(const redisReply *reply);
