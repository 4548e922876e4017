/*
 * Each CPU has a stripe with a preallocated page of causes. A caller whose stripe is locked tries
 * the next one, so none waits. The drain swaps in an empty page.
 */
#include "admin/metrics/block_collector.h"

#include "base/hash.h"
#include "base/hash_table.h"
#include "base/integer.h"

#include <sched.h>
#include <sys/sysinfo.h>

#define MIN_STRIPES 8
#define MAX_STRIPES 64
#define MAX_DETAIL_SIZE 256

struct cause_page {
    struct sen_block_cause *last_cause; /* consecutive blocks usually have the same cause */
    size_t used_size;
    uint64_t dropped_count;
    struct sen_hash_table table; /* has the fixed capacity of a full page */
    char *bytes;                 /* the causes, in the order of their first block */
};

struct cause_stripe {
    alignas(128) atomic_bool is_locked; /* guards `page`; set with acquire, cleared with release */
    struct cause_page page;
    struct cause_page drained_page; /* used only by the draining thread */
};

struct sen_block_collector {
    struct sen_hash_secret secret;
    size_t page_size;
    size_t stripe_mask;
    _Atomic uint64_t contended_count; /* blocked calls that found every stripe locked */
    struct cause_stripe stripes[];
};

/* Compares the fields that identify a rule to a reader; a pointer would not survive a reload. */
static bool is_same_rule(const sen_rule_t *a, const sen_rule_t *b)
{
    if (!a || !b)
        return a == b;
    return a->id == b->id && a->count == b->count && a->grade == b->grade &&
           a->stat_interval_ms == b->stat_interval_ms && a->param_idx == b->param_idx &&
           a->strategy == b->strategy &&
           (a->limit_app && b->limit_app ? strcmp(a->limit_app, b->limit_app) == 0
                                         : a->limit_app == b->limit_app);
}

static sen_arg_t truncate_detail(const sen_block_event_t *event)
{
    return (sen_arg_t){ event->detail.data, sen_min(event->detail.size, MAX_DETAIL_SIZE) };
}

static bool is_cause_of(const struct sen_block_cause *cause, const sen_block_event_t *event)
{
    const sen_block_event_t *stored = &cause->event;

    return stored->verdict == event->verdict && stored->shadow == event->shadow &&
           sen_bytes_equal(event->resource, stored->resource.data, stored->resource.size) &&
           sen_bytes_equal(event->origin, stored->origin.data, stored->origin.size) &&
           sen_bytes_equal(truncate_detail(event), stored->detail.data, stored->detail.size) &&
           is_same_rule(stored->rule, event->rule);
}

bool sen_block_cause_equals(const struct sen_block_cause *a, const struct sen_block_cause *b)
{
    return a->hash == b->hash && is_cause_of(a, &b->event);
}

static uint64_t hash_event(const struct sen_hash_secret *secret, const sen_block_event_t *event)
{
    const uint64_t hashes[] = { sen_hash_bytes(secret, event->resource),
                                sen_hash_bytes(secret, event->origin),
                                sen_hash_bytes(secret, truncate_detail(event)), event->verdict };
    return sen_hash_bytes(secret, (sen_arg_t){ hashes, sizeof hashes });
}

#define RULE_STRINGS(rule)                                                                         \
    { &(rule)->resource, &(rule)->source, &(rule)->runtime_key, &(rule)->limit_app,                \
      &(rule)->ref_resource }
#define RULE_STRING_COUNT 5

static size_t measure_cause(const sen_block_event_t *event)
{
    size_t size = sizeof(struct sen_block_cause) + event->resource.size + event->origin.size +
                  truncate_detail(event).size;

    if (event->rule) {
        const char *const *strings[] = RULE_STRINGS(event->rule);
        for (size_t i = 0; i < RULE_STRING_COUNT; i++)
            size += *strings[i] ? strlen(*strings[i]) + 1 : 0;
    }
    return (size + alignof(struct sen_block_cause) - 1) & ~(alignof(struct sen_block_cause) - 1);
}

static sen_arg_t copy_bytes(char **cursor, sen_arg_t bytes)
{
    const sen_arg_t copy = { *cursor, bytes.size };

    if (bytes.size > 0)
        *cursor = mempcpy(*cursor, bytes.data, bytes.size);
    return copy;
}

static void init_cause(struct sen_block_cause *cause, const sen_block_event_t *event, uint64_t hash,
                       size_t size)
{
    char *cursor = cause->strings;

    *cause = (struct sen_block_cause){ .event = *event, .hash = hash, .size = size };
    cause->event.resource = copy_bytes(&cursor, event->resource);
    cause->event.origin = copy_bytes(&cursor, event->origin);
    cause->event.detail = copy_bytes(&cursor, truncate_detail(event));
    if (!event->rule)
        return;

    cause->event.rule = &cause->rule;
    cause->rule = *event->rule;
    cause->rule.items = nullptr;
    cause->rule.item_count = 0;
    const char **strings[] = RULE_STRINGS(&cause->rule);
    for (size_t i = 0; i < RULE_STRING_COUNT; i++) {
        if (*strings[i])
            *strings[i] =
                copy_bytes(&cursor, (sen_arg_t){ *strings[i], strlen(*strings[i]) + 1 }).data;
    }
}

struct sen_block_cause *sen_block_cause_copy(const struct sen_block_cause *cause)
{
    struct sen_block_cause *copy = malloc(cause->size);

    if (copy)
        init_cause(copy, &cause->event, cause->hash, cause->size);
    return copy;
}

