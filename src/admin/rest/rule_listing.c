/* REST: listing rules, and getting one. */
#include "admin/rest/rule_listing.h"

#include "admin/active_rules.h"
#include "admin/handlers.h"
#include "admin/rest/pagination.h"
#include "admin/rule_json.h"

#include <sentinel/load.h>

#include <inttypes.h>
#include <stdio.h>

static int parse_if_match(sen_admin_request_t *request, struct sen_rule_selector *selector)
{
    const char *tag = sen_http_get_header(&request->http, "If-Match");
    char digits[24];
    int64_t revision = 0;

    if (!tag || strcmp(tag, "*") == 0)
        return 0;
    tag += strspn(tag, "W/\"");
    (void)snprintf(digits, sizeof digits, "%.*s", (int)strcspn(tag, "\""), tag);
    if (!sen_parse_integer(digits, &revision) || revision == 0)
        return sen_reject(request, 400, "revision", "If-Match: must be a revision");
    selector->options.revision = (uint64_t)revision;
    return 0;
}

int sen_parse_rule_selector(sen_admin_request_t *request, struct sen_rule_selector *selector)
{
    const char *kind = request->path_arguments[0] ? request->path_arguments[0] : "";
    const char *id = request->path_arguments[1];
    char name[32];

    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(kind, "/"), kind);
    *selector =
        (struct sen_rule_selector){ .kind = sen_kind_named(name),
                                    .options.source = sen_admin_parameter(request, "source") };
    if (*kind && selector->kind == SEN_KIND_ANY)
        return sen_reject(request, 404, "kind", "kind: must be %s, got \"%s\"",
                          sen_list_kind_names().text, name);
    if (id && !sen_parse_integer(id, &selector->id))
        return sen_reject(request, 400, "id", "id: must be an integer");
    return parse_if_match(request, selector);
}

struct rule_listing {
    struct sen_active_rules active;
    const sen_rule_t **unmatched; /* they match no known resource; sorted by compare_patterns */
    size_t unmatched_count;
};

static int compare_patterns(const void *left, const void *right)
{
    const sen_rule_t *a = *(const sen_rule_t *const *)left;
    const sen_rule_t *b = *(const sen_rule_t *const *)right;

    if (a->regex != b->regex)
        return a->regex - b->regex;
    if (a->partial_match != b->partial_match)
        return a->partial_match - b->partial_match;
    return strcmp(a->resource ? a->resource : "", b->resource ? b->resource : "");
}

static int load_listing(struct rule_listing *listing, sen_admin_request_t *request)
{
    const sen_rules_t *unmatched =
        sen_request_adopt_rules(request, sen_rules_unmatched(request->engine, &request->error));
    if (!unmatched || sen_active_rules_load(&listing->active, request) != 0)
        return -1;
    listing->unmatched_count = sen_rules_count(unmatched);
    listing->unmatched = sen_request_alloc(request, listing->unmatched_count, sizeof(void *));
    if (!listing->unmatched)
        return -1;
    for (size_t i = 0; i < listing->unmatched_count; i++)
        listing->unmatched[i] = &sen_rules_array(unmatched)[i];
    qsort(listing->unmatched, listing->unmatched_count, sizeof(void *), compare_patterns);
    return 0;
}

static json_t *annotate_rule(const struct rule_listing *listing, const sen_rule_t *rule)
{
    const bool is_unmatched = bsearch(&rule, listing->unmatched, listing->unmatched_count,
                                      sizeof(void *), compare_patterns);

    return sen_json_merge(sen_rule_to_json(rule),
                          json_pack("{s:I, s:b, s:b}", "revision",
                                    (json_int_t)sen_rules_revision(rule, 1, rule->kind), "writable",
                                    sen_is_source_writable(&listing->active, rule->source),
                                    "unmatched", is_unmatched));
}

static bool is_selected(const struct sen_rule_selector *selector, const sen_rule_t *rule)
{
    return (selector->kind == SEN_KIND_ANY || selector->kind == rule->kind) &&
           (!selector->options.source || strcmp(selector->options.source, rule->source) == 0);
}

int sen_reply_with_rules(sen_admin_request_t *request, const struct sen_rule_selector *selector)
{
    struct rule_listing listing;
    const char *source = selector->options.source;
    struct sen_pagination page;

    if (sen_pagination_init(&page, request) != 0 || load_listing(&listing, request) != 0)
        return -1;
    if (source && !json_object_get(listing.active.sources, source))
        return sen_reject(request, 404, "source", "%s: no such source", source);
    for (size_t i = 0; i < sen_rules_count(listing.active.list); i++) {
        const sen_rule_t *rule = listing.active.sorted[i];
        if (is_selected(selector, rule) &&
            sen_pagination_accept(&page, sen_arg_from_string(rule->resource)))
            sen_pagination_add(&page, annotate_rule(&listing, rule));
    }

    /* "partial" and "source" keep a PUT of this listing from deleting the rules that it omits. */
    const bool is_partial = (page.search && *page.search) || page.item_count < page.match_count;
    request->revision = sen_get_list_revision(listing.active.list, selector->kind);
    json_auto_t *fields = json_pack("{s:I, s:o*}", "revision", (json_int_t)request->revision,
                                    "partial", is_partial ? json_true() : nullptr);
    if (!fields ||
        (source && json_object_set_new(fields, "source", sen_json_from_string(source)) != 0))
        page.items.failed = true;
    return sen_pagination_reply(&page, request, "rules", fields);
}

int sen_reply_with_rule(sen_admin_request_t *request, const struct sen_rule_selector *selector)
{
    struct rule_listing listing;
    const struct sen_active_kind *group = &listing.active.kinds[selector->kind];
    const sen_rule_t *found = nullptr;

    if (load_listing(&listing, request) != 0)
        return -1;
    /* If several sources have the id, the write target's rule is preferred. */
    for (size_t i = 0; selector->id != 0 && i < group->count; i++) {
        const sen_rule_t *rule = group->rules[i];
        if (rule->id == selector->id && is_selected(selector, rule) &&
            (!found || (group->write_target && strcmp(group->write_target, rule->source) == 0)))
            found = rule;
    }
    if (!found)
        return sen_reject(request, 404, "id", "no %s rule has the id %" PRId64,
                          sen_kind_name(selector->kind), selector->id);
    request->revision = sen_rules_revision(found, 1, found->kind);
    return sen_reply_json(request, annotate_rule(&listing, found));
}

int sen_rest_get_rules(sen_admin_request_t *request)
{
    struct sen_rule_selector selector;

    if (sen_parse_rule_selector(request, &selector) != 0)
        return -1;
    return request->path_arguments[1] ? sen_reply_with_rule(request, &selector)
                                      : sen_reply_with_rules(request, &selector);
}
