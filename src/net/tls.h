/* Certificates and trust, loaded and ready. Immutable, so any thread may use one; references are counted. */
#pragma once

#include "base/text.h"

#include <stdint.h>

struct tls_context;

struct tls_files {
    const char *certificate; /* each may be NULL */
    const char *key;
    const char *ca; /* towards servers, NULL means the system's */
    bool verify_peer;
};

/* Return one reference, or NULL with the cause in `error`. */
struct tls_context *tls_context_for_listener(const struct tls_files *files, struct text *error);
struct tls_context *tls_context_for_dialer(const struct tls_files *files, struct text *error);

/* Differs when the certificates shown or trusted do. 0 for NULL. */
uint64_t tls_context_fingerprint(const struct tls_context *context);

/* Both accept NULL. */
struct tls_context *tls_context_retain(struct tls_context *context);
void tls_context_release(struct tls_context *context);
