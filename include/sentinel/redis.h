/*
 * A rule source and a token backend for Redis or Valkey. Link with sentinel-redis. A server is
 * specified by a URL:
 *
 *   redis://[[user]:password@]host[:port][/db]
 *   rediss://...[?cacert=FILE][&cert=FILE&key=FILE][&sni=NAME]     with TLS
 *   unix://[[user]:password@]/path[?db=N]
 */
#ifndef SENTINEL_REDIS_H
#define SENTINEL_REDIS_H

#include <sentinel/cluster.h>
#include <sentinel/source.h>

SEN_BEGIN_DECLS

typedef struct sen_redis_source_config {
    const char *url;
    /* The key that contains the rule document. Default: "sentinel:<app>:rules". For a source with
     * one kind, such as flow, the default is "sentinel:<app>:flow-rules". */
    const char *key;
    /* The channel to subscribe to. Each message makes the source read `key` again. If the message
     * is itself a rule document, its rules are active until `key` changes. Default: `key`, followed
     * by "@N" in a database N other than 0. */
    const char *channel;
    sen_format_t format; /* Default: JSON */
    uint32_t timeout_ms; /* the maximum time without data while a reply is pending. Default 3000 */
    uint64_t reserved[8];
} sen_redis_source_config_t;

/*
 * Loads rules from a key now, after each message on the channel, and after each reconnection. A key
 * that does not exist yet has no rules. `options` may be NULL.
 *
 * Ownership: the engine owns the result, until sen_source_remove or sen_engine_free.
 * Failure:   returns NULL if `config` is invalid, and in the cases listed for sen_source_add.
 */
SEN_API sen_source_t *sen_rules_watch_redis(sen_engine_t *engine,
                                            const sen_redis_source_config_t *config,
                                            const sen_source_options_t *options,
                                            sen_error_t *error);

typedef struct sen_redis_options {
    /* The prefix of every key, at most 100 bytes and without braces. Default "sentinel:". */
    const char *prefix;
    uint32_t timeout_ms; /* the maximum time that a call waits for Redis. Default 20 */
    /* The maximum number of values and origins whose state this process caches. Default 100,000. */
    uint32_t max_counters;
    bool no_thread; /* do the I/O in sen_engine_poll, not on a thread */
    /* By default, a `no_sleep` call is blocked with a retry time of 1 ms if the process has no
     * prefetched permits. With `credit`, such calls pass if the process has no recent reply about
     * their counter and the limit is at least 100. Up to 1% of the limit can pass in this way, so
     * the limit may be exceeded. */
    bool credit;
    /* The number of members that the fallback assumes until Redis has reported the actual number.
     * Default 10. */
    uint32_t assumed_members;
    uint64_t reserved[8];
} sen_redis_options_t;

/*
 * Attach the Redis backend. The counters of clusterMode rules are then shared with every process
 * that has the same `app`. In addition to the URLs above, these are accepted, and use TLS if the
 * scheme starts with rediss+:
 *
 *   redis+sentinel://[[user]:password@]host[:port],.../NAME[/db][?sentinel_password=...]
 *   redis+cluster://[[user]:password@]host[:port],...
 *
 * Each function waits up to one second for the server, and so does sen_engine_after_fork. It is not
 * a failure if the server is down: the rules use their fallbacks until it is up.
 *
 * Failure:   `url` is malformed; the server rejects the login or the scripts, or its certificate is
 *            not trusted; or the engine already has a backend.
 */
SEN_API int sen_cluster_use_redis(sen_engine_t *engine, const char *url, sen_error_t *error);
SEN_API int sen_cluster_use_redis_with(sen_engine_t *engine, const char *url,
                                       const sen_redis_options_t *options, sen_error_t *error);

SEN_END_DECLS

#endif
