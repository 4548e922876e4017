/* Reading and writing a socket, directly or through OpenSSL. */
#include "rls/grpc/transport.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int select_alpn_protocol(SSL *, const unsigned char **selected, unsigned char *selected_size,
                                const unsigned char *offered, unsigned size, void *)
{
    const int status = SSL_select_next_proto((unsigned char **)selected, selected_size,
                                             (const unsigned char *)"\2h2", 3, offered, size);
    return status == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* Returns the value of the setting that OpenSSL rejected, or NULL on success. */
static const char *configure_context(SSL_CTX *context, const struct rls_tls_settings *settings)
{
    static const unsigned char session_name[] = "sentinel-rls";
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_id_context(context, session_name, sizeof session_name - 1);
    SSL_CTX_set_alpn_select_cb(context, select_alpn_protocol, nullptr);
    /* An empty password makes an encrypted key fail, instead of prompting on the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");

    if (SSL_CTX_use_certificate_chain_file(context, settings->cert) != 1)
        return settings->cert;
    if (SSL_CTX_use_PrivateKey_file(context, settings->key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return settings->key;
    if (!settings->client_ca)
        return nullptr;
    if (SSL_CTX_load_verify_locations(context, settings->client_ca, nullptr) != 1)
        return settings->client_ca;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    X509_VERIFY_PARAM *parameters = SSL_CTX_get0_param(context);
    X509_VERIFY_PARAM_set_hostflags(parameters, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    if (settings->client_san &&
        X509_VERIFY_PARAM_set1_host(parameters, settings->client_san, 0) != 1)
        return settings->client_san;
    return nullptr;
}

SSL_CTX *sen_rls_create_tls_context(const struct rls_tls_settings *settings, sen_error_t *error)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    const char *failed_setting = context ? configure_context(context, settings) : "OpenSSL";
    if (!failed_setting)
        return context;
    unsigned long code = ERR_peek_error();
    const char *cause =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    sen_error_set(error, SEN_ERROR_INVALID, "%s: cannot be used for TLS: %s", failed_setting,
                  cause ? cause : "it is not valid");
    ERR_clear_error();
    SSL_CTX_free(context);
    return nullptr;
}

bool sen_rls_transport_open(struct rls_transport *transport, int fd, SSL_CTX *tls)
{
    *transport = (struct rls_transport){ .fd = fd, .tls = tls ? SSL_new(tls) : nullptr };
    if (!tls)
        return true;
    if (!transport->tls || SSL_set_fd(transport->tls, fd) != 1) {
        sen_rls_transport_close(transport);
        return false;
    }
    SSL_set_accept_state(transport->tls);
    return true;
}

static ssize_t convert_socket_result(ssize_t transferred)
{
    if (transferred > 0)
        return transferred;
    return transferred < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

static ssize_t convert_tls_result(const struct rls_transport *transport, int transferred)
{
    if (transferred > 0)
        return transferred;
    int cause = SSL_get_error(transport->tls, transferred);
    ERR_clear_error();
    return cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE ? 0 : -1;
}

ssize_t sen_rls_transport_read(struct rls_transport *transport, uint8_t *buffer, size_t size)
{
    if (!transport->tls)
        return convert_socket_result(recv(transport->fd, buffer, size, 0));
    /* `buffer` holds a whole record, so no data stays inside OpenSSL, undetected by poll. */
    ssize_t transferred =
        convert_tls_result(transport, SSL_read(transport->tls, buffer, (int)size));
    transport->needs_write = SSL_want_write(transport->tls);
    return transferred;
}

ssize_t sen_rls_transport_write(struct rls_transport *transport, const uint8_t *data, size_t size)
{
    if (!transport->tls)
        return convert_socket_result(send(transport->fd, data, size, MSG_NOSIGNAL));
    size_t total = 0;
    for (ssize_t transferred = 1; transferred > 0 && total < size; total += (size_t)transferred) {
        transferred = convert_tls_result(
            transport, SSL_write(transport->tls, data + total, (int)(size - total)));
        if (transferred < 0)
            return -1;
    }
    return (ssize_t)total;
}

bool sen_rls_transport_is_ready(const struct rls_transport *transport)
{
    return !transport->tls || SSL_is_init_finished(transport->tls);
}

void sen_rls_transport_shutdown(struct rls_transport *transport)
{
    if (transport->tls) {
        SSL_shutdown(transport->tls);
        ERR_clear_error();
        SSL_free(transport->tls);
    }
    *transport = (struct rls_transport){ .fd = transport->fd };
    shutdown(transport->fd, SHUT_WR);
}

void sen_rls_transport_close(struct rls_transport *transport)
{
    SSL_free(transport->tls);
    close(transport->fd);
}
