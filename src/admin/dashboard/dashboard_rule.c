/* The fields that the dashboard knows, and converting between its rows and complete rules. */
#include "admin/dashboard/dashboard_rule.h"

#include "admin/json.h"

#include <math.h>

enum field_type {
    STRING,
    REAL,
    INTEGER, /* a Java int: the dashboard would truncate a fraction */
    BOOLEAN,
    ITEMS,
    CLUSTER_INTEGER, /* these two are in clusterConfig, and apply only in cluster mode */
    CLUSTER_BOOLEAN
};

#define FLOW (1U << SEN_KIND_FLOW)
#define DEGRADE (1U << SEN_KIND_DEGRADE)
#define SYSTEM (1U << SEN_KIND_SYSTEM)
#define AUTHORITY (1U << SEN_KIND_AUTHORITY)
#define PARAM (1U << SEN_KIND_PARAM)
#define UNSET (-1)

/* Of a kind that the dashboard does not know, a row has only the resource. */
static const struct dashboard_field {
    const char *key;
    unsigned kind_mask;
    enum field_type type;
    double default_value; /* what the dashboard sends if the rule lacks the field */
} fields[] = {
    { "resource", ~SYSTEM, STRING, 0 },
    { "limitApp", FLOW | AUTHORITY, STRING, 0 },
    { "refResource", FLOW, STRING, 0 },
    { "count", FLOW | DEGRADE | PARAM, REAL, 0 },
    { "grade", FLOW | PARAM, INTEGER, 1 },
    { "grade", DEGRADE, INTEGER, 0 },
    { "strategy", FLOW | AUTHORITY, INTEGER, 0 },
    { "controlBehavior", FLOW | PARAM, INTEGER, 0 },
    { "warmUpPeriodSec", FLOW, INTEGER, 10 },
    { "maxQueueingTimeMs", FLOW, INTEGER, 500 },
    { "maxQueueingTimeMs", PARAM, INTEGER, 0 },
    { "clusterMode", FLOW | PARAM, BOOLEAN, 0 },
    { "thresholdType", FLOW | PARAM, CLUSTER_INTEGER, 1 },
    { "fallbackToLocalWhenFail", FLOW, CLUSTER_BOOLEAN, 1 },
    { "fallbackToLocalWhenFail", PARAM, CLUSTER_BOOLEAN, 0 },
    { "timeWindow", DEGRADE, INTEGER, 0 },
    { "minRequestAmount", DEGRADE, INTEGER, 5 },
    { "slowRatioThreshold", DEGRADE, REAL, 1 },
    { "statIntervalMs", DEGRADE, INTEGER, 1000 },
    { "paramIdx", PARAM, INTEGER, 0 },
    { "durationInSec", PARAM, INTEGER, 1 },
    { "burstCount", PARAM, INTEGER, 0 },
    { "paramFlowItemList", PARAM, ITEMS, 0 },
    { "highestSystemLoad", SYSTEM, REAL, UNSET },
    { "highestCpuUsage", SYSTEM, REAL, UNSET },
    { "qps", SYSTEM, REAL, UNSET },
    { "avgRt", SYSTEM, INTEGER, UNSET },
    { "maxThread", SYSTEM, INTEGER, UNSET },
};

/* Returns the field of `kind` after `field`, the first if `field` is NULL, or NULL at the end. */
static const struct dashboard_field *get_next_field(sen_kind_t kind,
                                                    const struct dashboard_field *field)
{
    for (field = field ? field + 1 : fields; field < fields + sizeof fields / sizeof *fields;
         field++) {
        if (field->kind_mask & 1U << kind)
            return field;
    }
    return nullptr;
}

#define EACH_FIELD(field, kind)                                                                    \
    for (const struct dashboard_field *(field) = nullptr; ((field) = get_next_field(kind, field));)

static bool is_in_cluster_config(const struct dashboard_field *field)
{
    return field->type == CLUSTER_INTEGER || field->type == CLUSTER_BOOLEAN;
}

static json_t *encode_java_int(double number)
{
    return json_integer((json_int_t)fmin(ceil(number), INT32_MAX));
}

