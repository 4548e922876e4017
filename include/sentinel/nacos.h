/* A rule source for the configuration service of Nacos. Link with sentinel-nacos. */
#ifndef SENTINEL_NACOS_H
#define SENTINEL_NACOS_H

#include <sentinel/source.h>

SEN_BEGIN_DECLS

#define SEN_NACOS_SERVER_MAX 16

typedef struct sen_nacos_config {
    /* The nodes of one cluster, separated by commas. Each is host[:port] or an http or https URL.
     * The default port is 8848, and the default path is /nacos. */
    const char *servers;
    const char *namespace_id; /* the id, not the display name. Default: the public namespace */
    const char *group;        /* Default: "SENTINEL_GROUP" */
    /* The id of one document that contains all rules of the source. Default: one document for each
     * kind, named "<app>-flow-rules", "<app>-degrade-rules" and so on. */
    const char *data_id;
    const char *username; /* Default: no login */
    const char *password;
    const char *ca_file;   /* PEM. Default: the system's certificate authorities */
    const char *cert_file; /* PEM, for a server that requires a client certificate */
    const char *key_file;
    uint32_t timeout_ms; /* for each request except the long poll. Default 3000 */
    /* The polling interval for servers that have only the v3 API, which has no long poll. Default
     * 2000. */
    uint32_t poll_ms;
    /* Allows edits on a server older than 2.3.2. Such a server has no compare-and-swap, so an edit
     * can overwrite a concurrent change. */
    bool unguarded_writes;
    uint64_t reserved[8];
} sen_nacos_config_t;

/*
 * Loads rules from Nacos now, and again whenever a configuration is published. A configuration that
 * does not exist yet has no rules. `options` may be NULL.
 *
 * Ownership: the engine owns the result, until sen_source_remove or sen_engine_free.
 * Failure:   returns NULL if `config` is invalid, and in the cases listed for sen_source_add.
 */
SEN_API sen_source_t *sen_rules_watch_nacos(sen_engine_t *engine, const sen_nacos_config_t *config,
                                            const sen_source_options_t *options,
                                            sen_error_t *error);

SEN_END_DECLS

#endif
