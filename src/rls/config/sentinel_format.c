/* The format of Sentinel's token server: each descriptor is a list of exact entries and a count. */
#include "rls/config/rule_parser.h"

#include <math.h>

/* Sentinel ignores unknown keys, so deployed files may have some. They only cause a warning. */
static bool validate_map(struct rls_parser *parser, sen_item_t map, const char *first_key,
                         const char *second_key)
{
    const char *const keys[] = { first_key, second_key, nullptr };
    if (!sen_rls_expect_type(parser, map, SEN_ITEM_MAP))
        return false;
    for (sen_item_t member = sen_item_first(map); member.type; member = sen_item_next(member))
        if (!sen_rls_is_listed(member.key, keys))
            sen_rls_report_unknown_key(parser, SEN_LOG_WARNING, member, keys,
                                       "is ignored in a file of Sentinel's format");
    return true;
}

static const char *get_required_text(struct rls_parser *parser, sen_item_t map, const char *key)
{
    const char *text = sen_rls_get_text(parser, map, key);
    if (text[strspn(text, " \t\r\n")] != '\0')
        return text;
    sen_rls_report_error(parser, sen_rls_get_member(map, key), "is required");
    return nullptr;
}

static struct rls_node *parse_resource(struct rls_parser *parser, sen_item_t resource,
                                       struct rls_node *parent)
{
    if (!validate_map(parser, resource, "key", "value"))
        return nullptr;
    const char *key = get_required_text(parser, resource, "key");
    const char *value = get_required_text(parser, resource, "value");
    if (!key || !value)
        return nullptr;
    struct rls_node *node =
        sen_rls_find_child(parser->tree, parent, rls_make_bytes(key), rls_make_bytes(value));
    return node ? node : sen_rls_define_node(parser, resource, parent, key, value);
}

static double parse_count(struct rls_parser *parser, sen_item_t descriptor)
{
    sen_item_t item = sen_rls_get_member(descriptor, "count");
    double count = 0;
    if (!item.type)
        sen_rls_report_error(parser, item, "is required");
    else if (sen_rls_expect_type(parser, item, SEN_ITEM_SCALAR) &&
             (!sen_item_number(item, &count) || !isfinite(count) || count < 0))
        sen_rls_report_error(parser, item, "must be a number >= 0, got %.60s", item.text);
    return count;
}

static void parse_descriptor(struct rls_parser *parser, sen_item_t descriptor,
                             struct rls_node *node)
{
    if (!validate_map(parser, descriptor, "resources", "count"))
        return;
    double count = parse_count(parser, descriptor);
    sen_item_t resources = sen_rls_get_member(descriptor, "resources");
    sen_item_t resource = sen_item_first(resources);
    if (resources.type != SEN_ITEM_LIST || !resource.type) {
        sen_rls_report_error(parser, resources, "must list at least one key with its value");
        return;
    }
    for (; node && resource.type; resource = sen_item_next(resource))
        node = parse_resource(parser, resource, node);
    if (!node)
        return;

    if (node->rule)
        sen_rls_report_warning(parser, resources,
                               "are those of an earlier descriptor, whose count of %g "
                               "this one replaces",
                               node->rule->count);
    else if (!sen_rls_define_rule(parser, node))
        return;
    node->rule->count = count;
    node->rule->unit = SEN__UNIT__SECOND;
    node->rule->is_sentinel_format = true;
}

void sen_rls_parse_sentinel_document(struct rls_parser *parser, sen_item_t document)
{
    validate_map(parser, document, "domain", "descriptors");
    struct rls_node *domain = sen_rls_define_domain(parser, document, true);
    sen_item_t descriptors = sen_rls_get_member(document, "descriptors");
    if (!domain || !sen_rls_expect_type(parser, descriptors, SEN_ITEM_LIST))
        return;
    for (sen_item_t item = sen_item_first(descriptors); item.type; item = sen_item_next(item))
        parse_descriptor(parser, item, domain);
}
