/* Validating a request, matching its descriptors, and running their quota calls. */
#include "rls/service/decision.h"

static struct rls_status validate_request(const Sen__RateLimitRequest *request)
{
    if (request->domain.len == 0)
        return RLS_STATUS(UNKNOWN, "rate limit domain must not be empty");
    if (request->n_descriptors == 0)
        return RLS_STATUS(UNKNOWN, "rate limit descriptor list must not be empty");
    if (request->n_descriptors > RLS_MAX_DESCRIPTORS)
        return RLS_STATUS(RESOURCE_EXHAUSTED, "a request has at most 1024 descriptors");
    for (size_t i = 0; i < request->n_descriptors; i++) {
        const Sen__RateLimitOverride *limit = request->descriptors[i]->limit;
        if (limit && (limit->unit == SEN__UNIT__UNKNOWN || (unsigned)limit->unit >= RLS_UNIT_COUNT))
            return RLS_STATUS(INVALID_ARGUMENT, "a limit override has no known unit");
    }
    return RLS_SUCCESS;
}

/* A varint length precedes each part, so that different descriptors have different keys. */
static uint8_t *append_key_part(uint8_t *cursor, rls_bytes part)
{
    size_t length = part.len;
    for (; length >= 0x80; length >>= 7)
        *cursor++ = (uint8_t)(length | 0x80);
    *cursor++ = (uint8_t)length;
    return mempcpy(cursor, rls_get_chars(part), part.len);
}

static bool build_counter_key(struct rls_decision *decision,
                              const Sen__RateLimitDescriptor *descriptor,
                              struct rls_descriptor_check *check)
{
    enum { MAX_VARINT_SIZE = 5 };
    const rls_bytes domain = decision->request->domain;
    const struct rls_node *path[RLS_MAX_DEPTH + 1];
    const size_t depth = check->rule->node->depth;
    sen_rls_get_node_path(check->rule->node, path);

    size_t size = MAX_VARINT_SIZE + domain.len;
    for (size_t i = 0; i < descriptor->n_entries; i++) {
        const Sen__Entry *entry = descriptor->entries[i];
        size += 2 * MAX_VARINT_SIZE + entry->key.len + entry->value.len;
        if (i < depth && path[i + 1]->shares_counter)
            size += path[i + 1]->key.len + path[i + 1]->value.len;
    }
    uint8_t *key = sen_arena_alloc(decision->arena, size);
    if (!key)
        return false;

    uint8_t *cursor = append_key_part(key, domain);
    for (size_t i = 0; i < descriptor->n_entries; i++) {
        const struct rls_node *shared =
            i < depth && path[i + 1]->shares_counter ? path[i + 1] : nullptr;
        cursor = append_key_part(cursor, shared ? shared->key : descriptor->entries[i]->key);
        cursor = append_key_part(cursor, shared ? shared->value : descriptor->entries[i]->value);
    }
    check->call.key = (sen_arg_t){ key, (size_t)(cursor - key) };
    return true;
}

static void on_quota_call_done(sen_quota_call_t *call)
{
    struct rls_decision *decision = call->user;
    if (--decision->pending_count == 0)
        decision->on_ready(decision->user);
}

static bool prepare_quota_call(struct rls_decision *decision,
                               const Sen__RateLimitDescriptor *descriptor,
                               struct rls_descriptor_check *check)
{
    const struct rls_rule *rule = check->rule;
    const uint32_t addend = decision->request->hits_addend;
    const Sen__RateLimitOverride *override = descriptor->limit;
    const double count = override ? override->requests_per_unit : rule->count;

    check->has_counter = true;
    check->hit_count =
        descriptor->hits_addend ? descriptor->hits_addend->value : addend + (addend == 0);
    check->unit = override ? override->unit : rule->unit;
    check->call = (sen_quota_call_t){
        .limit = count < (double)SEN_QUOTA_MAX ? (uint64_t)count : SEN_QUOTA_MAX,
        .done = decision->on_ready ? on_quota_call_done : nullptr,
        .user = decision,
    };
    return build_counter_key(decision, descriptor, check);
}

static int compare_names(const void *a, const void *b)
{
    return rls_compare_bytes(*(const rls_bytes *)a, *(const rls_bytes *)b);
}

/* Clears each `rule` whose name is in the `replaces` of a rule that the request matched. */
static bool drop_replaced_rules(struct rls_decision *decision, size_t name_count)
{
    struct rls_descriptor_check *end = decision->checks + decision->request->n_descriptors;
    rls_bytes *names = sen_arena_alloc(decision->arena, name_count * sizeof *names);
    if (!names)
        return false;
    rls_bytes *cursor = names;
    for (const struct rls_descriptor_check *check = decision->checks; check < end; check++)
        for (size_t i = 0; check->rule && i < check->rule->replaces_count; i++)
            *cursor++ = check->rule->replaces[i];
    qsort(names, name_count, sizeof *names, compare_names);
    for (struct rls_descriptor_check *check = decision->checks; check < end; check++)
        if (check->rule && !check->rule->unlimited &&
            bsearch(&check->rule->name, names, name_count, sizeof *names, compare_names))
            check->rule = nullptr;
    return true;
}

