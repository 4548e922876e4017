/* Replacing the rules while calls continue, and the server-wide metrics. */
#include "rls/service/service.h"

#include "document/json_arena.h"
#include "rls/config/rule_parser.h"

enum { MAX_BUFFERED_BYTES = 64 << 20 };

struct rls_rule_tree *sen_rls_acquire_rules(struct rls_service *service)
{
    pthread_mutex_lock(&service->lock);
    struct rls_rule_tree *rules = service->rules;
    rules->reference_count++;
    pthread_mutex_unlock(&service->lock);
    return rules;
}

void sen_rls_release_rules(struct rls_rule_tree *rules)
{
    if (rules)
        rules->reference_count--;
}

static void retire_rules(struct rls_service *service, struct rls_rule_tree *rules)
{
    if (!rules)
        return;
    rules->next_retired = service->retired_rules;
    service->retired_rules = rules;
}

static void free_retired_rules(struct rls_service *service)
{
    for (struct rls_rule_tree **link = &service->retired_rules, *rules; (rules = *link);) {
        if (rules->reference_count > 0) {
            link = &rules->next_retired;
            continue;
        }
        *link = rules->next_retired;
        sen_rls_detach_metrics(&service->metrics, rules);
        sen_rls_rule_tree_free(rules);
    }
}

struct rls_rule_tree *sen_rls_acquire_cached_rules(struct rls_service *service,
                                                   struct rls_rule_tree **cache)
{
    if (!*cache || *cache != service->rules) {
        sen_rls_release_rules(*cache);
        *cache = sen_rls_acquire_rules(service);
    }
    (*cache)->reference_count++;
    return *cache;
}

static int load_rules(void *user, const sen_file_t *files, size_t count, sen_error_t *error)
{
    struct rls_service *service = user;
    const struct rls_settings *settings = service->settings;
    if (count == 0 && (service->rules || settings->action == RLS_CHECK))
        return sen_error_set(error, SEN_ERROR_NOT_FOUND, "%s: holds no rule file",
                             settings->rules_path);
    struct rls_parser parser = { .engine = service->engine,
                                 .active_rules = service->rules,
                                 .merge_domains = settings->merge_domains };
    struct rls_rule_tree *rules = sen_rls_parse_rule_files(&parser, files, count);
    if (!rules && !parser.out_of_memory)
        return sen_error_set(error, SEN_ERROR_INVALID, "%s: the rules are invalid",
                             settings->rules_path);
    if (!rules || !sen_rls_attach_metrics(&service->metrics, rules)) {
        retire_rules(service, rules);
        return sen_error_set(error, SEN_ERROR_MEMORY, "%s: out of memory", settings->rules_path);
    }

    pthread_mutex_lock(&service->lock);
    struct rls_rule_tree *previous = atomic_exchange(&service->rules, rules);
    pthread_mutex_unlock(&service->lock);
    retire_rules(service, previous);
    rls_count_event(service, RLS_LOAD_SUCCEEDED);
    const size_t domain_count = rules->root.children.count;
    sen_log(service->engine, rules->rule_count ? SEN_LOG_INFO : SEN_LOG_WARNING,
            "%s: loaded %zu rule%s in %zu domain%s", settings->rules_path, rules->rule_count,
            rules->rule_count == 1 ? "" : "s", domain_count, domain_count == 1 ? "" : "s");
    return 0;
}

void sen_rls_reload_rules(struct rls_service *service)
{
    sen_error_t error;
    free_retired_rules(service);
    if (sen_files_poll(service->rule_files, load_rules, service, &error) == 0)
        return;
    rls_count_event(service, RLS_LOAD_FAILED);
    sen_log(service->engine, SEN_LOG_ERROR, "%s; the last valid rules stay active", error.message);
}

