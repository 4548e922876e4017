/* Envoy's local rate limit on connections, as a token-bucket rule on its stat_prefix. */
#include "rules/dialects/dialects.h"

#include "base/integer.h"
#include "document/scalar.h"

enum { NS_PER_MS = 1000000, MIN_FILL_INTERVAL_MS = 50, TIME_PART_LIMIT = 1000000000 };

/* Only this many earlier rules are checked for the same prefix, so that parsing stays linear. */
enum { MAX_PREFIX_LOOKBACK = 256 };

#define FLOW_FIELD(name) sen_field_named(SEN_KIND_FLOW, name)

/* Consumes a number or a boolean, which protobuf's wrapper types also write as {value: 1}. */
static const struct sen_element *consume_wrapped_value(struct sen_object_reader *object,
                                                       const char *word)
{
    const struct sen_element *member = sen_object_consume(object, word);
    const struct sen_element *value = sen_element_find_member(member, "value");
    return value ? value : member;
}

void sen_read_runtime_switch(struct sen_object_reader *object)
{
    struct sen_parsed_rule *parsed = object->parsed;
    const struct sen_element *map = sen_object_consume(object, "runtimeEnabled");
    const sen_field_t *key_field = map ? sen_field_named(parsed->rule.kind, "runtimeKey") : nullptr;
    struct sen_object_reader nested;
    if (map && !key_field)
        SEN_REJECT_MEMBER(object, map, "means nothing in this kind of rule");
    if (!key_field || !sen_object_open(&nested, parsed, map->key, map))
        return;
    const struct sen_element *default_value = consume_wrapped_value(&nested, "defaultValue");
    sen_store_field(parsed, key_field, nullptr, sen_object_consume(&nested, "runtimeKey"));
    sen_report_unknown_keys(&nested, "defaultValue runtimeKey");

    int64_t is_enabled = 1;
    if (default_value && (default_value->type != SEN_ITEM_SCALAR ||
                          !sen_scalar_parse_bool(default_value->text, &is_enabled)))
        SEN_REJECT_MEMBER(&nested, default_value, "must be true or false");
    else if (!is_enabled && !parsed->rule.runtime_key)
        SEN_REJECT_MEMBER(&nested, default_value,
                          "is false, and there is no runtime_key to turn the rule on");
    else
        parsed->rule.runtime_off = !is_enabled;
}

static int64_t consume_time_part(struct sen_object_reader *object, const char *word)
{
    const struct sen_element *member = sen_object_consume(object, word);
    int64_t part = 0;
    if (!member ||
        (member->type == SEN_ITEM_SCALAR && sen_scalar_parse_integer(member->text, &part) &&
         part >= 0 && part < TIME_PART_LIMIT))
        return part;
    SEN_REJECT_MEMBER(object, member, "must be a whole number from 0 to 999999999");
    return 0;
}

static void read_fill_interval(struct sen_object_reader *object)
{
    struct sen_parsed_rule *parsed = object->parsed;
    const sen_field_t *field = FLOW_FIELD("tokenBucket.fillInterval");
    const struct sen_element *member = sen_object_consume(object, "fillInterval");
    struct sen_element duration;
    struct sen_object_reader parts;
    char text[SEN_FIELD_TEXT_SIZE];
    if (sen_element_is(member, SEN_ITEM_MAP) &&
        sen_object_open(&parts, parsed, "token_bucket.fill_interval", member)) {
        int64_t ns = consume_time_part(&parts, "seconds") * 1000 * NS_PER_MS;
        ns += consume_time_part(&parts, "nanos");
        sen_report_unknown_keys(&parts, "seconds nanos");
        duration = (struct sen_element){ .text = sen_scalar_format_duration(ns, text),
                                         .line = member->line,
                                         .type = SEN_ITEM_SCALAR };
        member = &duration;
    }
    sen_store_field(parsed, field, "token_bucket.fill_interval", member);

    /* Envoy truncates to milliseconds, and exempts a bucket of zero tokens from the minimum. */
    sen_token_bucket_t *bucket = &parsed->rule.token_bucket;
    sen_value_t interval = sen_field_get(field, &parsed->rule);
    int64_t ms = interval.integer / NS_PER_MS;
    if (!interval.set)
        SEN_REJECT_FIELD(parsed, field->name, "is required");
    else if (ms < MIN_FILL_INTERVAL_MS && (bucket->max_tokens != SEN_ZERO || ms < 1))
        SEN_REJECT_FIELD(parsed, field->name, "must be >= %dms, got %s", MIN_FILL_INTERVAL_MS,
                         sen_scalar_format_duration(interval.integer, text));
    bucket->fill_interval_ns = (ms > 0 ? ms : 1) * NS_PER_MS;
}

/* In Envoy such filters are independent. Here the prefix is the resource, so both rules apply. */
static void warn_of_shared_prefix(struct sen_parsed_rule *parsed)
{
    const struct sen_parse_context *context = parsed->context;
    const char *prefix = parsed->rule.resource;
    for (size_t i = sen_saturating_sub(context->rule_count, MAX_PREFIX_LOOKBACK);
         prefix && i < context->rule_count; i++) {
        const sen_rule_t *other = (const sen_rule_t *)context->rules.data + i;
        if (sen_rule_has_token_bucket(other) && strcmp(other->resource, prefix) == 0) {
            SEN_WARN_FIELD(parsed, "resource",
                           "is another filter's too, so a connection takes from both buckets");
            return;
        }
    }
}

