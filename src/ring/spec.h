/* The settings of a ring, as a plain value. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Weights are fixed-point, so that every machine places keys alike: this is a weight of 1. */
#define RING_WEIGHT_UNIT 1000

enum ring_algorithm {
    RING_ARCS,
    RING_VNODES,
    RING_NGINX,
    RING_TWEMPROXY,
    RING_RENDEZVOUS,
    RING_JUMP,
    RING_MODULO
};

enum twemproxy_distribution {
    TWEMPROXY_KETAMA,
    TWEMPROXY_MODULA
};

enum twemproxy_hash {
    TWEMPROXY_FNV1A_64,
    TWEMPROXY_FNV1_64,
    TWEMPROXY_FNV1A_32,
    TWEMPROXY_FNV1_32,
    TWEMPROXY_MD5,
    TWEMPROXY_CRC16,
    TWEMPROXY_CRC32,
    TWEMPROXY_CRC32A,
    TWEMPROXY_ONE_AT_A_TIME,
    TWEMPROXY_MURMUR,
    TWEMPROXY_HSIEH,
    TWEMPROXY_JENKINS,
};

struct ring_spec {
    enum ring_algorithm algorithm;
    uint32_t arcs;    /* arcs: a power of two */
    uint32_t points;  /* vnodes and nginx: points for each unit of weight */
    char hash_tag[3]; /* the opener and the closer, or empty for no tags */
    enum twemproxy_distribution distribution;
    enum twemproxy_hash hash;
    bool unsigned_bytes; /* twemproxy as built for ARM Linux */
};
