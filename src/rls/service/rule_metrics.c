/* Counting each rule's hits, for Prometheus and for the console. */
#include "rls/service/rule_metrics.h"

#include "base/integer.h"
#include "core/stats.h"

enum metric { TOTAL, WITHIN, NEAR, OVER, SHADOW, REFUNDED, METRIC_COUNT };

static const struct {
    const char *name;
    const char *help;
} families[] = {
    [TOTAL] = { "ratelimit_service_rate_limit_total_hits", "Hits that matched the rule." },
    [WITHIN] = { "ratelimit_service_rate_limit_within_limit", "Hits of calls within the limit." },
    [NEAR] = { "ratelimit_service_rate_limit_near_limit", "Hits in the last part of the limit." },
    [OVER] = { "ratelimit_service_rate_limit_over_limit", "Hits past the limit." },
    [SHADOW] = { "ratelimit_service_rate_limit_shadow_mode", "Hits past a shadow limit." },
    [REFUNDED] = { "ratelimit_service_rate_limit_total_negative_hits", "Hits that were refunded." },
};

/* Beyond this many entries named by request values, hits are counted on their rule's entry. */
enum { MAX_DETAILED_ENTRIES = 10000 };

/* The first parts of a name become the labels domain, key1 and key2. */
enum { LABELLED_PART_COUNT = 3 };

struct metric_name {
    rls_bytes text;
    uint16_t part_ends[LABELLED_PART_COUNT];
};

struct rls_rule_metrics {
    uint64_t hash;
    struct metric_name name;
    size_t reference_count;
    bool is_pinned; /* a request has used it, so it has a reference that is never released */
    _Atomic uint64_t values[METRIC_COUNT];
};

static int compare_names(const struct metric_name *a, const struct metric_name *b)
{
    const int order = a->part_ends[0] - b->part_ends[0];
    return order ? order : rls_compare_bytes(a->text, b->text);
}

static void append_part(rls_bytes *text, const char *separator, rls_bytes part)
{
    if (*separator && text->len < SEN_NAME_MAX)
        text->data[text->len++] = (uint8_t)*separator;
    size_t size = sen_min(part.len, SEN_NAME_MAX - text->len);
    memcpy(text->data + text->len, rls_get_chars(part), size);
    text->len += size;
}

/* `name` starts empty, with a buffer. A NULL `descriptor` gives the name of `rule` itself. */
static void build_name(struct metric_name *name, const struct rls_rule *rule,
                       const Sen__RateLimitDescriptor *descriptor)
{
    const struct rls_node *path[RLS_MAX_DEPTH + 1] = { 0 };
    sen_rls_get_node_path(rule->node, path);
    size_t depth = descriptor ? descriptor->n_entries : rule->node->depth;
    for (size_t i = 0; i <= depth && name->text.len < SEN_NAME_MAX; i++) {
        const struct rls_node *node = i <= rule->node->depth ? path[i] : nullptr;
        const Sen__Entry *entry = descriptor && i > 0 ? descriptor->entries[i - 1] : nullptr;
        if (node && (node->shares_counter || !(rule->detailed_metric || node->value_to_metric)))
            entry = nullptr;
        if (!entry && !node)
            break;
        rls_bytes value = entry ? entry->value : node->value;
        append_part(&name->text, i ? "." : "", entry ? entry->key : node->key);
        append_part(&name->text, value.len ? "_" : "", value);
        for (size_t part = i; part < LABELLED_PART_COUNT; part++)
            name->part_ends[part] = (uint16_t)name->text.len;
    }
}

static struct rls_rule_metrics *get_entry(const uint64_t *item)
{
    return sen_container_of(item, struct rls_rule_metrics, hash);
}

static bool has_name(const uint64_t *item, const void *name)
{
    return compare_names(&get_entry(item)->name, name) == 0;
}

