/* Finding the rules in a document: in sections, outside any section, or in Envoy's config. */
#include "rules/dialects/dialects.h"

#include "rules/list.h"

enum { MAX_UNKNOWN_KEYS = 10000, KIND_NAMES_SIZE = 256 };

/* sentinel-golang's sections for flow rules that limit concurrency. */
static const char isolation_keys[] = "isolation isolationRules";

/* Spring's files and the dashboard's replies nest rules under these. */
static const char wrapper_keys[] = "rules spring cloud sentinel data";

static const char unimplemented_keys[] = "gateway gatewayRules gatewayFlow gatewayFlowRules gwFlow "
                                         "gwApiGroup outlier outlierRules";

static const char envoy_keys[] = "staticResources listeners listenerFilters typedConfig resources";

struct rule_search {
    struct sen_parse_context *context;
    struct sen_diagnostics *diagnostics;
    size_t list_count; /* of the expected kind */
    size_t envoy_limit_count;
    size_t unknown_key_count;
    bool is_counting; /* rules are counted in rule_count, and not read */
    size_t rule_count;
    uint32_t excess_line;                  /* of the first entry past SEN_RULES_MAX, or 0 */
    const struct sen_element *cold_factor; /* Spring's default for all rules, or NULL */
};

/* Reports a problem with a member outside the rules. `format` must be a string literal. */
#define REPORT_MEMBER(search, code, member, format, ...)                                           \
    sen_report_problem((search)->diagnostics, code, (member)->line, (member)->key,                 \
                       "%.80s: " format, (member)->key __VA_OPT__(, ) __VA_ARGS__)

/* Lists the kinds from `first`, as in "system, authority or param". */
static const char *format_kind_names(sen_kind_t first, char buffer[KIND_NAMES_SIZE])
{
    buffer[0] = '\0';
    for (sen_kind_t kind = first; kind < SEN_KIND_COUNT; kind++) {
        const size_t length = strlen(buffer);
        const char *separator = kind + 1 < SEN_KIND_COUNT ? ", " : " or ";
        (void)snprintf(buffer + length, KIND_NAMES_SIZE - length, "%s%s",
                       kind > first ? separator : "", sen_kind_name(kind));
    }
    return buffer;
}

/* Returns SEN_KIND_ANY if `key` is not the key of a section. */
static sen_kind_t get_section_kind(const char *key)
{
    for (sen_kind_t kind = SEN_KIND_FLOW; kind < SEN_KIND_COUNT; kind++)
        if (sen_key_matches_any(key, sen_rule_kinds[kind].section_aliases))
            return kind;
    return sen_key_matches_any(key, isolation_keys) ? SEN_KIND_FLOW : sen_kind_named(key);
}

/* Returns whether the options allow `kind`. If not, and `rules` is not empty, that is an error. */
static bool check_kind(struct rule_search *search, sen_kind_t kind, const struct sen_element *rules)
{
    const sen_kind_t expected = search->diagnostics->options.kind;
    if (expected == SEN_KIND_ANY || expected == kind)
        return true;
    if (sen_element_get_first(rules))
        sen_report_problem(search->diagnostics, SEN_ERROR_INVALID, rules->line, nullptr,
                           "%s rules, where only %s rules are expected", sen_kind_name(kind),
                           sen_kind_name(expected));
    return false;
}

static void count_rules(struct rule_search *search, const struct sen_element *rules)
{
    const struct sen_element *entry = nullptr;
    while (!search->excess_line && (entry = sen_element_next_entry(rules, entry))) {
        search->rule_count += sen_count_entry_rules(entry);
        if (search->rule_count > SEN_RULES_MAX)
            search->excess_line = entry->line;
    }
}

