/* Keys that no dialect consumed: a likely misspelling is an error, and any other key a warning. */
#include "rules/dialects/dialects.h"

/* The dashboard, old versions of Java Sentinel and the REST API add these to a rule. */
static const char metadata_keys[] =
    "app ip port gmtCreate gmtModified controller rater passCount "
    "cut rtSlowRequestAmount resourceType hotItems source kind @type";

static const char dialect_keys[] =
    "resources runtimeEnabled threshold tokenCalculateStrategy relationStrategy statIntervalInMs "
    "metricType retryTimeoutMs maxAllowedRtMs statSlidingWindowBucketCount triggerCount "
    "adaptiveStrategy paramIndex paramsMaxCapacity specificItems flowResources flowRule "
    "cbResources cbRule";

/* Ignoring these would enforce something other than what the rule's author meant. */
static const struct misplaced_keys {
    sen_kind_t kind;
    const char *keys, *cause;
} misplaced_keys[] = {
    { SEN_KIND_ANY, "resourceMode intervalSec burst maxQueueingTimeoutMs paramItem",
      "belongs to an API gateway rule; those are not implemented" },
    { SEN_KIND_SYSTEM, "count threshold",
      "means nothing in a system rule; a limit on one resource is a flow rule" },
    /* A flow rule that is read as an allow list of "default" would block every caller. */
    { SEN_KIND_AUTHORITY, "count threshold",
      "means nothing in an authority rule; a limit on an origin is a flow rule" },
    { SEN_KIND_ANY, "tokenBucket", "applies only to a flow rule" },
    { SEN_KIND_ANY, "maxTokens tokensPerFill fillInterval", "belongs inside tokenBucket" },
    { SEN_KIND_FLOW, "timeWindow retryTimeoutMs",
      "belongs to a degrade rule; a flow rule's window is statIntervalMs" },
};

/* Returns whether `key` is a field of `kind`, or of its nested object `path` (may be NULL). */
static bool suggest_field(struct sen_suggestion *suggestion, const char *key, sen_kind_t kind,
                          const char *path)
{
    const sen_field_t *field = nullptr;
    for (size_t i = 0; (field = sen_field_at(kind, i)); i++) {
        const char *dot = strchr(field->name, '.');
        if (path && !(dot && sen_key_matches(path, field->name)))
            continue;
        const char *name = path ? dot + 1 : field->name;
        if (sen_key_matches(key, name))
            return true;
        sen_update_suggestion(suggestion, key, name);
    }
    return false;
}

/* Returns whether `key` is valid in another kind or dialect. */
static bool suggest_key(struct sen_suggestion *suggestion, const struct sen_object_reader *object,
                        const char *key, const char *known_keys)
{
    if (known_keys) {
        sen_update_suggestion(suggestion, key, known_keys);
        return false;
    }
    bool is_field = suggest_field(suggestion, key, object->parsed->rule.kind, object->path);
    if (object->path)
        return is_field;
    for (sen_kind_t kind = SEN_KIND_FLOW; kind < SEN_KIND_COUNT; kind++)
        is_field |= suggest_field(suggestion, key, kind, nullptr);
    sen_update_suggestion(suggestion, key, dialect_keys);
    return is_field || sen_key_matches_any(key, dialect_keys);
}

static void report_key(struct sen_object_reader *object, const struct sen_element *member,
                       const char *known_keys)
{
    struct sen_parse_context *context = object->parsed->context;
    const bool is_repeated =
        bsearch(&member->key, context->unknown_keys, context->unknown_key_count, sizeof member->key,
                sen_compare_string_pointers) != nullptr;
    /* A key that got a warning in a rule may still be a misspelling in a nested object. */
    if (is_repeated && !object->path)
        return;
    struct sen_suggestion suggestion = { 0 };
    const bool is_valid_elsewhere = suggest_key(&suggestion, object, member->key, known_keys);
    if (!is_valid_elsewhere && suggestion.word[0]) {
        SEN_REJECT_MEMBER(object, member, "unknown key; did you mean \"%s\"?", suggestion.word);
        return;
    }
    if (is_repeated || (is_valid_elsewhere && member->type == SEN_ITEM_NULL))
        return;
    if (context->unknown_key_count == SEN_MAX_UNKNOWN_KEYS) {
        sen_report_rule_problem(object->parsed, SEN_ERROR_LIMIT, member->line, nullptr,
                                "the document has more than %d unknown keys", SEN_MAX_UNKNOWN_KEYS);
        context->tree.diagnostics->stopped = true;
        return;
    }
    context->unknown_keys[context->unknown_key_count++] = member->key;
    qsort(context->unknown_keys, context->unknown_key_count, sizeof member->key,
          sen_compare_string_pointers);
    sen_report_member_problem(object, SEN_WARNING, member, "%s; ignored",
                              is_valid_elsewhere ? "means nothing in this kind of rule"
                                                 : "unknown key");
}

static void reject_misplaced_keys(struct sen_object_reader *object)
{
    const sen_kind_t kind = object->parsed->rule.kind;
    char cause[128];
    (void)snprintf(cause, sizeof cause, "means nothing in a %s rule", sen_kind_name(kind));
    sen_object_reject(object, SEN_WARNING, "resource regex", cause);
    for (size_t i = 0; i < sizeof misplaced_keys / sizeof *misplaced_keys; i++) {
        const struct misplaced_keys *misplaced = &misplaced_keys[i];
        if (misplaced->kind == SEN_KIND_ANY || misplaced->kind == kind)
            sen_object_reject(object, SEN_ERROR_INVALID, misplaced->keys, misplaced->cause);
    }
    if (kind != SEN_KIND_FLOW)
        return;
    /* sen_object_reject would accept the index 0. */
    const struct sen_element *index = sen_object_find(object, "paramIdx paramIndex");
    if (index)
        SEN_REJECT_MEMBER(object, index, "belongs to a param rule");
    sen_object_ignore(object, "paramIdx paramIndex");
}

static bool has_remaining_members(const struct sen_object_reader *object)
{
    for (size_t i = 0; i < object->count; i++)
        if (object->initials[i])
            return true;
    return false;
}

void sen_report_unknown_keys(struct sen_object_reader *object, const char *known_keys)
{
    if (!has_remaining_members(object))
        return;
    sen_object_reject(object, SEN_ERROR_INVALID, "$ref",
                      "fastjson's references are not implemented; write the object out");
    if (!object->path && !known_keys) {
        sen_object_ignore(object, metadata_keys);
        /* Java's base class gives a rule of every kind this default. */
        const char *origin = sen_element_get_text(sen_object_find(object, "limitApp"));
        if (origin && sen_key_matches(origin, "default"))
            sen_object_ignore(object, "limitApp");
        if (has_remaining_members(object))
            reject_misplaced_keys(object);
    }
    for (size_t i = 0; i < object->count && !object->parsed->diagnostics->stopped; i++)
        if (object->initials[i])
            report_key(object, object->members[i], known_keys);
}