/* The caller holds the lock. A new entry has no references. */
static struct rls_rule_metrics *get_or_create_entry(struct rls_metrics_table *table,
                                                    const struct metric_name *name, bool may_create)
{
    const uint64_t hash =
        sen_hash_bytes(&table->secret, (sen_arg_t){ name->text.data, name->text.len });
    const uint64_t *item = sen_hash_table_find(&table->entries, hash, has_name, name);
    if (item)
        return get_entry(item);
    if (!may_create || !sen_hash_table_reserve(&table->entries, nullptr))
        return nullptr;
    struct rls_rule_metrics *entry = calloc(1, sizeof *entry + name->text.len);
    if (!entry)
        return nullptr;
    entry->hash = hash;
    entry->name = *name;
    entry->name.text.data = memcpy(entry + 1, name->text.data, name->text.len);
    sen_hash_table_insert(&table->entries, &entry->hash);
    return entry;
}

bool sen_rls_attach_metrics(struct rls_metrics_table *table, struct rls_rule_tree *rules)
{
    for (struct rls_node *node = rules->root.next; node; node = node->next) {
        if (!node->rule)
            continue;
        uint8_t buffer[SEN_NAME_MAX];
        struct metric_name name = { .text.data = buffer };
        build_name(&name, node->rule, nullptr);
        pthread_mutex_lock(&table->lock);
        node->rule->metrics = get_or_create_entry(table, &name, true);
        if (node->rule->metrics)
            node->rule->metrics->reference_count++;
        pthread_mutex_unlock(&table->lock);
        if (!node->rule->metrics)
            return false;
    }
    return true;
}

static void release_entry(struct rls_metrics_table *table, struct rls_rule_metrics *entry)
{
    pthread_mutex_lock(&table->lock);
    if (--entry->reference_count == 0) {
        sen_hash_table_remove(&table->entries, &entry->hash);
        free(entry);
    }
    pthread_mutex_unlock(&table->lock);
}

void sen_rls_detach_metrics(struct rls_metrics_table *table, struct rls_rule_tree *rules)
{
    for (struct rls_node *node = rules->root.next; node; node = node->next)
        if (node->rule && node->rule->metrics)
            release_entry(table, node->rule->metrics);
}

rls_bytes sen_rls_get_rule_name(const struct rls_rule *rule)
{
    return rule->metrics->name.text;
}

/* An entry named by request values is pinned, so that it can be used outside the lock. */
static struct rls_rule_metrics *select_entry(struct rls_metrics_table *table,
                                             const struct rls_rule *rule,
                                             const Sen__RateLimitDescriptor *descriptor)
{
    bool is_detailed = rule->detailed_metric;
    for (const struct rls_node *node = rule->node; node->parent; node = node->parent)
        is_detailed |= node->value_to_metric;
    if (!is_detailed)
        return rule->metrics;

    uint8_t buffer[SEN_NAME_MAX];
    struct metric_name name = { .text.data = buffer };
    build_name(&name, rule, descriptor);
    pthread_mutex_lock(&table->lock);
    struct rls_rule_metrics *entry =
        get_or_create_entry(table, &name, table->detailed_count < MAX_DETAILED_ENTRIES);
    if (entry && !entry->is_pinned) {
        table->detailed_count += entry->reference_count == 0;
        entry->reference_count++;
        entry->is_pinned = true;
    }
    pthread_mutex_unlock(&table->lock);
    return entry ? entry : rule->metrics;
}

static void add_hits(struct rls_rule_metrics *entry, enum metric metric, uint64_t hits)
{
    if (hits)
        sen_fetch_add_relaxed(&entry->values[metric], hits);
}