static bool has_key(const uint64_t *item, const void *event)
{
    return is_cause_of(sen_container_of(item, struct sen_block_cause, hash), event);
}

static struct sen_block_cause *find_cause(const struct cause_page *page,
                                          const sen_block_event_t *event, uint64_t hash)
{
    uint64_t *item = sen_hash_table_find(&page->table, hash, has_key, event);
    return item ? sen_container_of(item, struct sen_block_cause, hash) : nullptr;
}

static void record_in_page(const struct sen_block_collector *collector, struct cause_page *page,
                           const sen_block_event_t *event)
{
    if (page->last_cause && is_cause_of(page->last_cause, event)) {
        page->last_cause->event.count += event->count;
        return;
    }
    const uint64_t hash = hash_event(&collector->secret, event);
    if ((page->last_cause = find_cause(page, event, hash))) {
        page->last_cause->event.count += event->count;
        return;
    }
    const size_t size = measure_cause(event);
    if (size > collector->page_size - page->used_size) {
        page->dropped_count += event->count;
        return;
    }
    page->last_cause = (void *)(page->bytes + page->used_size);
    page->used_size += size;
    init_cause(page->last_cause, event, hash, size);
    sen_hash_table_insert(&page->table, &page->last_cause->hash);
}

static bool try_lock_stripe(struct cause_stripe *stripe)
{
    return !atomic_exchange_explicit(&stripe->is_locked, true, memory_order_acquire);
}

void sen_block_collector_record(void *user, const sen_block_event_t *event)
{
    struct sen_block_collector *collector = user;
    const size_t cpu = (size_t)sched_getcpu();

    for (size_t i = 0; i <= collector->stripe_mask; i++) {
        struct cause_stripe *stripe = &collector->stripes[(cpu + i) & collector->stripe_mask];
        if (try_lock_stripe(stripe)) {
            record_in_page(collector, &stripe->page, event);
            sen_store_release(&stripe->is_locked, false);
            return;
        }
    }
    sen_fetch_add_relaxed(&collector->contended_count, event->count);
}

/* Moves the counts of `cause` out of the drained pages of the stripes from `first_stripe` on. */
static void merge_duplicates(struct sen_block_collector *collector, size_t first_stripe,
                             struct sen_block_cause *cause)
{
    for (size_t i = first_stripe; i <= collector->stripe_mask; i++) {
        const struct cause_page *page = &collector->stripes[i].drained_page;
        struct sen_block_cause *duplicate =
            page->used_size > 0 ? find_cause(page, &cause->event, cause->hash) : nullptr;
        if (duplicate) {
            cause->event.count += duplicate->event.count;
            duplicate->event.count = 0;
        }
    }
}

uint64_t sen_block_collector_drain(struct sen_block_collector *collector,
                                   sen_block_cause_visitor_t *visit, void *user)
{
    uint64_t dropped_count = atomic_exchange(&collector->contended_count, 0);

    for (size_t i = 0; i <= collector->stripe_mask; i++) {
        struct cause_stripe *stripe = &collector->stripes[i];
        while (!try_lock_stripe(stripe))
            sched_yield();
        const struct cause_page filled_page = stripe->page;
        stripe->page = stripe->drained_page;
        sen_store_release(&stripe->is_locked, false);
        stripe->drained_page = filled_page;
    }

    for (size_t i = 0; i <= collector->stripe_mask; i++) {
        struct cause_page *page = &collector->stripes[i].drained_page;
        for (size_t offset = 0; offset < page->used_size;) {
            struct sen_block_cause *cause = (void *)(page->bytes + offset);
            offset += cause->size;
            if (cause->event.count == 0)
                continue;
            merge_duplicates(collector, i + 1, cause);
            visit(user, cause);
        }
        dropped_count += page->dropped_count;
        sen_hash_table_reset(&page->table);
        *page = (struct cause_page){ .table = page->table, .bytes = page->bytes };
    }
    return dropped_count;
}

/* The memory is not touched, and so not resident, until causes fill it. */
static bool allocate_page(struct cause_page *page, size_t page_size)
{
    page->bytes = malloc(page_size);
    return page->bytes &&
           sen_hash_table_init_fixed(&page->table, page_size / sizeof(struct sen_block_cause));
}

struct sen_block_collector *sen_block_collector_new(size_t page_size)
{
    size_t stripe_count = MIN_STRIPES;
    while (stripe_count < sen_min((size_t)get_nprocs_conf(), MAX_STRIPES))
        stripe_count *= 2;
    const size_t size =
        sizeof(struct sen_block_collector) + stripe_count * sizeof(struct cause_stripe);
    struct sen_block_collector *collector =
        aligned_alloc(alignof(struct sen_block_collector), size);
    if (!collector)
        return nullptr;
    memset(collector, 0, size);
    collector->page_size = page_size;
    collector->stripe_mask = stripe_count - 1;

    bool ok = sen_init_hash_secret(&collector->secret);
    for (size_t i = 0; ok && i < stripe_count; i++)
        ok = allocate_page(&collector->stripes[i].page, page_size) &&
             allocate_page(&collector->stripes[i].drained_page, page_size);
    if (!ok)
        sen_block_collector_free(collector);
    return ok ? collector : nullptr;
}

void sen_block_collector_free(struct sen_block_collector *collector)
{
    for (size_t i = 0; collector && i <= collector->stripe_mask; i++) {
        struct cause_stripe *stripe = &collector->stripes[i];
        sen_hash_table_clear(&stripe->page.table);
        sen_hash_table_clear(&stripe->drained_page.table);
        free(stripe->page.bytes);
        free(stripe->drained_page.bytes);
    }
    free(collector);
}
