/* The Nacos source: it fetches each document, and then long-polls or polls for changes. */
#include <sentinel/nacos.h>

#include "base/error.h"
#include "datasource/nacos/operation.h"
#include "platform/clock.h"

#include <sentinel/engine.h>

#define MAX_DOCUMENTS (SEN_KIND_COUNT - 1)
#define MAX_DATA_ID_LENGTH 256

/* When escaped, this stays under libcurl's limit of 8 MB for one string. */
#define MAX_PUBLISH_SIZE 2500000

/* Servers respond from a cache, which may lag a write by this long. */
#define MAX_CACHE_LAG_MS 3000
#define REFETCH_DELAY_MS 50

/* Limits the request rate if a server completes every long poll at once. */
#define MIN_LISTEN_INTERVAL_MS 100

struct nacos_document {
    char data_id[MAX_DATA_ID_LENGTH + 2];
    sen_kind_t kind;
    char md5[33]; /* of the last delivery; "" if the document did not exist */
    bool is_yaml;
    bool needs_fetch;
    bool was_missing;   /* the previous response reported no document, and was ignored */
    char stale_md5[33]; /* a response with this digest is ignored until stale_until_ms */
    int64_t stale_until_ms;
};

struct nacos_store {
    struct sen_nacos_client client;
    struct nacos_document documents[MAX_DOCUMENTS];
    size_t document_count;

    /* The state of watch_documents. */
    struct sen_http_client http;
    struct sen_nacos_operation operation;
    bool has_operation;
    struct nacos_document *fetching; /* NULL while listening */
    bool is_superseded;              /* an edit has read the documents since the fetch started */
    int64_t next_operation_ms;
    char listen_entries[MAX_DOCUMENTS * 512];
};

/* Returns false if `result` may be stale, and must be fetched again. */
static bool deliver_document(struct nacos_document *document,
                             const struct sen_nacos_operation *result, sen_source_t *source)
{
    /* Nacos reports a document as missing if the read collides with a write. */
    if (!result->text && document->md5[0] && !document->was_missing) {
        document->was_missing = true;
        return false;
    }
    if (sen_task_now_ms() < document->stale_until_ms &&
        strcmp(result->md5, document->stale_md5) == 0)
        return false;

    document->was_missing = false;
    document->stale_until_ms = 0;
    memcpy(document->md5, result->md5, sizeof document->md5);
    document->is_yaml =
        result->is_yaml || (result->text && sen_format_of(document->data_id, result->text,
                                                          result->length) == SEN_YAML);
    sen_source_deliver(source, &(sen_document_t){ .text = result->text,
                                                  .length = result->length,
                                                  .format = document->is_yaml ? SEN_YAML : SEN_JSON,
                                                  .kind = document->kind,
                                                  .version = result->md5 });
    return true;
}

static void invalidate_documents(struct nacos_store *store)
{
    for (size_t i = 0; i < store->document_count; i++)
        store->documents[i].needs_fetch = true;
}

static int read_documents(void *state, sen_source_t *source, sen_error_t *error)
{
    struct nacos_store *store = state;
    struct sen_http_client http = { 0 };
    int status = 0;

    store->is_superseded = true;
    for (size_t i = 0; status == 0 && i < store->document_count;) {
        struct sen_nacos_operation fetch = { &store->client, &http, SEN_NACOS_GET,
                                             .data_id = store->documents[i].data_id };
        status = sen_nacos_run_operation(&fetch, error);
        if (status == 0 && deliver_document(&store->documents[i], &fetch, source))
            i++;
        else if (status == 0)
            sen_sleep_ns(REFETCH_DELAY_MS * SEN_NS_PER_MS);
        sen_nacos_clear_result(&fetch);
    }
    sen_http_client_close(&http);
    if (status != 0)
        invalidate_documents(store);
    return status;
}

