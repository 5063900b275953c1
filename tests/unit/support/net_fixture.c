#include "net_fixture.h"

#include "net/socket.h"

#include <ftw.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <signal.h>
#include <unistd.h>

static char scratch[] = "/tmp/ringway-unit-XXXXXX";

int scratch_enter(void **state)
{
    (void)state;
    return signal(SIGPIPE, SIG_IGN) != SIG_ERR && mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

int scratch_leave(void **state)
{
    (void)state;
    return chdir("/") || nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

void write_identity(const char *path, const char *names, long seconds_left)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_NAME *subject = X509_get_subject_name(certificate);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, names);
    X509_NAME_add_entry_by_txt(subject, "O", MBSTRING_ASC, (const unsigned char *)path, -1, -1, 0);
    X509_set_version(certificate, X509_VERSION_3);
    X509_set_issuer_name(certificate, subject);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), seconds_left);
    X509_set_pubkey(certificate, key);
    X509_add_ext(certificate, extension, -1);
    assert_true(X509_sign(certificate, key, EVP_sha256()));

    FILE *file = fopen(path, "w");
    assert_true(PEM_write_X509(file, certificate));
    assert_true(PEM_write_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL));
    assert_int_equal(fclose(file), 0);
    X509_EXTENSION_free(extension);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

struct address parsed_address(const char *written)
{
    struct address address;
    assert_null(address_parse(written, &address));
    return address;
}

struct listener *listen_on_free_port(const char *host)
{
    struct endpoint endpoint = {0};
    struct address address = {.port = 1};
    memcpy(address.host, host, strlen(host));
    assert_true(endpoint_from_literal(&endpoint, &address));
    /* The port is at the same place in both families. */
    memset((char *)&endpoint.socket_address + offsetof(struct sockaddr_in, sin_port), 0, sizeof(in_port_t));

    int placeholder = socket_open(&endpoint);
    socket_set_option(placeholder, SOL_SOCKET, SO_REUSEADDR, 1);
    struct listener *listener = NULL;
    if (bind(placeholder, (struct sockaddr *)&endpoint.socket_address, endpoint.length) == 0) {
        struct text error = {0};
        address = socket_local_address(placeholder);
        listener = listener_open(&address, &error);
        assert_string_equal(text_string(&error), "");
    }
    close(placeholder);
    return listener;
}

int connect_to(const struct address *address)
{
    struct endpoint endpoint = {0};
    assert_true(endpoint_from_literal(&endpoint, address));
    int fd = socket(endpoint.socket_address.ss_family, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&endpoint.socket_address, endpoint.length) == 0)
        return fd;
    close(fd);
    return -1;
}
