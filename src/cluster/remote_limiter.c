/* Naming the counter of a clusterMode rule, identically in every process, and shaping its limit. */
#include "cluster/remote_limiter.h"

#include <inttypes.h>
#include <stdio.h>

/* Java's token server limits a rate per second, averaged over the window of clusterConfig. */
static bool uses_cluster_window(const sen_rule_t *rule, const sen_token_limit_t *limit)
{
    return limit->shape == SEN_SHAPE_WINDOW && rule->kind == SEN_KIND_FLOW &&
           rule->stat_interval_ms == 1000 && rule->sample_count == 2;
}

sen_token_limit_t sen_make_remote_limit(const struct sen_remote_limiter *remote,
                                        const sen_token_limit_t *limit, double threshold)
{
    sen_token_limit_t result = *limit;
    result.per_member = remote->limit.per_member;
    if (limit->shape == SEN_SHAPE_WINDOW) {
        result.buckets = remote->limit.buckets;
        result.ring_mask = remote->limit.ring_mask;
        result.period_ns = remote->limit.period_ns;
        if (remote->window_scale != 1 && limit->capacity > 0) {
            const double capacity = threshold * remote->window_scale;
            result.capacity = capacity < 0x1p50 ? sen_max(1, (uint64_t)capacity) : SEN_MAX_PERMITS;
        }
    }
    return result;
}

static void set_limit(struct sen_remote_limiter *remote, const struct sen_rule_limiter *limiter)
{
    const sen_rule_t *rule = limiter->rule->definition;
    const sen_cluster_config_t *config = &rule->cluster_config;
    remote->limit = limiter->limit;
    remote->window_scale = 1;
    if (uses_cluster_window(rule, &limiter->limit)) {
        remote->window_scale = config->window_interval_ms / 1000.0;
        remote->limit =
            sen_make_window_limit((uint64_t)config->window_interval_ms * SEN_NS_PER_MS,
                                  (uint32_t)config->sample_count, rule->strict_window, 0);
    }
    remote->limit.per_member = config->threshold_type == SEN_THRESHOLD_PER_MEMBER;
    remote->limit = sen_make_remote_limit(remote, &limiter->limit, limiter->threshold);
}

/* Percent-encoding keeps the fields distinct, whatever bytes they hold. */
static void write_field(FILE *stream, sen_arg_t text)
{
    for (const unsigned char *cursor = text.data; text.size-- > 0; cursor++) {
        if (*cursor > ' ' && *cursor < 0x7f && !strchr("%:{}", *cursor))
            (void)fputc(*cursor, stream);
        else
            (void)fprintf(stream, "%%%02X", *cursor);
    }
    (void)fputc(':', stream);
}

/*
 * Returns a name such as "shop:flow:orders:default::0:window.100000000.10:1:0", to pass to free(),
 * or NULL if memory ran out. Backends store these names, so their format must not change.
 */
static char *format_name(const struct sen_rule_limiter *limiter, const sen_token_limit_t *limit,
                         const char *app, sen_arg_t resource, size_t duplicate_index)
{
    static const char *const shape_names[] = { "calls", "window", "pacer", "bucket", "burst" };
    const sen_rule_t *rule = limiter->rule->definition;
    const bool is_flow = rule->kind == SEN_KIND_FLOW;
    const bool has_reference =
        rule->strategy == SEN_STRATEGY_RELATE || rule->strategy == SEN_STRATEGY_CHAIN;
    /* A token bucket's fill interval is part of its rate, and a name includes no threshold. */
    const uint64_t period_ns = limit->shape == SEN_SHAPE_BUCKET ? 0 : limit->period_ns;

    char *name = nullptr;
    size_t size;
    FILE *stream = open_memstream(&name, &size);
    if (!stream)
        return nullptr;
    write_field(stream, sen_arg_from_string(app));
    write_field(stream, sen_arg_from_string(sen_kind_name(rule->kind)));
    write_field(stream, resource);
    write_field(stream, sen_arg_from_string(is_flow ? rule->limit_app : nullptr));
    write_field(stream, sen_arg_from_string(has_reference ? rule->ref_resource : nullptr));
    (void)fprintf(stream, "%" PRId64 ":%s.%" PRIu64 ".%" PRIu32 ":%d:%zu",
                  is_flow ? (int64_t)rule->strategy : limiter->argument_index,
                  shape_names[limit->shape], period_ns, limit->buckets, (int)rule->control_behavior,
                  duplicate_index);
    const bool has_failed = ferror(stream);
    if (fclose(stream) == 0 && !has_failed)
        return name;
    free(name);
    return nullptr;
}

