/* The format of envoyproxy/ratelimit: nested descriptors, each with a key and an optional limit. */
#include "rls/config/rule_parser.h"

#include <math.h>
#include <strings.h>

static const char *const top_keys[] = { "domain", "descriptors", nullptr };
static const char *const descriptor_keys[] = {
    "key",        "value",           "descriptors",     "rate_limit",      "shadow_mode",
    "quota_mode", "detailed_metric", "value_to_metric", "share_threshold", "metadata",
    nullptr
};
static const char *const limit_keys[] = { "unit", "requests_per_unit", "unlimited",
                                          "name", "replaces",          nullptr };
static const char *const replaces_keys[] = { "name", nullptr };

static const char *describe_key_location(const char *key)
{
    if (sen_rls_is_listed(key, descriptor_keys))
        return "in a descriptor";
    if (sen_rls_is_listed(key, limit_keys))
        return "under rate_limit";
    return sen_rls_is_listed(key, top_keys) ? "at the top" : nullptr;
}

/*
 * envoyproxy/ratelimit rejects an unknown key, but ignores a known key at the wrong level. Here
 * that is an error if ignoring the key would drop a limit, and a warning otherwise.
 */
static bool validate_map(struct rls_parser *parser, sen_item_t map, const char *const *keys)
{
    static const char *const essential_keys[] = { "descriptors", "rate_limit", "requests_per_unit",
                                                  nullptr };
    if (!sen_rls_expect_type(parser, map, SEN_ITEM_MAP))
        return false;
    for (sen_item_t member = sen_item_first(map); member.type; member = sen_item_next(member)) {
        if (sen_rls_is_listed(member.key, keys))
            continue;
        const char *location = describe_key_location(member.key);
        if (location && sen_rls_is_listed(member.key, essential_keys))
            sen_rls_report_error(parser, member, "is at the wrong level; it belongs %s", location);
        else if (location)
            sen_rls_report_warning(parser, member, "is ignored here; it belongs %s", location);
        else
            sen_rls_report_unknown_key(parser, SEN_LOG_ERROR, member, keys, "unknown key");
    }
    return true;
}

static bool parse_flag(struct rls_parser *parser, sen_item_t map, const char *key)
{
    sen_item_t item = sen_rls_get_member(map, key);
    bool value = false;
    if (item.type && !sen_item_bool(item, &value))
        sen_rls_report_error(parser, item, "must be true or false");
    return value;
}

static rls_bytes parse_name(struct rls_parser *parser, sen_item_t map)
{
    const char *name = sen_rls_get_text(parser, map, "name");
    if (!*name || !sen_rls_charge_item(parser, map, strlen(name)))
        return (rls_bytes){ 0 };
    char *copy = sen_arena_copy(&parser->tree->arena, sen_arg_from_string(name));
    return rls_make_bytes(sen_rls_check_alloc(parser, copy));
}

static void parse_replaces(struct rls_parser *parser, sen_item_t list, struct rls_rule *rule)
{
    size_t count = 0;
    for (sen_item_t item = sen_item_first(list); item.type; item = sen_item_next(item))
        count++;
    rule->replaces = sen_arena_alloc(&parser->tree->arena, count * sizeof *rule->replaces);
    if (!sen_rls_check_alloc(parser, rule->replaces))
        return;
    for (sen_item_t item = sen_item_first(list); item.type; item = sen_item_next(item)) {
        if (!validate_map(parser, item, replaces_keys))
            continue;
        rls_bytes name = parse_name(parser, item);
        if (name.len == 0)
            sen_rls_report_error(parser, sen_rls_get_member(item, "name"),
                                 "is required in replaces");
        else if (rls_compare_bytes(name, rule->name) == 0)
            sen_rls_report_error(parser, list, "names its own limit, \"%.100s\"",
                                 rls_get_chars(name));
        rule->replaces[rule->replaces_count++] = name;
    }
}