/* Before 2.3.2, a server cannot compare base_md5. For such a server this fails, or clears it. */
static int check_cas_support(struct sen_nacos_operation *publish, sen_error_t *error)
{
    struct sen_nacos_client *client = publish->client;
    struct sen_nacos_operation version = { client, publish->http, .type = SEN_NACOS_VERSION };
    int status = client->is_v3 ? 0 : sen_nacos_run_operation(&version, error);

    if (status == 0 && version.text && strverscmp(version.text, "2.3.2") < 0) {
        publish->base_md5 = nullptr;
        if (!client->config.unguarded_writes)
            status = sen_error_set(error, SEN_ERROR_READ_ONLY,
                                   "%s: Nacos %.20s could let an edit overwrite another change; "
                                   "use 2.3.2 or later, or set unguarded_writes",
                                   version.server, version.text);
    }
    sen_nacos_clear_result(&version);
    return status;
}

static int write_document(void *state, const sen_change_t *change, sen_error_t *error)
{
    struct nacos_store *store = state;
    struct nacos_document *document =
        &store->documents[store->document_count > 1 ? change->kind - 1 : 0];
    struct sen_http_client http = { 0 };
    struct sen_nacos_operation publish = { .client = &store->client,
                                           .http = &http,
                                           .type = SEN_NACOS_PUBLISH,
                                           .data_id = document->data_id,
                                           .payload = change->text,
                                           .base_md5 = change->base_version,
                                           .is_yaml = document->is_yaml };

    if (change->length > MAX_PUBLISH_SIZE)
        return sen_error_set(error, SEN_ERROR_LIMIT,
                             "%s: too large to publish: %zu bytes, and the limit is %d",
                             document->data_id, change->length, MAX_PUBLISH_SIZE);
    int status = check_cas_support(&publish, error);
    if (status == 0)
        status = sen_nacos_run_operation(&publish, error);
    /* A lagging cache must not revert an acknowledged write. */
    if (status == 0 && (!change->base_text || strcmp(change->base_text, change->text) != 0)) {
        snprintf(document->stale_md5, sizeof document->stale_md5, "%s", change->base_version);
        document->stale_until_ms = sen_task_now_ms() + MAX_CACHE_LAG_MS;
    }
    sen_nacos_clear_result(&publish);
    sen_http_client_close(&http);
    return status;
}

/* Fetches the first document that needs it, or else listens for changes to all of them. */
static void start_operation(struct nacos_store *store)
{
    const sen_nacos_config_t *config = &store->client.config;
    size_t length = 0;

    store->has_operation = true;
    store->is_superseded = false;
    store->operation = (struct sen_nacos_operation){ &store->client, .http = &store->http };
    for (size_t i = 0; i < store->document_count; i++) {
        struct nacos_document *document = store->fetching = &store->documents[i];
        if (document->needs_fetch) {
            store->operation.type = SEN_NACOS_GET;
            store->operation.data_id = document->data_id;
            return;
        }
        length += (size_t)snprintf(store->listen_entries + length,
                                   sizeof store->listen_entries - length, "%s%%02%s%%02%s%s%s%%01",
                                   document->data_id, config->group, document->md5,
                                   config->namespace_id[0] ? "%02" : "", config->namespace_id);
    }
    store->fetching = nullptr;
    store->operation.type = SEN_NACOS_LISTEN;
    store->operation.payload = store->listen_entries;
    store->next_operation_ms = sen_task_now_ms() + MIN_LISTEN_INTERVAL_MS;
}

static void handle_listen_result(struct nacos_store *store)
{
    const char *changed = store->operation.text;
    bool needs_fetch = false;

    if (store->client.is_v3) {
        store->next_operation_ms = sen_task_now_ms() + store->client.config.poll_ms;
        invalidate_documents(store);
        return;
    }
    for (size_t i = 0; i < store->document_count; i++) {
        store->documents[i].needs_fetch |= strstr(changed, store->documents[i].data_id) != nullptr;
        needs_fetch |= store->documents[i].needs_fetch;
    }
    /* A data id with a colon is returned escaped, so an unmatched entry invalidates all. */
    if (!needs_fetch && changed[strspn(changed, " \r\n")])
        invalidate_documents(store);
}

static void disconnect_store(struct nacos_store *store)
{
    sen_nacos_clear_result(&store->operation);
    sen_http_client_close(&store->http);
    store->has_operation = false;
    store->next_operation_ms = 0;
    invalidate_documents(store);
}