static json_t *encode_items(const json_t *list)
{
    json_auto_t *items = list ? json_deep_copy(list) : json_array();

    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        double count = json_number_value(json_object_get(item, "count"));
        if (json_object_set_new(item, "count", encode_java_int(floor(count))) != 0)
            return nullptr;
    }
    return json_incref(items);
}

/* A token bucket has no count, so the row shows its tokensPerFill, which sets its rate. */
static json_t *get_token_bucket(const json_t *rule, const struct dashboard_field *field)
{
    return strcmp(field->key, "count") == 0 ? json_object_get(rule, "tokenBucket") : nullptr;
}

static json_t *get_value(const json_t *rule, const struct dashboard_field *field)
{
    const json_t *bucket = get_token_bucket(rule, field);
    if (bucket)
        return json_object_get(bucket, "tokensPerFill");
    return json_object_get(
        is_in_cluster_config(field) ? json_object_get(rule, "clusterConfig") : rule, field->key);
}

/* Returns false if memory ran out. */
static bool copy_to_row(json_t *row, const json_t *rule, const struct dashboard_field *field)
{
    json_t *value = get_value(rule, field);
    double number = json_is_number(value) ? json_number_value(value) : field->default_value;

    if (is_in_cluster_config(field) && !json_is_true(json_object_get(rule, "clusterMode")))
        return row != nullptr;
    switch (field->type) {
    case STRING:
        return !value || json_object_set(row, field->key, value) == 0;
    case REAL:
        value = sen_json_from_number(number);
        break;
    case BOOLEAN:
    case CLUSTER_BOOLEAN:
        value = json_boolean(value ? json_is_true(value) : number != 0);
        break;
    case ITEMS:
        value = encode_items(value);
        break;
    default:
        value = encode_java_int(number);
    }
    return json_object_set_new(row, field->key, value) == 0;
}

static bool has_threshold(const json_t *rule, const struct dashboard_field *threshold)
{
    const json_t *value = get_value(rule, threshold);
    return json_is_number(value) && json_number_value(value) >= 0;
}

json_t *sen_dashboard_rules_create(sen_kind_t kind, const json_t *rule)
{
    json_auto_t *rows = json_array();
    bool ok = kind == SEN_KIND_SYSTEM || json_array_append_new(rows, json_object()) == 0;

    EACH_FIELD (field, kind) {
        if (kind == SEN_KIND_SYSTEM && !has_threshold(rule, field))
            continue;
        if (kind == SEN_KIND_SYSTEM)
            ok &= json_array_append_new(rows, json_object()) == 0;
        ok &= copy_to_row(json_array_get(rows, json_array_size(rows) - 1), rule, field);
    }
    return ok ? json_incref(rows) : nullptr;
}

/* Sets a field to `value`, or removes it if that is NULL. */
static int set_field(json_t *rule, const struct dashboard_field *field, json_t *value)
{
    if (is_in_cluster_config(field)) {
        if (!value)
            return 0;
        if (!json_object_get(rule, "clusterConfig"))
            json_object_set_new(rule, "clusterConfig", json_object());
        rule = json_object_get(rule, "clusterConfig");
    }
    if (value)
        return json_object_set(rule, field->key, value);
    json_object_del(rule, field->key);
    return 0;
}

json_t *sen_dashboard_rule_expand(sen_kind_t kind, const json_t *rule, const json_t *row)
{
    json_auto_t *expanded = json_deep_copy(rule);
    bool ok = expanded != nullptr;

    /* These kinds ignore limitApp, but the dashboard does not save a rule without it. */
    if (kind == SEN_KIND_DEGRADE || kind == SEN_KIND_PARAM)
        ok &= json_object_set_new(expanded, "limitApp", json_string("default")) == 0;
    EACH_FIELD (field, kind) {
        json_t *value = json_object_get(row, field->key);
        if (kind == SEN_KIND_SYSTEM && !value)
            ok &= json_object_set_new(expanded, field->key, json_integer(UNSET)) == 0;
        else if (field->type != CLUSTER_BOOLEAN) /* absent means "fall back to a share" */
            ok &= set_field(expanded, field, value) == 0;
    }
    return ok ? json_incref(expanded) : nullptr;
}