static void read_local_limit(struct sen_parse_context *context, const struct sen_element *config,
                             size_t index)
{
    struct sen_parsed_rule parsed = { .rule.kind = SEN_KIND_FLOW,
                                      .diagnostics = context->tree.diagnostics,
                                      .context = context,
                                      .section = "local_ratelimit",
                                      .index = index,
                                      .line = config->line };
    struct sen_object_reader object;
    struct sen_object_reader bucket;
    if (!sen_object_open(&object, &parsed, nullptr, config))
        return;
    sen_store_field(&parsed, FLOW_FIELD("resource"), "stat_prefix",
                    sen_object_consume(&object, "statPrefix"));
    const struct sen_element *map = sen_object_consume(&object, "tokenBucket");
    sen_read_runtime_switch(&object);
    sen_object_ignore(&object, "@type");
    sen_object_reject(&object, SEN_ERROR_INVALID,
                      "shareKey descriptors filterEnabled filterEnforced rateLimits",
                      "is not implemented; only the listener filter's fields are");
    sen_report_unknown_keys(&object, "statPrefix tokenBucket runtimeEnabled");

    if (!map)
        sen_report_rule_problem(&parsed, SEN_ERROR_INVALID, 0, "token_bucket", "is required");
    if (!map || !sen_object_open(&bucket, &parsed, "token_bucket", map))
        return;
    sen_store_field(&parsed, FLOW_FIELD("tokenBucket.maxTokens"), "token_bucket.max_tokens",
                    consume_wrapped_value(&bucket, "maxTokens"));
    sen_store_field(&parsed, FLOW_FIELD("tokenBucket.tokensPerFill"),
                    "token_bucket.tokens_per_fill",
                    consume_wrapped_value(&bucket, "tokensPerFill"));
    read_fill_interval(&bucket);
    sen_report_unknown_keys(&bucket, "maxTokens tokensPerFill fillInterval");
    warn_of_shared_prefix(&parsed);
    sen_validate_rule(&parsed);
    sen_add_parsed_rule(&parsed);
}

static bool is_local_limit(const char *name)
{
    return name && (strstr(name, "local_ratelimit") || strstr(name, "local_rate_limit"));
}

/* From the object that encloses a filter's configuration. Either member may be NULL. */
struct envoy_filter {
    const char *type;
    const struct sen_element *condition;
};

static struct envoy_filter get_filter(const struct sen_element *map)
{
    const char *type = sen_element_get_text(sen_element_find_member(map, "typeUrl"));
    type = type ? type : sen_element_get_text(sen_element_find_member(map, "name"));
    return (struct envoy_filter){ is_local_limit(type) ? type : nullptr,
                                  sen_element_find_member(map, "filterDisabled") };
}

/* Returns the type or name that identifies `map` as a local rate limit, or NULL. */
static const char *get_local_limit_type(const struct sen_element *map, struct envoy_filter filter)
{
    const char *type = sen_element_get_text(sen_element_find_member(map, "@type"));
    if (type)
        return is_local_limit(type) ? type : nullptr;
    return map->key && sen_key_matches_any(map->key, "typedConfig config value") ? filter.type
                                                                                 : nullptr;
}

static void reject_unimplemented(struct sen_parse_context *context,
                                 const struct sen_element *element, const char *feature)
{
    sen_report_problem(context->tree.diagnostics, SEN_ERROR_INVALID, element->line, nullptr,
                       "%.200s is not implemented; only Envoy's limits on connections are",
                       feature);
}

static void find_local_limits(struct sen_parse_context *context, const struct sen_element *element,
                              struct envoy_filter filter, size_t *count)
{
    const char *type =
        element->type == SEN_ITEM_MAP ? get_local_limit_type(element, filter) : nullptr;
    if (type || (sen_element_find_member(element, "statPrefix") &&
                 sen_element_find_member(element, "tokenBucket"))) {
        bool is_http = type && strstr(type, ".http.");
        /* An HTTP filter without a bucket only enables the limits of individual routes. */
        if (is_http && !sen_element_find_member(element, "tokenBucket descriptors"))
            return;
        if (is_http)
            reject_unimplemented(context, element, type);
        else if (filter.condition)
            reject_unimplemented(context, filter.condition, filter.condition->key);
        else
            read_local_limit(context, element, *count);
        ++*count;
        return;
    }
    filter = get_filter(element);
    for (const struct sen_element *child = sen_element_get_first(element);
         child && !context->tree.diagnostics->stopped; child = child->next)
        if (sen_element_get_first(child))
            find_local_limits(context, child, filter, count);
}

void sen_read_envoy(struct sen_parse_context *context, const struct sen_element *root,
                    size_t *count)
{
    find_local_limits(context, root, (struct envoy_filter){ 0 }, count);
}