int sen_rls_service_open(struct rls_service *service, sen_engine_t *engine,
                         const struct rls_settings *settings, sen_error_t *error)
{
    sen_json_install_arena_allocator();
    service->settings = settings;
    service->engine = engine;
    service->budget.max_bytes = MAX_BUFFERED_BYTES;
    pthread_mutex_init(&service->lock, nullptr);
    if (sen_rls_metrics_table_init(&service->metrics, engine, settings->near_limit_ratio, error) !=
        0)
        return -1;
    for (Sen__Unit unit = SEN__UNIT__SECOND; unit < RLS_UNIT_COUNT; unit++) {
        const sen_quota_config_t config = { .window_s = rls_get_unit_seconds(unit),
                                            .max_keys = (uint32_t)settings->max_keys };
        service->quotas[unit] = sen_quota_new(engine, &config, error);
        if (!service->quotas[unit])
            return -1;
    }
    service->rule_files = sen_files_new(settings->rules_path, error);
    return service->rule_files ? sen_files_poll(service->rule_files, load_rules, service, error)
                               : -1;
}

void sen_rls_service_close(struct rls_service *service)
{
    sen_files_free(service->rule_files);
    retire_rules(service, service->rules);
    free_retired_rules(service);
    for (Sen__Unit unit = SEN__UNIT__SECOND; unit < RLS_UNIT_COUNT; unit++)
        sen_quota_free(service->quotas[unit]);
    sen_rls_metrics_table_free(&service->metrics);
}

static void write_metric(sen_metrics_t *metrics, const char *name, sen_metric_type_t type,
                         const char *help, uint64_t value)
{
    sen_metrics_family(metrics, name, type, help);
    sen_metrics_sample(metrics, nullptr, 0, (double)value);
}

void sen_rls_collect_metrics(void *user, sen_metrics_t *metrics)
{
    static const char *const events[RLS_EVENT_COUNT][2] = {
        [RLS_LOAD_SUCCEEDED] = { "ratelimit_service_config_load_success", "Loads of the rules." },
        [RLS_LOAD_FAILED] = { "ratelimit_service_config_load_error", "Loads that failed." },
        [RLS_REQUEST_DECIDED] = { "ratelimit_service_total_requests",
                                  "Requests that were decided." },
        [RLS_CALL_FAILED] = { "sentinel_rls_failed_calls_total",
                              "Calls that got an error status." },
        [RLS_DESCRIPTOR_DEGRADED] = { "sentinel_rls_degraded_descriptors_total",
                                      "Descriptors that were counted locally because Redis did not "
                                      "answer." },
        [RLS_REQUEST_SHADOWED] = { "ratelimit_service_global_shadow_mode",
                                   "Requests that passed only because of SHADOW_MODE." },
        [RLS_UNKNOWN_DOMAIN] = { "sentinel_rls_unknown_domain_total",
                                 "Requests for a domain that has no rules." },
        [RLS_CONNECTION_REJECTED] = { "sentinel_rls_refused_connections_total",
                                      "Connections that were closed at the connection limit or for "
                                      "lack of memory." },
    };
    struct rls_service *service = user;
    for (size_t i = 0; i < RLS_EVENT_COUNT; i++)
        write_metric(metrics, events[i][0], SEN_METRIC_COUNTER, events[i][1],
                     service->event_counts[i]);
    write_metric(metrics, "sentinel_rls_connections", SEN_METRIC_GAUGE, "Open gRPC connections.",
                 service->connection_count);
    write_metric(metrics, "sentinel_rls_buffered_bytes", SEN_METRIC_GAUGE,
                 "Heap bytes that calls use.", service->budget.used_bytes);

    sen_metrics_family(metrics, "sentinel_rls_keys", SEN_METRIC_GAUGE, "Counters in memory.");
    for (Sen__Unit unit = SEN__UNIT__SECOND; unit < RLS_UNIT_COUNT; unit++)
        sen_metrics_sample(metrics, &(sen_label_t){ "unit", rls_get_unit_name(unit), 0 }, 1,
                           (double)sen_quota_keys(service->quotas[unit]));
    sen_rls_write_rule_metrics(&service->metrics, metrics);
}