static void parse_rate(struct rls_parser *parser, sen_item_t limit, struct rls_rule *rule)
{
    const char *name = sen_rls_get_text(parser, limit, "unit");
    for (Sen__Unit unit = SEN__UNIT__SECOND; unit < RLS_UNIT_COUNT; unit++)
        if (strcasecmp(name, rls_get_unit_name(unit)) == 0)
            rule->unit = unit;
    if (rule->unlimited && rule->unit)
        sen_rls_report_error(parser, sen_rls_get_member(limit, "unit"), "cannot go with unlimited");
    else if (!rule->unlimited && !rule->unit)
        sen_rls_report_error(
            parser, sen_rls_get_member(limit, "unit"),
            "must be second, minute, hour, day, week, month or year, got \"%.60s\"", name);

    sen_item_t item = sen_rls_get_member(limit, "requests_per_unit");
    if (sen_rls_expect_type(parser, item, SEN_ITEM_SCALAR) &&
        (!sen_item_number(item, &rule->count) || rule->count != trunc(rule->count) ||
         rule->count < 0 || rule->count > UINT32_MAX))
        sen_rls_report_error(parser, item, "must be a whole number from 0 to %u, got %.60s",
                             UINT32_MAX, item.text);
}

static json_t *convert_scalar(sen_item_t item)
{
    double number = 0;
    bool boolean = false;
    if (!item.quoted && sen_item_number(item, &number) && isfinite(number))
        return json_real(number);
    if (!item.quoted && sen_item_bool(item, &boolean))
        return json_boolean(boolean);
    return json_string(item.text);
}

/* Returns NULL if memory ran out or the parser's limits are exceeded. */
static json_t *convert_to_json(struct rls_parser *parser, sen_item_t item)
{
    if (!sen_rls_charge_item(parser, item,
                             rls_make_bytes(item.key).len + rls_make_bytes(item.text).len))
        return nullptr;
    if (item.type == SEN_ITEM_NULL)
        return json_null();
    if (item.type == SEN_ITEM_SCALAR)
        return convert_scalar(item);
    json_t *json = item.type == SEN_ITEM_MAP ? json_object() : json_array();
    for (sen_item_t child = sen_item_first(item); child.type; child = sen_item_next(child)) {
        if ((item.type == SEN_ITEM_MAP
                 ? json_object_set_new(json, child.key, convert_to_json(parser, child))
                 : json_array_append_new(json, convert_to_json(parser, child))) != 0) {
            json_decref(json);
            return nullptr;
        }
    }
    return json;
}

static void parse_rule(struct rls_parser *parser, sen_item_t descriptor, struct rls_node *node)
{
    sen_item_t limit = sen_rls_get_member(descriptor, "rate_limit");
    if (!validate_map(parser, limit, limit_keys))
        return;
    struct rls_rule *rule = sen_rls_define_rule(parser, node);
    if (!rule)
        return;
    rule->shadow_mode = parse_flag(parser, descriptor, "shadow_mode");
    rule->quota_mode = parse_flag(parser, descriptor, "quota_mode");
    rule->detailed_metric = parse_flag(parser, descriptor, "detailed_metric");
    rule->unlimited = parse_flag(parser, limit, "unlimited");
    rule->name = parse_name(parser, limit);
    parse_rate(parser, limit, rule);

    sen_item_t replaces = sen_rls_get_member(limit, "replaces");
    if (sen_rls_expect_type(parser, replaces, SEN_ITEM_LIST))
        parse_replaces(parser, replaces, rule);
    sen_item_t metadata = sen_rls_get_member(descriptor, "metadata");
    if (!sen_rls_expect_type(parser, metadata, SEN_ITEM_MAP))
        return;
    rule->metadata = convert_to_json(parser, metadata);
    if (!parser->limit_exceeded)
        sen_rls_check_alloc(parser, rule->metadata);
}

static struct rls_node *parse_entry(struct rls_parser *parser, sen_item_t descriptor,
                                    struct rls_node *parent)
{
    const char *key = sen_rls_get_text(parser, descriptor, "key");
    const char *value = sen_rls_get_text(parser, descriptor, "value");
    if (!*key) {
        sen_rls_report_error(parser, sen_rls_get_member(descriptor, "key"), "is required");
        return nullptr;
    }
    struct rls_node *node =
        sen_rls_find_child(parser->tree, parent, rls_make_bytes(key), rls_make_bytes(value));
    if (node) {
        sen_rls_report_error(parser, descriptor,
                             "key \"%.100s\" with value \"%.100s\" is also at %s:%u", key, value,
                             node->file_path, node->line);
        return nullptr;
    }
    node = sen_rls_define_node(parser, descriptor, parent, key, value);
    if (!node)
        return nullptr;

