#include "resp/info.h"

static struct span take_line(struct span *rest)
{
    struct span line = span_take_field(rest, '\n');
    return span_take_field(&line, '\r');
}

struct span info_field(struct span text, const char *name)
{
    while (text.length) {
        struct span line = take_line(&text);
        if (span_equals(span_take_field(&line, ':'), span_of(name)))
            return line;
    }
    return SPAN("");
}

/* From a list such as "keys=1,expires=0,avg_ttl=0". */
static int64_t listed_number(struct span list, struct span name)
{
    int64_t number = 0;
    while (list.length) {
        struct span item = span_take_field(&list, ',');
        if (span_equals(span_take_field(&item, '='), name) && span_to_integer(item, &number))
            break;
    }
    return number;
}

bool info_next_database(struct span *rest, struct info_database *database)
{
    while (rest->length) {
        struct span line = take_line(rest);
        struct span name = span_take_field(&line, ':');
        if (span_starts_with(name, SPAN("db")) && span_to_integer(span_after(name, 2), &database->number)) {
            database->keys = listed_number(line, SPAN("keys"));
            database->expires = listed_number(line, SPAN("expires"));
            database->average_ttl = listed_number(line, SPAN("avg_ttl"));
            return true;
        }
    }
    return false;
}