static bool is_sent_by_dashboard(sen_kind_t kind, const char *key, const json_t *value)
{
    EACH_FIELD (field, kind) {
        if (strcmp(field->key, key) == 0)
            return true;
    }
    /* The dashboard renumbers clusterConfig.flowId, and always sends regex: false. */
    return strcmp(key, "id") == 0 || strcmp(key, "limitApp") == 0 ||
           strcmp(key, "clusterConfig") == 0 || (strcmp(key, "regex") == 0 && !json_is_true(value));
}

json_t *sen_dashboard_rule_get_extra_fields(sen_kind_t kind, const json_t *rule, const json_t *sent)
{
    json_auto_t *extra_fields = json_object();
    const char *key;
    json_t *value;
    int failed = 0;

    json_object_foreach ((json_t *)sent, key, value) {
        json_t *parsed = json_object_get(rule, key);
        if (parsed && !is_sent_by_dashboard(kind, key, value))
            failed |= json_object_set(extra_fields, key, parsed);
    }
    /* sampleCount depends on statIntervalMs unless it is given, so they change together. */
    if (json_object_get(extra_fields, "statIntervalMs"))
        failed |=
            json_object_set(extra_fields, "sampleCount", json_object_get(rule, "sampleCount"));
    return failed ? nullptr : json_incref(extra_fields);
}

/* Returns NULL unless a change of grade or behaviour would discard settings that no row shows. */
static const char *describe_hidden_algorithm(sen_kind_t kind, const json_t *rule)
{
    const json_t *interval = json_object_get(rule, "statIntervalMs");

    if (json_object_get(rule, "tokenBucket"))
        return "is a token bucket";
    if (json_is_true(json_object_get(rule, "strictWindow")) ||
        (interval && (kind == SEN_KIND_PARAM ||
                      (kind == SEN_KIND_FLOW && json_number_value(interval) != 1000))))
        return "counts in a window of its own";
    return nullptr;
}

static bool selects_algorithm(const char *key)
{
    return strcmp(key, "grade") == 0 || strcmp(key, "controlBehavior") == 0 ||
           strcmp(key, "durationInSec") == 0;
}

int sen_dashboard_rule_apply_edit(sen_kind_t kind, json_t *rule, const json_t *old_row,
                                  const json_t *new_row, sen_error_t *error)
{
    const char *algorithm = describe_hidden_algorithm(kind, rule);

    EACH_FIELD (field, kind) {
        json_t *old_value = json_object_get(old_row, field->key);
        json_t *value = json_object_get(new_row, field->key);
        json_t *bucket = get_token_bucket(rule, field);
        if (old_value == value || json_equal(old_value, value))
            continue;
        if (algorithm && selects_algorithm(field->key))
            return sen_error_set(
                error, SEN_ERROR_INVALID,
                "the %s rule for \"%s\" %s, which the dashboard cannot show; change "
                "its %s in the console or in its source",
                sen_kind_name(kind), sen_dashboard_rule_get_name(old_row), algorithm, field->key);
        if ((bucket ? json_object_set(bucket, "tokensPerFill", value)
                    : set_field(rule, field, value)) != 0)
            return sen_set_out_of_memory(error);
    }
    return 0;
}

bool sen_dashboard_rule_remove(sen_kind_t kind, json_t *rule, const json_t *row)
{
    bool has_rows = false;

    if (kind != SEN_KIND_SYSTEM)
        return false;
    json_object_del(rule, sen_dashboard_rule_get_name(row));
    EACH_FIELD (field, kind)
        has_rows |= has_threshold(rule, field);
    return has_rows;
}

const char *sen_dashboard_rule_get_name(const json_t *row)
{
    const char *resource = json_string_value(json_object_get(row, "resource"));
    const char *name = resource ? resource : json_object_iter_key(json_object_iter((json_t *)row));
    return name ? name : "";
}