    node->value_to_metric = parse_flag(parser, descriptor, "value_to_metric");
    node->shares_counter = parse_flag(parser, descriptor, "share_threshold");
    if (strchr(key, '*') || strchr(value, '*'))
        sen_rls_enable_wildcards(node);
    else if (node->shares_counter)
        sen_rls_report_error(parser, sen_rls_get_member(descriptor, "share_threshold"),
                             "needs a value with a *");
    return node;
}

/* Returns the node with the same path as `node` in `active_rules`, or NULL. */
static const struct rls_node *find_active_node(const struct rls_parser *parser,
                                               const struct rls_node *node)
{
    const struct rls_node *parent =
        node->parent->parent ? find_active_node(parser, node->parent) : &parser->active_rules->root;
    return parent ? sen_rls_find_child(parser->active_rules, parent, node->key, node->value)
                  : nullptr;
}

static sen_item_t get_last_child(sen_item_t container)
{
    sen_item_t last = { 0 };
    for (sen_item_t item = sen_item_first(container); item.type; item = sen_item_next(item))
        last = item;
    return last;
}

/*
 * Templates and generators leave lists blank and omit zeros, and envoyproxy/ratelimit accepts such
 * files. A truncated file looks the same, so an omission at the end of a file is an error if it
 * would change an active limit.
 */
static void report_omission(struct rls_parser *parser, sen_item_t item, bool is_error,
                            const char *effect, const char *fix)
{
    if (is_error)
        sen_rls_report_error(parser, item,
                             "is missing, and the file ends here as if truncated; if %s, %s",
                             effect, fix);
    else
        sen_rls_report_warning(parser, item, "is missing, so %s", effect);
}

static void check_omissions(struct rls_parser *parser, sen_item_t descriptor,
                            const struct rls_node *node, bool ends_file)
{
    const bool may_be_truncated = ends_file && parser->active_rules;
    const struct rls_node *active = may_be_truncated ? find_active_node(parser, node) : nullptr;
    const sen_item_t last = get_last_child(descriptor);
    const sen_item_t limit = sen_rls_get_member(descriptor, "rate_limit");
    const sen_item_t count = sen_rls_get_member(limit, "requests_per_unit");

    if (node->rule && !node->rule->unlimited && !count.type) {
        const bool was_zero =
            active && active->rule && !active->rule->unlimited && active->rule->count == 0;
        report_omission(parser, count,
                        may_be_truncated && !was_zero && strcmp(last.key, "rate_limit") == 0,
                        "every request is blocked", "write requests_per_unit: 0");
    } else if (last.type == SEN_ITEM_NULL &&
               (strcmp(last.key, "rate_limit") == 0 || strcmp(last.key, "descriptors") == 0)) {
        const bool drops_limit =
            active && ((active->rule && !node->rule) ||
                       (active->children.count > 0 && node->children.count == 0));
        if (drops_limit || (!limit.type && node->children.count == 0))
            report_omission(parser, last, drops_limit, "it sets no limit", "remove this line");
    }
}

static void parse_children(struct rls_parser *parser, sen_item_t map, struct rls_node *parent,
                           bool ends_file)
{
    sen_item_t list = sen_rls_get_member(map, "descriptors");
    if (!sen_rls_expect_type(parser, list, SEN_ITEM_LIST))
        return;
    for (sen_item_t item = sen_item_first(list); item.type; item = sen_item_next(item)) {
        struct rls_node *node = validate_map(parser, item, descriptor_keys)
                                    ? parse_entry(parser, item, parent)
                                    : nullptr;
        if (node) {
            const bool is_last =
                ends_file && !sen_item_next(list).type && !sen_item_next(item).type;
            parse_rule(parser, item, node);
            parse_children(parser, item, node, is_last);
            check_omissions(parser, item, node, is_last);
        }
    }
}

void sen_rls_parse_ratelimit_document(struct rls_parser *parser, sen_item_t document)
{
    validate_map(parser, document, top_keys);
    struct rls_node *domain = sen_rls_define_domain(parser, document, false);
    if (!domain)
        return;
    const bool ends_file = !sen_item_next(document).type;
    const sen_item_t descriptors = sen_rls_get_member(document, "descriptors");
    if (!descriptors.type) {
        const struct rls_node *active =
            ends_file && parser->active_rules ? find_active_node(parser, domain) : nullptr;
        report_omission(parser, descriptors, active && active->children.count > 0,
                        "the file sets no limits", "write descriptors: []");
    }
    parse_children(parser, document, domain, ends_file);
}