/* `rules` is a list of rules, or a single rule. */
static void read_rules(struct rule_search *search, const struct sen_element *rules,
                       const char *section, sen_kind_t kind)
{
    if (search->is_counting) {
        count_rules(search, rules);
        return;
    }
    search->list_count++;
    search->context->kind_mask |= 1U << kind;
    const bool is_isolation = sen_key_matches_any(section, isolation_keys);
    const sen_field_t *cold_factor_field = sen_field_named(kind, "warmUpColdFactor");
    const struct sen_element *entry = nullptr;
    size_t index = 0;
    while (!search->diagnostics->stopped && (entry = sen_element_next_entry(rules, entry))) {
        struct sen_parsed_rule parsed = { .rule.kind = kind,
                                          .diagnostics = search->diagnostics,
                                          .context = search->context,
                                          .section = section,
                                          .index = index++,
                                          .is_isolation = is_isolation,
                                          .line = entry->line };
        if (cold_factor_field)
            sen_store_field(&parsed, cold_factor_field, nullptr, search->cold_factor);
        sen_read_entry(&parsed, entry);
    }
}

static void read_envoy(struct rule_search *search, const struct sen_element *root)
{
    const size_t previous_count = search->envoy_limit_count;
    if (!search->is_counting)
        sen_read_envoy(search->context, root, &search->envoy_limit_count);
    if (search->envoy_limit_count > previous_count)
        check_kind(search, SEN_KIND_FLOW, root);
}

static bool is_envoy_object(const struct sen_element *map)
{
    return sen_element_find_member(map, "statPrefix typedConfig listenerFilters filterChains");
}

/* A list of Envoy filters may start with filters that have only a name. */
static bool is_envoy_list(const struct sen_element *list)
{
    const struct sen_element *entry = list->type == SEN_ITEM_LIST ? list->first : nullptr;
    while (entry && !is_envoy_object(entry) && sen_element_find_member(entry, "name") &&
           !sen_is_rule_object(entry))
        entry = entry->next;
    return is_envoy_object(entry);
}

static void read_bare_rules(struct rule_search *search, const struct sen_element *rules)
{
    sen_kind_t kind = search->diagnostics->options.kind;
    char names[KIND_NAMES_SIZE];
    if (search->is_counting) {
        count_rules(search, rules);
    } else if (rules->type == SEN_ITEM_LIST && !rules->first) {
        search->list_count++;
        search->context->kind_mask |= 1U << kind;
    } else if (is_envoy_list(rules)) {
        read_envoy(search, rules);
    } else if (kind != SEN_KIND_ANY || (kind = sen_infer_rule_kind(rules)) != SEN_KIND_ANY) {
        read_rules(search, rules, sen_kind_name(kind), kind);
    } else {
        sen_report_problem(search->diagnostics, SEN_ERROR_INVALID, rules->line, "count",
                           "cannot tell what kind of rules these are: a flow rule needs a count; "
                           "for another kind, name it, or put the rules under %s",
                           format_kind_names(SEN_KIND_DEGRADE, names));
    }
}

static bool contains_rules(const struct sen_element *member)
{
    const struct sen_element *list = sen_element_find_member(member, "rules");
    list = list ? list : member;
    return list->type == SEN_ITEM_LIST && sen_is_rule_object(list->first) &&
           sen_infer_rule_kind(list) != SEN_KIND_ANY;
}

/* Returns whether `member` only defines anchors, or has a key that marks it as ignorable. */
static bool is_ignorable(const struct sen_element *member)
{
    if (member->is_anchored || member->key[0] == '$' || strncmp(member->key, "x-", 2) == 0)
        return true;
    /* A misnamed section may have an anchor on its first rule. */
    const struct sen_element *child = sen_element_get_first(member);
    return child && child->is_anchored && !contains_rules(member);
}

static bool contains_only_anchors(const struct sen_element *member)
{
    const struct sen_element *child = sen_element_get_first(member);
    while (child && child->is_anchored)
        child = child->next;
    return !child && sen_element_get_first(member);
}

enum key_scope { AT_TOP_LEVEL, IN_SECTION, AMONG_OTHER_SETTINGS };

static void report_unknown_key(struct rule_search *search, const struct sen_element *member,
                               enum key_scope scope)
{
    if (is_ignorable(member))
        return;
    if (++search->unknown_key_count > MAX_UNKNOWN_KEYS) {
        sen_report_problem(search->diagnostics, SEN_ERROR_LIMIT, member->line, nullptr,
                           "more than %d unknown keys around the rules", MAX_UNKNOWN_KEYS);
        search->diagnostics->stopped = true;
        return;
    }
    struct sen_suggestion suggestion = { 0 };
    for (sen_kind_t kind = SEN_KIND_FLOW; kind < SEN_KIND_COUNT; kind++) {
        sen_update_suggestion(&suggestion, member->key, sen_rule_kinds[kind].name);
        sen_update_suggestion(&suggestion, member->key, sen_rule_kinds[kind].section_aliases);
    }
    sen_update_suggestion(&suggestion, member->key, isolation_keys);

