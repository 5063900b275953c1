#include "net/tls.h"

#include "net/tls_session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdatomic.h>

struct tls_context {
    atomic_uint references;
    SSL_CTX *ssl;
    bool accepts;
    uint64_t fingerprint;
};

static bool refuse_file(struct text *error, const char *role, const char *path)
{
    unsigned long code = ERR_peek_error();
    const char *reason = ERR_reason_error_string(code);
    text_printf(error, "cannot use %s as the TLS %s: ", path, role);
    if (ERR_SYSTEM_ERROR(code))
        text_printf(error, "%s", uv_strerror(-ERR_GET_REASON(code)));
    else if (ERR_GET_LIB(code) == ERR_LIB_SSL)
        text_printf(error, "%s", reason ? reason : "OpenSSL refuses it");
    else
        text_printf(error, "expected a %s in PEM form, with no passphrase", role);
    return false;
}

/* OpenSSL's own callback would wait for someone to type at the terminal. */
static int refuse_passphrase(char *buffer, int size, int writing, void *unused)
{
    (void)writing;
    (void)unused;
    memset(buffer, 0, (size_t)size);
    return -1;
}

static bool load_identity(SSL_CTX *ssl, const struct tls_files *files, struct text *error)
{
    if (!files->certificate) {
        text_printf(error, "TLS needs a certificate here");
        return false;
    }
    /* The key goes first, so that a mismatch is told apart from an unreadable file. */
    const char *key = files->key ? files->key : files->certificate;
    if (!SSL_CTX_use_PrivateKey_file(ssl, key, SSL_FILETYPE_PEM))
        return refuse_file(error, "private key", key);
    if (!SSL_CTX_use_certificate_chain_file(ssl, files->certificate))
        return refuse_file(error, "certificate", files->certificate);
    if (SSL_CTX_check_private_key(ssl))
        return true;
    text_printf(error, "the TLS key %s does not belong to the certificate %s", key, files->certificate);
    return false;
}

static bool load_trust(SSL_CTX *ssl, const struct tls_files *files, bool accepts, struct text *error)
{
    if (files->ca && !SSL_CTX_load_verify_file(ssl, files->ca))
        return refuse_file(error, "CA certificate", files->ca);
    if (!files->verify_peer)
        return true;
    if (!files->ca && accepts) {
        text_printf(error, "verifying client certificates needs a CA certificate");
        return false;
    }
    if (!files->ca)
        SSL_CTX_set_default_verify_paths(ssl);
    /* Whatever the operator names is trusted, an intermediate CA too. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(ssl), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    return true;
}

static uint64_t digest_of(const X509 *certificate)
{
    uint64_t digest[EVP_MAX_MD_SIZE / sizeof(uint64_t)] = {0};
    if (certificate)
        X509_digest(certificate, EVP_sha256(), (unsigned char *)digest, NULL);
    return digest[0];
}

/* Only before the context is shared: handshakes may add to its store. */
static uint64_t fingerprint_of(SSL_CTX *ssl)
{
    uint64_t sum = 1 + digest_of(SSL_CTX_get0_certificate(ssl));
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(ssl, &chain);
    for (int i = 0; i < sk_X509_num(chain); i++)
        sum += digest_of(sk_X509_value(chain, i));
    const STACK_OF(X509_OBJECT) *trusted = X509_STORE_get0_objects(SSL_CTX_get_cert_store(ssl));
    for (int i = 0; i < sk_X509_OBJECT_num(trusted); i++)
        sum += digest_of(X509_OBJECT_get0_X509(sk_X509_OBJECT_value(trusted, i)));
    return sum;
}

static struct tls_context *context_new(const struct tls_files *files, bool accepts, struct text *error)
{
    ERR_clear_error();
    SSL_CTX *ssl = SSL_CTX_new(TLS_method());
    if (!ssl) {
        text_printf(error, "OpenSSL cannot start; check its configuration file");
        return NULL;
    }
    if (SSL_CTX_get_min_proto_version(ssl) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(ssl, TLS1_2_VERSION);
    /* RESP marks its own ends, so a stream cut short is noticed without TLS's closing alert. */
    SSL_CTX_set_options(ssl, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
                                 SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(ssl, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(ssl, 0);
    /* Otherwise each record takes two reads, its header and its body. */
    SSL_CTX_set_read_ahead(ssl, 1);
    SSL_CTX_set_default_passwd_cb(ssl, refuse_passphrase);

    bool has_identity = accepts || files->certificate || files->key;
    bool loaded =
        (!has_identity || load_identity(ssl, files, error)) && load_trust(ssl, files, accepts, error);
    ERR_clear_error();
    if (!loaded) {
        SSL_CTX_free(ssl);
        return NULL;
    }
    struct tls_context *context = allocate(sizeof(*context));
    *context = (struct tls_context){
        .references = 1, .ssl = ssl, .accepts = accepts, .fingerprint = fingerprint_of(ssl)};
    return context;
}

struct tls_context *tls_context_for_listener(const struct tls_files *files, struct text *error)
{
    return context_new(files, true, error);
}

struct tls_context *tls_context_for_dialer(const struct tls_files *files, struct text *error)
{
    return context_new(files, false, error);
}

uint64_t tls_context_fingerprint(const struct tls_context *context)
{
    return context ? context->fingerprint : 0;
}

struct tls_context *tls_context_retain(struct tls_context *context)
{
    if (context)
        atomic_fetch_add(&context->references, 1);
    return context;
}

void tls_context_release(struct tls_context *context)
{
    if (!context || atomic_fetch_sub(&context->references, 1) > 1)
        return;
    SSL_CTX_free(context->ssl);
    free(context);
}

struct ssl_st *tls_context_connection(struct tls_context *context)
{
    SSL *ssl = SSL_new(context->ssl);
    if (ssl && context->accepts)
        SSL_set_accept_state(ssl);
    else if (ssl)
        SSL_set_connect_state(ssl);
    return ssl;
}