static bool match_descriptors(struct rls_decision *decision)
{
    const Sen__RateLimitRequest *request = decision->request;
    const struct rls_node *domain = sen_rls_find_child(decision->rules, &decision->rules->root,
                                                       request->domain, (rls_bytes){ 0 });
    if (!domain)
        rls_count_event(decision->service, RLS_UNKNOWN_DOMAIN);
    decision->checks =
        sen_arena_alloc(decision->arena, request->n_descriptors * sizeof *decision->checks);
    if (!decision->checks)
        return false;

    size_t replaced_count = 0;
    for (size_t i = 0; i < request->n_descriptors; i++) {
        const Sen__RateLimitDescriptor *descriptor = request->descriptors[i];
        struct rls_descriptor_check *check = &decision->checks[i];
        check->has_counter = check->skip_charge = false;
        check->rule = !domain ? nullptr
                      : descriptor->limit
                          ? domain->rule
                          : sen_rls_match_descriptor(decision->rules, domain, descriptor);
        replaced_count += check->rule ? check->rule->replaces_count : 0;
    }
    if (replaced_count && !drop_replaced_rules(decision, replaced_count))
        return false;
    for (size_t i = 0; i < request->n_descriptors; i++) {
        struct rls_descriptor_check *check = &decision->checks[i];
        if (check->rule && !check->rule->unlimited &&
            !prepare_quota_call(decision, request->descriptors[i], check))
            return false;
    }
    return true;
}

static void select_quota_mode(const struct rls_decision *decision,
                              struct rls_descriptor_check *check, bool is_refund)
{
    sen_quota_call_t *call = &check->call;
    call->n = check->hit_count;
    if (decision->stage == RLS_PEEKING || (check->skip_charge && !is_refund)) {
        call->mode = SEN_QUOTA_PEEK;
        call->n = check->skip_charge || is_refund ? 0 : check->hit_count;
    } else if (is_refund) {
        call->mode = SEN_QUOTA_REFUND;
    } else {
        call->mode = check->rule->is_sentinel_format ? SEN_QUOTA_TAKE : SEN_QUOTA_CHARGE;
    }
}

/* Returns whether all calls are complete. The extra 1 in `pending_count` defers `on_ready`. */
static bool start_quota_calls(struct rls_decision *decision)
{
    const Sen__RateLimitRequest *request = decision->request;
    size_t completed_count = 1;
    sen_store_release(&decision->pending_count, request->n_descriptors + 1);
    for (size_t i = 0; i < request->n_descriptors; i++) {
        struct rls_descriptor_check *check = &decision->checks[i];
        if (check->has_counter)
            select_quota_mode(decision, check, request->descriptors[i]->is_negative_hits);
        completed_count += !check->has_counter ||
                           sen_quota_count(decision->service->quotas[check->unit], &check->call);
    }
    return atomic_fetch_sub(&decision->pending_count, completed_count) == completed_count;
}

/* If the peek found a descriptor over its limit, those within their limits are not charged. */
static void skip_charges_if_over(struct rls_decision *decision)
{
    const Sen__RateLimitRequest *request = decision->request;
    struct rls_descriptor_check *checks = decision->checks;
    bool is_over = false;
    for (size_t i = 0; i < request->n_descriptors; i++)
        is_over |= checks[i].has_counter && !checks[i].call.granted &&
                   !checks[i].rule->shadow_mode && !request->descriptors[i]->is_negative_hits;
    for (size_t i = 0; is_over && i < request->n_descriptors; i++)
        checks[i].skip_charge = checks[i].has_counter && checks[i].call.granted;
}

bool sen_rls_advance_decision(struct rls_decision *decision)
{
    if (decision->stage == RLS_MATCHING) {
        decision->status = validate_request(decision->request);
        if (decision->status.code == RLS_STATUS_OK && !match_descriptors(decision))
            decision->status = RLS_OUT_OF_MEMORY;
        if (decision->status.code != RLS_STATUS_OK)
            return true;
        bool peek_first =
            decision->service->settings->peek_before_charge && decision->request->n_descriptors > 1;
        decision->stage = peek_first ? RLS_PEEKING : RLS_COUNTING;
        if (!start_quota_calls(decision))
            return false;
    }
    if (decision->stage != RLS_PEEKING)
        return true;
    skip_charges_if_over(decision);
    decision->stage = RLS_COUNTING;
    return start_quota_calls(decision);
}

void sen_rls_decision_free(struct rls_decision *decision)
{
    sen_arena_free(&decision->metadata_arena);
    sen_rls_release_rules(decision->rules);
}