    char names[KIND_NAMES_SIZE];
    if (suggestion.word[0] && scope != IN_SECTION)
        REPORT_MEMBER(search, SEN_ERROR_INVALID, member, "unknown key; did you mean \"%s\"?",
                      suggestion.word);
    else if (contains_only_anchors(member))
        return;
    else if (contains_rules(member))
        REPORT_MEMBER(search, SEN_ERROR_INVALID, member,
                      "holds rules, but is not a section; move them under a top-level %s, or "
                      "begin the key with x- to skip them",
                      format_kind_names(SEN_KIND_FLOW, names));
    else if (scope != AMONG_OTHER_SETTINGS)
        REPORT_MEMBER(search, SEN_WARNING, member, "unknown key; ignored");
}

/* Records Spring's coldFactor if `map` has one. Returns that member, or NULL. */
static const struct sen_element *read_cold_factor(struct rule_search *search,
                                                  const struct sen_element *map)
{
    const struct sen_element *member = sen_element_find_member(map, "coldFactor");
    if (sen_element_is(member, SEN_ITEM_SCALAR))
        search->cold_factor = member;
    return member;
}

/* A section may be a map of settings, with its list under `rules`. Returns NULL if it has none. */
static const struct sen_element *unwrap_section(struct rule_search *search,
                                                const struct sen_element *section)
{
    const struct sen_element *rules = sen_element_find_member(section, "rules");
    if (!rules && sen_is_rule_object(section))
        return section;
    const struct sen_element *cold_factor = read_cold_factor(search, section);
    if (!rules && !cold_factor)
        return section;
    for (const struct sen_element *member = section->first; member; member = member->next) {
        if (member == rules || member == cold_factor)
            continue;
        if (rules && sen_key_matches(member->key, "rules"))
            sen_report_duplicate_key(search->diagnostics, member, rules);
        else
            report_unknown_key(search, member, IN_SECTION);
    }
    return rules;
}

static void read_section(struct rule_search *search, const struct sen_element *map,
                         const struct sen_element *member, sen_kind_t kind)
{
    /* flow_rules is a duplicate of flowRules, but not of flow. */
    const struct sen_element *first = map->first;
    while (!sen_are_keys_equivalent(first->key, member->key))
        first = first->next;
    if (first != member) {
        if (!member->is_inherited)
            sen_report_duplicate_key(search->diagnostics, member, first);
        return;
    }

    const struct sen_element *rules = unwrap_section(search, member);
    if (sen_element_is(rules, SEN_ITEM_NULL))
        REPORT_MEMBER(search, SEN_WARNING, member, "has no value; an empty list is []");
    else if (rules && check_kind(search, kind, rules))
        read_rules(search, rules, member->key, kind);
}

static bool has_section(const struct sen_element *map)
{
    for (const struct sen_element *member = map->first; member; member = member->next)
        if (get_section_kind(member->key) != SEN_KIND_ANY)
            return true;
    return false;
}

/* Returns whether `element` is a list of rules, or one rule, outside any section. */
static bool is_bare(const struct sen_element *element)
{
    return element->type == SEN_ITEM_LIST ||
           (element->type == SEN_ITEM_MAP && !has_section(element) && sen_is_rule_object(element));
}

static bool is_wrapper(const struct sen_element *member)
{
    return sen_key_matches_any(member->key, wrapper_keys) ||
           strcmp(member->key, "spring.cloud.sentinel") == 0;
}