static int watch_documents(void *state, sen_source_t *source, sen_wait_t *wait, sen_error_t *error)
{
    struct nacos_store *store = state;

    /* An edit's read has failed, and only a delivery clears that error: cancel the long poll. */
    if (store->has_operation && !store->fetching && store->documents[0].needs_fetch)
        disconnect_store(store);
    if (!store->has_operation && sen_task_now_ms() >= store->next_operation_ms)
        start_operation(store);
    if (store->has_operation) {
        const enum sen_nacos_progress progress =
            sen_nacos_poll_operation(&store->operation, wait, error);
        if (progress == SEN_NACOS_PENDING)
            return 0;
        if (progress == SEN_NACOS_FAILED && error->code != SEN_ERROR_CONFLICT) {
            disconnect_store(store);
            return -1;
        }
        if (progress == SEN_NACOS_DONE && !store->fetching)
            handle_listen_result(store);
        else if (progress == SEN_NACOS_DONE && !store->is_superseded &&
                 deliver_document(store->fetching, &store->operation, source))
            store->fetching->needs_fetch = false;
        else
            store->next_operation_ms = sen_task_now_ms() + REFETCH_DELAY_MS;
        sen_nacos_clear_result(&store->operation);
        store->has_operation = false;
    }
    sen_wait_at_most(wait, store->next_operation_ms - sen_task_now_ms());
    return 0;
}

static void reset_after_fork(void *state)
{
    struct nacos_store *store = state;
    sen_http_client_abandon(&store->http);
    disconnect_store(store);
}

static void free_store(void *state)
{
    struct nacos_store *store = state;

    disconnect_store(store);
    sen_nacos_client_destroy(&store->client);
    free(store);
    curl_global_cleanup();
}

#define NACOS_TYPE_FIELDS                                                                          \
    .name = "nacos", .read = read_documents, .watch = watch_documents, .write = write_document,    \
    .forked = reset_after_fork, .free = free_store

static const sen_source_type_t single_document_type = { NACOS_TYPE_FIELDS };
static const sen_source_type_t per_kind_type = { NACOS_TYPE_FIELDS, .per_kind = true };

static int init_documents(struct nacos_store *store, const char *data_id, const char *app,
                          sen_kind_t kind, sen_error_t *error)
{
    store->document_count = data_id || kind != SEN_KIND_ANY ? 1 : MAX_DOCUMENTS;
    for (size_t i = 0; i < store->document_count; i++) {
        struct nacos_document *document = &store->documents[i];
        document->kind = store->document_count > 1 ? (sen_kind_t)(i + 1) : kind;
        const char *kind_name = sen_kind_name(document->kind);
        if (data_id)
            snprintf(document->data_id, sizeof document->data_id, "%s", data_id);
        else
            snprintf(document->data_id, sizeof document->data_id, "%s-%s-rules", app,
                     kind_name ? kind_name : "");
        if (sen_nacos_check_name("data id", document->data_id, MAX_DATA_ID_LENGTH, error) != 0)
            return -1;
    }
    return 0;
}

sen_source_t *sen_rules_watch_nacos(sen_engine_t *engine, const sen_nacos_config_t *config,
                                    const sen_source_options_t *options, sen_error_t *error)
{
    sen_source_options_t effective = options ? *options : (sen_source_options_t){ 0 };
    const char *app = sen_engine_config(engine)->app;
    struct nacos_store *store = calloc(1, sizeof *store);
    char default_name[SEN_NAME_MAX + 1];

    if (!store || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        free(store);
        sen_set_out_of_memory(error);
        return nullptr;
    }
    if (sen_nacos_client_init(&store->client, config, error) != 0 ||
        init_documents(store, config->data_id, app, effective.kind, error) != 0) {
        free_store(store);
        return nullptr;
    }

    const char *namespace_id = store->client.config.namespace_id;
    const bool is_per_kind = store->document_count > 1;
    snprintf(default_name, sizeof default_name, "%s#%s%s%s/%s%s", store->client.servers[0],
             namespace_id, namespace_id[0] ? "/" : "", store->client.config.group,
             is_per_kind ? app : store->documents[0].data_id, is_per_kind ? "-*-rules" : "");
    effective.name = effective.name ? effective.name : default_name;
    return sen_source_add(engine, is_per_kind ? &per_kind_type : &single_document_type, store,
                          &effective, error);
}
