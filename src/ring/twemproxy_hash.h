/* twemproxy's twelve key hashes, quirks included. Pure. */
#pragma once

#include "base/span.h"
#include "ring/spec.h"

/* Uses the spec's `hash` and `unsigned_bytes`. */
uint32_t twemproxy_hash(const struct ring_spec *spec, struct span key);

/* True for the hashes that `unsigned_bytes` changes. */
bool twemproxy_hash_widens_bytes(enum twemproxy_hash hash);

/* An MD5 digest as four little-endian words. */
void twemproxy_md5(struct span bytes, uint32_t words[4]);
