/* Inferring the kind of rules from their keys, when no section names it. */
#include "rules/dialects/dialects.h"

/* Flow and authority rules have no hint keys, and are inferred only if no hint key is found. */
static const char limit_keys[] = "count threshold grade controlBehavior tokenBucket flowRule";

struct kind_evidence {
    sen_kind_t hinted_kind;
    bool has_limit;
    bool has_origin_list;
    /* The last key examined at each index. The tree shares equal keys, so pointers are compared. */
    const char *examined_keys[SEN_MAX_OBJECT_KEYS];
};

bool sen_is_kind_inferable(sen_kind_t kind)
{
    return sen_rule_kinds[kind].hint_keys || kind == SEN_KIND_FLOW || kind == SEN_KIND_AUTHORITY;
}

static const struct sen_element *find_non_null(const struct sen_element *rule, const char *words)
{
    const struct sen_element *member = sen_element_find_member(rule, words);
    return sen_element_is(member, SEN_ITEM_NULL) ? nullptr : member;
}

bool sen_is_rule_object(const struct sen_element *map)
{
    /* Envoy's discovery files have `resources` too, but as a list of objects. */
    const struct sen_element *resources = find_non_null(map, "resources");
    if (resources && !sen_element_is(sen_element_get_first(resources), SEN_ITEM_MAP))
        return true;
    const struct sen_element *member = find_non_null(map, "rule flowRule cbRule");
    if (sen_element_is(member, SEN_ITEM_MAP))
        return !member->is_anchored;
    member = find_non_null(map, "resource");
    for (sen_kind_t kind = SEN_KIND_FLOW; !member && kind < SEN_KIND_COUNT; kind++)
        if (!sen_field_named(kind, "resource"))
            member = find_non_null(map, sen_rule_kinds[kind].hint_keys);
    return sen_element_is(member, SEN_ITEM_SCALAR) && !member->is_anchored;
}

static bool has_resource(const struct sen_element *rule)
{
    const struct sen_element *name = find_non_null(rule, "resource");
    return name && !(name->type == SEN_ITEM_SCALAR && !*name->text);
}

static void examine_keys(const struct sen_element *rule, struct kind_evidence *evidence)
{
    const struct sen_element *member = rule->first;
    for (size_t i = 0; member && i < SEN_MAX_OBJECT_KEYS; i++, member = member->next) {
        const char *key = member->key;
        if (member->type == SEN_ITEM_NULL || key == evidence->examined_keys[i])
            continue;
        /* {resource, qps} is more likely a flow rule with the wrong key than a system rule. */
        if (sen_key_matches_any(key, "qps maxThread") && has_resource(rule))
            continue;
        evidence->examined_keys[i] = key;
        evidence->has_limit |= sen_key_matches_any(key, limit_keys);
        for (sen_kind_t kind = SEN_KIND_FLOW; kind < SEN_KIND_COUNT; kind++)
            if (!evidence->hinted_kind && sen_key_matches_any(key, sen_rule_kinds[kind].hint_keys))
                evidence->hinted_kind = kind;
    }
}

static void examine_rule(const struct sen_element *rule, struct kind_evidence *evidence)
{
    if (sen_element_is(find_non_null(rule, "rule"), SEN_ITEM_MAP))
        rule = find_non_null(rule, "rule");
    if (rule->type != SEN_ITEM_MAP)
        return;
    examine_keys(rule, evidence);
    if (evidence->has_limit)
        return;

    /* A rule with only a single origin could also be a flow rule that lacks its count. */
    const struct sen_element *origin = find_non_null(rule, "limitApp");
    if (sen_element_is(origin, SEN_ITEM_SCALAR))
        evidence->has_origin_list |= !sen_key_matches_any(origin->text, "default other") &&
                                     (find_non_null(rule, "strategy") || strchr(origin->text, ','));
    else
        evidence->has_origin_list |= sen_element_is(origin, SEN_ITEM_LIST);
}

sen_kind_t sen_infer_rule_kind(const struct sen_element *rules)
{
    struct kind_evidence evidence = { 0 };
    for (const struct sen_element *rule = nullptr; (rule = sen_element_next_entry(rules, rule));) {
        examine_rule(rule, &evidence);
        if (evidence.hinted_kind)
            return evidence.hinted_kind;
    }
    if (evidence.has_limit)
        return SEN_KIND_FLOW;
    return evidence.has_origin_list ? SEN_KIND_AUTHORITY : SEN_KIND_ANY;
}
