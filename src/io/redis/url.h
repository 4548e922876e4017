/* Parsing Redis URLs. Error messages never quote a part of the URL that may be a secret. */
#ifndef SEN_IO_REDIS_URL_H
#define SEN_IO_REDIS_URL_H

#include <sentinel/base.h>

#include <openssl/ssl.h>

#define SEN_REDIS_MAX_SEEDS 16
#define SEN_REDIS_ENDPOINT_SIZE 264 /* of "host:port" */

/* One server and its credentials. A copy of the struct borrows `tls` from the original. */
struct sen_redis_address {
    char host[256];
    char port[6];
    char socket_path[108]; /* if not empty, replaces `host` and `port` */
    char user[256];
    char password[4096]; /* cloud providers' tokens are long */
    char db[10];         /* empty for database 0 */
    char tls_name[256];  /* the name that the certificate must have; empty for `host` */
    SSL_CTX *tls;        /* NULL without TLS */
    char label[320];     /* the URL without credentials or options, for messages */
};

/* The servers of a URL: one server, Redis Sentinels and their primary, or a Redis Cluster. */
struct sen_redis_topology {
    enum sen_redis_topology_kind { SEN_REDIS_SINGLE, SEN_REDIS_SENTINEL, SEN_REDIS_CLUSTER } kind;
    struct sen_redis_address server;   /* the first host, with the credentials of every server */
    struct sen_redis_address sentinel; /* the Sentinels' credentials; borrows `server.tls` */
    char primary_name[256];
    char seeds[SEN_REDIS_MAX_SEEDS][SEN_REDIS_ENDPOINT_SIZE]; /* the hosts in the URL */
    size_t seed_count;
};

/*
 * Accepts the +sentinel and +cluster schemes only if `allows_discovery` is set. Clear `topology`
 * afterwards, even on failure.
 */
int sen_redis_parse_url(struct sen_redis_topology *topology, const char *url, bool allows_discovery,
                        sen_error_t *error);

/* Frees the TLS context and wipes the passwords. */
void sen_redis_topology_clear(struct sen_redis_topology *topology);

/* Applies `endpoint`, "host:port" or ":port" as in a redirect. Returns false if it is malformed. */
bool sen_redis_address_set_endpoint(struct sen_redis_address *address, const char *endpoint);

#endif