static void read_map(struct rule_search *search, const struct sen_element *map, bool is_top_level)
{
    /* The other keys of Envoy's configuration get no warning. */
    const enum key_scope scope = is_top_level && !sen_element_find_member(map, envoy_keys)
                                     ? AT_TOP_LEVEL
                                     : AMONG_OTHER_SETTINGS;
    const struct sen_element *cold_factor = read_cold_factor(search, map);
    for (const struct sen_element *member = map->first; member && !search->diagnostics->stopped;
         member = member->next) {
        const sen_kind_t kind = get_section_kind(member->key);
        const bool has_children = sen_element_get_first(member) != nullptr;
        /* A server's error reply has an empty `data` too, and must not clear the rules. */
        if (sen_key_matches(member->key, "data") && !has_children)
            continue;
        if (kind != SEN_KIND_ANY)
            read_section(search, map, member, kind);
        else if (is_wrapper(member) && is_bare(member))
            read_bare_rules(search, member);
        else if (is_wrapper(member) && member->type == SEN_ITEM_MAP)
            read_map(search, member, false);
        else if (sen_key_matches_any(member->key, envoy_keys))
            read_envoy(search, member);
        else if (is_top_level && has_children &&
                 sen_key_matches_any(member->key, unimplemented_keys))
            REPORT_MEMBER(search, SEN_ERROR_INVALID, member, "these rules are not implemented");
        else if (member != cold_factor)
            report_unknown_key(search, member, scope);
    }
}

/* `element` is a root, or the value of a wrapper key. */
static const struct sen_element *find_rules_in(const struct sen_element *element, sen_kind_t kind)
{
    if (is_bare(element))
        return kind == SEN_KIND_ANY ? element : nullptr;
    const struct sen_element *found = nullptr;
    for (const struct sen_element *member = sen_element_get_first(element); member && !found;
         member = member->next) {
        const struct sen_element *rules = sen_element_find_member(member, "rules");
        if (is_wrapper(member))
            found = find_rules_in(member, kind);
        else if (kind != SEN_KIND_ANY && get_section_kind(member->key) == kind &&
                 !sen_key_matches_any(member->key, isolation_keys))
            found = rules ? rules : member;
    }
    return found;
}

const struct sen_element *sen_find_rules(const struct sen_element *root, sen_kind_t kind)
{
    const struct sen_element *found = nullptr;
    for (; root && !found; root = root->next)
        found = find_rules_in(root, kind);
    return found;
}

/* Returns whether every document is empty. */
static bool read_roots(struct rule_search *search)
{
    const struct sen_element *first = search->context->tree.first;
    bool is_empty = true;
    for (const struct sen_element *root = first; root && !search->diagnostics->stopped;
         root = root->next) {
        is_empty &= root->type == SEN_ITEM_NULL;
        if (is_bare(root))
            read_bare_rules(search, root);
        else if ((is_envoy_object(root) || sen_element_find_member(root, "@type")) &&
                 !has_section(root))
            read_envoy(search, root);
        else if (root->type == SEN_ITEM_MAP)
            read_map(search, root, true);
        else if (root->type == SEN_ITEM_SCALAR && first->next)
            sen_report_problem(search->diagnostics, SEN_ERROR_INVALID, root->line, nullptr,
                               "this document is plain text, not rules");
    }
    return is_empty;
}

/* Counting first saves the time and memory of reading SEN_RULES_MAX rules before the error. */
static bool check_rule_count(struct sen_parse_context *context)
{
    struct sen_diagnostics discarded = { 0 };
    struct rule_search search = { .context = context,
                                  .diagnostics = &discarded,
                                  .is_counting = true };
    if (context->tree.value_count > SEN_RULES_MAX)
        read_roots(&search);
    return !search.excess_line ||
           sen_report_too_many_rules(context->tree.diagnostics, search.excess_line);
}

void sen_read_documents(struct sen_parse_context *context)
{
    struct rule_search search = { .context = context, .diagnostics = context->tree.diagnostics };
    if (!check_rule_count(context))
        return;
    const bool is_empty = read_roots(&search);
    if (search.list_count + search.envoy_limit_count > 0 || search.diagnostics->error_count > 0)
        return;
    char names[KIND_NAMES_SIZE];
    sen_report_problem(search.diagnostics, SEN_ERROR_INVALID, 0, nullptr,
                       "%s: expected a list of rules, lists under %s, or Envoy's local rate limit; "
                       "to clear the rules, write []",
                       is_empty ? "the document is empty" : "no rules were found",
                       format_kind_names(SEN_KIND_FLOW, names));
}
