#include "resp/glob.h"

#include "base/core.h"

/* Signed, because Redis orders the bytes of a range so on x86. */
static int byte_at(struct span span, size_t index)
{
    int byte = (unsigned char)span.data[index];
    return byte < 128 ? byte : byte - 256;
}

/* `*at` is just after the '['. A class that never closes runs to the end of the pattern. */
static bool take_class(struct span pattern, size_t *at, int byte)
{
    size_t i = *at;
    bool negated = i < pattern.length && pattern.data[i] == '^';
    bool found = false;
    for (i += negated; i < pattern.length && pattern.data[i] != ']'; i++) {
        int first = byte_at(pattern, i);
        int last = first;
        if (first == '\\' && i + 1 < pattern.length) {
            first = last = byte_at(pattern, ++i);
        } else if (i + 2 < pattern.length && pattern.data[i + 1] == '-') {
            i += 2;
            last = byte_at(pattern, i);
        }
        found |= byte >= LESSER(first, last) && byte <= GREATER(first, last);
    }
    *at = LESSER(i + 1, pattern.length);
    return found != negated;
}

/* Takes the part of the pattern that stands for one byte, and says whether this byte fits it. */
static bool take_one(struct span pattern, size_t *at, int byte)
{
    int wanted = byte_at(pattern, (*at)++);
    if (wanted == '?')
        return true;
    if (wanted == '[')
        return take_class(pattern, at, byte);
    if (wanted == '\\' && *at < pattern.length)
        wanted = byte_at(pattern, (*at)++);
    return wanted == byte;
}

/* Only the latest star is ever retried: whatever an earlier one could swallow, this one can too. */
bool glob_matches(struct span pattern, struct span subject)
{
    if (subject.length == 0)
        return pattern.length == 0;

    size_t at = 0;
    size_t after_star = 0;
    size_t retry_from = 0;
    for (size_t next = 0; next < subject.length;) {
        if (at < pattern.length && pattern.data[at] == '*') {
            after_star = ++at;
            retry_from = next;
            if (at == pattern.length)
                return true;
        } else if (at < pattern.length && take_one(pattern, &at, byte_at(subject, next))) {
            next++;
        } else if (after_star) {
            at = after_star;
            next = ++retry_from;
        } else {
            return false;
        }
    }
    while (at < pattern.length && pattern.data[at] == '*')
        at++;
    return at == pattern.length;
}
