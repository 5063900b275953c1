#include "ring/twemproxy_hash.h"

#include "base/core.h"

#include <zlib.h>

/* The EVP calls allocate for each digest, and refuse MD5 in FIPS mode although it guards nothing here. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/md5.h>

/* Reads up to four bytes from `offset`, padding past the end with zeros. */
static uint32_t little_endian(struct span bytes, size_t offset, size_t width)
{
    uint32_t value = 0;
    for (size_t i = 0; i < width && offset + i < bytes.length; i++)
        value |= (uint32_t)(uint8_t)bytes.data[offset + i] << (8 * i);
    return value;
}

/* twemproxy reads bytes through plain char, whose sign depends on the machine that it was built for. */
static uint32_t widen(const struct ring_spec *spec, char character)
{
    uint32_t byte = (uint8_t)character;
    return byte >= 0x80 && !spec->unsigned_bytes ? byte | 0xFFFFFF00 : byte;
}

bool twemproxy_hash_widens_bytes(enum twemproxy_hash hash)
{
    return hash == TWEMPROXY_FNV1A_64 || hash == TWEMPROXY_FNV1_64 || hash == TWEMPROXY_FNV1A_32 ||
           hash == TWEMPROXY_FNV1_32 || hash == TWEMPROXY_ONE_AT_A_TIME || hash == TWEMPROXY_HSIEH;
}

static uint32_t fnv1a(const struct ring_spec *spec, struct span key, uint32_t state, uint32_t prime)
{
    for (size_t i = 0; i < key.length; i++)
        state = (state ^ widen(spec, key.data[i])) * prime;
    return state;
}

static uint32_t fnv1(const struct ring_spec *spec, struct span key, uint32_t state, uint32_t prime)
{
    for (size_t i = 0; i < key.length; i++)
        state = (state * prime) ^ widen(spec, key.data[i]);
    return state;
}

void twemproxy_md5(struct span bytes, uint32_t words[4])
{
    unsigned char digest[MD5_DIGEST_LENGTH];
    MD5_CTX context;
    MD5_Init(&context);
    MD5_Update(&context, bytes.data, bytes.length);
    MD5_Final(digest, &context);
    for (size_t i = 0; i < 4; i++)
        words[i] = little_endian((struct span){(const char *)digest, sizeof digest}, 4 * i, 4);
}

/* CRC-16/XMODEM, but the state is never cut to 16 bits. */
static uint32_t crc16(struct span key)
{
    uint32_t state = 0;
    for (size_t i = 0; i < key.length; i++) {
        uint32_t index = ((state >> 8) ^ (uint8_t)key.data[i]) & 0xFF;
        index ^= index >> 4;
        state = (state << 8) ^ (((index << 12) ^ (index << 5) ^ index) & 0xFFFF);
    }
    return state;
}

static uint32_t one_at_a_time(const struct ring_spec *spec, struct span key)
{
    uint32_t state = 0;
    for (size_t i = 0; i < key.length; i++) {
        state = (state + widen(spec, key.data[i])) * 1025;
        state ^= state >> 6;
    }
    state *= 9;
    return (state ^ (state >> 11)) * 32769;
}

static uint32_t murmur(struct span key)
{
    const uint32_t multiplier = 0x5BD1E995;
    uint32_t state = (0xDEADBEEF * (uint32_t)key.length) ^ (uint32_t)key.length;
    size_t at = 0;
    for (; at + 4 <= key.length; at += 4) {
        uint32_t word = little_endian(key, at, 4) * multiplier;
        state = (state * multiplier) ^ ((word ^ (word >> 24)) * multiplier);
    }
    if (at < key.length)
        state = (state ^ little_endian(key, at, 4)) * multiplier;
    state = (state ^ (state >> 13)) * multiplier;
    return state ^ (state >> 15);
}

static uint32_t hsieh_stir(uint32_t state, unsigned left, uint32_t extra, unsigned right)
{
    state ^= (state << left) ^ extra;
    return state + (state >> right);
}

static uint32_t hsieh(const struct ring_spec *spec, struct span key)
{
    uint32_t state = 0;
    size_t at = 0;
    for (; at + 4 <= key.length; at += 4)
        state = hsieh_stir(state + little_endian(key, at, 2), 16, little_endian(key, at + 2, 2) << 11, 11);
    state += little_endian(key, at, 2);
    if (key.length - at == 3)
        state = hsieh_stir(state, 16, widen(spec, key.data[at + 2]) << 18, 11);
    else if (key.length - at == 2)
        state = hsieh_stir(state, 11, 0, 17);
    else if (key.length - at == 1)
        state = hsieh_stir(state, 10, 0, 1);
    return hsieh_stir(hsieh_stir(hsieh_stir(state, 3, 0, 5), 4, 0, 17), 25, 0, 6);
}

static uint32_t rotate(uint32_t value, unsigned left)
{
    return (value << left) | (value >> (32 - left));
}

/* lookup3's hashlittle. Its steps take the three words in rotation. */
static uint32_t jenkins(struct span key)
{
    static const uint8_t mixing[] = {4, 6, 8, 16, 19, 4};
    static const uint8_t finishing[] = {14, 11, 25, 16, 4, 14, 24};
    uint32_t start = 0xDEADBEEF + (uint32_t)key.length + 13;
    uint32_t words[3] = {start, start, start};
    for (size_t at = 0;; at += 12) {
        for (size_t i = 0; i < 3; i++)
            words[i] += little_endian(key, at + 4 * i, 4);
        if (key.length - at <= 12)
            break;
        for (size_t i = 0; i < COUNT_OF(mixing); i++) {
            uint32_t *previous = &words[(i + 2) % 3];
            words[i % 3] = (words[i % 3] - *previous) ^ rotate(*previous, mixing[i]);
            *previous += words[(i + 1) % 3];
        }
    }
    for (size_t i = 0; i < COUNT_OF(finishing); i++) {
        uint32_t previous = words[(i + 1) % 3];
        words[(i + 2) % 3] = (words[(i + 2) % 3] ^ previous) - rotate(previous, finishing[i]);
    }
    return words[2];
}

uint32_t twemproxy_hash(const struct ring_spec *spec, struct span key)
{
    if (key.length == 0)
        return 0;
    uint32_t words[4];
    switch (spec->hash) {
    case TWEMPROXY_FNV1A_64:
        return fnv1a(spec, key, 0x84222325, 0x1B3);
    case TWEMPROXY_FNV1_64:
        return fnv1(spec, key, 0x84222325, 0x1B3);
    case TWEMPROXY_FNV1A_32:
        return fnv1a(spec, key, 0x811C9DC5, 0x01000193);
    case TWEMPROXY_FNV1_32:
        return fnv1(spec, key, 0x811C9DC5, 0x01000193);
    case TWEMPROXY_MD5:
        twemproxy_md5(key, words);
        return words[0];
    case TWEMPROXY_CRC16:
        return crc16(key);
    case TWEMPROXY_CRC32:
        return (uint32_t)(crc32_z(0, (const Bytef *)key.data, key.length) >> 16) & 0x7FFF;
    case TWEMPROXY_CRC32A:
        return (uint32_t)crc32_z(0, (const Bytef *)key.data, key.length);
    case TWEMPROXY_ONE_AT_A_TIME:
        return one_at_a_time(spec, key);
    case TWEMPROXY_MURMUR:
        return murmur(key);
    case TWEMPROXY_HSIEH:
        return hsieh(spec, key);
    case TWEMPROXY_JENKINS:
        return jenkins(key);
    }
    abort_with(__FILE__, __LINE__, "a known hash");
}