/* Counts the chain's earlier counters named `name`, by adding an empty rule state for each. */
static bool count_duplicates(struct sen_compile_context *context, const char *name, size_t *count)
{
    static const struct sen_rule_state_type marker_type;
    const uint64_t identity = sen_hash_bytes(context->secret, sen_arg_from_string(name));
    bool is_new;
    *count = sen_count_rule_states(context, identity, 0);
    return sen_get_rule_state(context, identity, &marker_type, 0, &is_new);
}

/*
 * A member's fallback share counts in the backend's buckets. With the rule's own two buckets it
 * could forget a burst after half a second, and pass twice the limit in one backend window.
 */
static void match_fallback_buckets(struct sen_rule_limiter *limiter,
                                   const struct sen_compile_context *context, uint64_t *identity)
{
    const sen_rule_t *rule = limiter->rule->definition;
    const sen_cluster_config_t *config = &rule->cluster_config;
    if (!uses_cluster_window(rule, &limiter->limit) || config->fallback != SEN_FALLBACK_SHARE ||
        config->window_interval_ms != 1000)
        return;
    limiter->limit = sen_make_window_limit(SEN_NS_PER_SECOND, (uint32_t)config->sample_count,
                                           rule->strict_window, limiter->limit.capacity);
    *identity = sen_hash_combine(context->secret, *identity, (uint64_t)config->sample_count);
}

bool sen_create_remote_limiter(struct sen_token_service *service, struct sen_rule_limiter *limiter,
                               struct sen_compile_context *context, uint64_t *identity)
{
    const sen_rule_t *rule = limiter->rule->definition;
    const char *app = sen_engine_config(service->engine)->app;
    const sen_arg_t rule_resource = sen_arg_from_string(rule->resource);
    const sen_arg_t resource =
        limiter->is_count_only ? rule_resource : sen_get_resource_name(context->resource);
    struct sen_remote_limiter header = { .service = service };
    set_limit(&header, limiter);

    size_t index = 0;
    char *first_name = format_name(limiter, &header.limit, app, resource, 0);
    char *name = first_name && count_duplicates(context, first_name, &index)
                     ? format_name(limiter, &header.limit, app, resource, index)
                     : nullptr;
    char *family = format_name(limiter, &header.limit, app, rule_resource, index);
    const size_t length = sen_arg_from_string(name).size;
    struct sen_remote_limiter *remote =
        name && family ? malloc(sizeof header + length + 1) : nullptr;
    if (remote) {
        *remote = header;
        remote->counter = (sen_token_counter_t){
            .name = memcpy(remote->name, name, length + 1),
            .name_length = length,
            .hash = sen_hash_bytes(context->secret, sen_arg_from_string(name)),
            .family = XXH3_64bits(family, strlen(family)),
            .named = limiter->key_source == SEN_UNKEYED && (limiter->is_count_only || !rule->regex),
            .memo = remote->memo,
            .flow_id = rule->cluster_config.flow_id,
        };
        limiter->remote = remote;
        /* The fast path takes from the limiter first, and refunds if the reservation then fails. */
        limiter->supports_fast_path &= !service->backend.no_refund;
        match_fallback_buckets(limiter, context, identity);
    }
    free(first_name);
    free(name);
    free(family);
    return remote != nullptr;
}
