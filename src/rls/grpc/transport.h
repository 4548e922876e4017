/* A non-blocking socket, with or without TLS. */
#ifndef SEN_RLS_GRPC_TRANSPORT_H
#define SEN_RLS_GRPC_TRANSPORT_H

#include "rls/config/settings.h"

#include <openssl/ssl.h>

struct rls_transport {
    int fd;
    SSL *tls;
    bool needs_write; /* a TLS read cannot continue until the socket is writable */
};

/* Loads the certificate files into a server context, which the caller owns. NULL on failure. */
SSL_CTX *sen_rls_create_tls_context(const struct rls_tls_settings *settings, sen_error_t *error);

/* Takes ownership of `fd`, even on failure. `tls` may be NULL. */
bool sen_rls_transport_open(struct rls_transport *transport, int fd, SSL_CTX *tls);

/* Both return the number of bytes transferred, 0 if they would block, or -1 on EOF or an error. */
ssize_t sen_rls_transport_read(struct rls_transport *transport, uint8_t *buffer, size_t size);
/* The next write must start with the bytes that this one did not accept. */
ssize_t sen_rls_transport_write(struct rls_transport *transport, const uint8_t *data, size_t size);

/* Returns false until the TLS handshake, if there is one, is complete. */
bool sen_rls_transport_is_ready(const struct rls_transport *transport);

/* Shuts down the write side. Later reads return undecrypted bytes. */
void sen_rls_transport_shutdown(struct rls_transport *transport);

void sen_rls_transport_close(struct rls_transport *transport);

#endif