void sen_rls_record_hits(struct rls_metrics_table *table, const struct rls_rule *rule,
                         const Sen__RateLimitDescriptor *descriptor, const sen_quota_call_t *call)
{
    if (call->n == 0)
        return;
    struct rls_rule_metrics *entry = select_entry(table, rule, descriptor);
    if (call->mode == SEN_QUOTA_REFUND) {
        add_hits(entry, REFUNDED, call->n);
        return;
    }

    /* Sentinel blocks all hits of a call; envoyproxy/ratelimit counts only the excess as over. */
    uint64_t over = !call->granted && rule->is_sentinel_format ? call->n : call->excess;
    uint64_t margin = call->limit - (uint64_t)((double)call->limit * table->near_limit_ratio);
    add_hits(entry, TOTAL, call->n);
    add_hits(entry, WITHIN, call->granted ? call->n : 0);
    add_hits(entry, NEAR, sen_min(sen_saturating_sub(margin, call->remaining), call->n - over));
    add_hits(entry, OVER, over);
    add_hits(entry, SHADOW, rule->shadow_mode ? over : 0);

    const rls_bytes name = sen_rls_get_rule_name(rule);
    const uint64_t pass_count = call->granted || rule->shadow_mode ? call->n : 0;
    const struct sen_call_counts counts = { pass_count, call->n - pass_count, .slot_name = "rls" };
    sen_record_calls(table->engine, (sen_arg_t){ name.data, name.len }, &counts);
}

/* The label's value is the part of `text` between the separator at index `dot` and `end`. */
static sen_label_t make_label(const char *name, const char *text, size_t dot, size_t end)
{
    return end > dot + 1 ? (sen_label_t){ name, text + dot + 1, end - dot - 1 }
                         : (sen_label_t){ name, "", 0 };
}

static void write_sample(sen_metrics_t *output, struct rls_rule_metrics *entry, enum metric metric)
{
    const struct metric_name *name = &entry->name;
    const char *text = rls_get_chars(name->text);
    uint64_t value = sen_load_relaxed(&entry->values[metric]);
    bool is_domain = name->text.len == name->part_ends[0];
    if (value == 0 && (is_domain || metric >= SHADOW))
        return;
    const sen_label_t labels[] = {
        { "domain", text, name->part_ends[0] },
        make_label("key1", text, name->part_ends[0], name->part_ends[1]),
        make_label("key2", text, name->part_ends[1], name->part_ends[2]),
        make_label("rule", text, name->part_ends[0], name->text.len),
    };
    sen_metrics_sample(output, labels, sizeof labels / sizeof *labels, (double)value);
}

static int compare_items(const void *a, const void *b)
{
    return compare_names(&get_entry(*(uint64_t *const *)a)->name,
                         &get_entry(*(uint64_t *const *)b)->name);
}

/* Formats outside the lock, because calls with detailed metrics take it. */
void sen_rls_write_rule_metrics(struct rls_metrics_table *table, sen_metrics_t *output)
{
    size_t count = 0;
    pthread_mutex_lock(&table->lock);
    uint64_t **items = calloc(table->entries.count + 1, sizeof *items);
    struct sen_hash_table_iterator iterator = sen_hash_table_iterate(&table->entries);
    for (; items && (items[count] = sen_hash_table_next(&iterator)); count++)
        get_entry(items[count])->reference_count++;
    pthread_mutex_unlock(&table->lock);

    if (items)
        qsort(items, count, sizeof *items, compare_items);
    for (enum metric metric = TOTAL; metric < METRIC_COUNT; metric++) {
        sen_metrics_family(output, families[metric].name, SEN_METRIC_COUNTER,
                           families[metric].help);
        for (size_t i = 0; i < count; i++)
            write_sample(output, get_entry(items[i]), metric);
    }
    for (size_t i = 0; i < count; i++)
        release_entry(table, get_entry(items[i]));
    free(items);
}

int sen_rls_metrics_table_init(struct rls_metrics_table *table, sen_engine_t *engine,
                               double near_limit_ratio, sen_error_t *error)
{
    table->engine = engine;
    table->near_limit_ratio = near_limit_ratio;
    pthread_mutex_init(&table->lock, nullptr);
    if (!sen_init_hash_secret(&table->secret))
        return sen_error_set(error, SEN_ERROR_IO, "cannot read random bytes: %m");
    return 0;
}

void sen_rls_metrics_table_free(struct rls_metrics_table *table)
{
    sen_hash_table_free_items(&table->entries, offsetof(struct rls_rule_metrics, hash));
}
