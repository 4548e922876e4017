/* Building a response's statuses, overall code and headers. */
#include "rls/service/response.h"

#include "base/integer.h"

/* Returns NULL if memory ran out. */
static Sen__DescriptorStatus *build_status(struct sen_arena *arena,
                                           const struct rls_descriptor_check *check)
{
    struct status_storage {
        Sen__DescriptorStatus status;
        Sen__RateLimit limit;
        Sen__Duration reset;
    } *storage = sen_arena_alloc(arena, sizeof *storage);
    if (!storage)
        return nullptr;
    *storage = (struct status_storage){ SEN__DESCRIPTOR_STATUS__INIT, SEN__RATE_LIMIT__INIT,
                                        SEN__DURATION__INIT };
    Sen__DescriptorStatus *status = &storage->status;
    status->code = RLS_OK;
    if (!check->has_counter) {
        status->limit_remaining = check->rule ? UINT32_MAX : 0;
        return status;
    }

    const sen_quota_call_t *call = &check->call;
    storage->limit.requests_per_unit = (uint32_t)sen_min(call->limit, UINT32_MAX);
    storage->limit.unit = check->unit;
    storage->limit.name = check->rule->name;
    storage->reset.seconds = (int64_t)((call->reset_ms + 999) / 1000);
    status->current_limit = &storage->limit;
    status->duration_until_reset = &storage->reset;
    status->limit_remaining = call->granted ? (uint32_t)sen_min(call->remaining, UINT32_MAX) : 0;
    status->code = call->granted || check->rule->shadow_mode ? RLS_OK : RLS_OVER_LIMIT;
    return status;
}

static bool is_quota_mode(const struct rls_decision *decision,
                          const struct rls_descriptor_check *check)
{
    return decision->service->settings->quota_mode || (check->rule && check->rule->quota_mode);
}

/* One exceeded limit blocks a request, but quotas block it only when all are exhausted. */
static bool is_request_blocked(const struct rls_decision *decision)
{
    size_t quota_count = 0;
    size_t exhausted_count = 0;
    for (size_t i = 0; i < decision->request->n_descriptors; i++) {
        const struct rls_descriptor_check *check = &decision->checks[i];
        bool is_over = decision->response.statuses[i]->code == RLS_OVER_LIMIT;
        if (is_over && !is_quota_mode(decision, check))
            return true;
        quota_count += is_quota_mode(decision, check) && !(check->rule && check->rule->unlimited);
        exhausted_count += is_over;
    }
    return quota_count > 0 && exhausted_count == quota_count;
}

/* Returns the last status that blocked the request, or else the first with the least remaining. */
static const Sen__DescriptorStatus *find_tightest_status(const struct rls_decision *decision)
{
    const Sen__DescriptorStatus *tightest = nullptr;
    for (size_t i = 0; i < decision->request->n_descriptors; i++) {
        const struct rls_descriptor_check *check = &decision->checks[i];
        const Sen__DescriptorStatus *status = decision->response.statuses[i];
        if (check->has_counter &&
            (!tightest || status->limit_remaining < tightest->limit_remaining ||
             (status->code == RLS_OVER_LIMIT && !is_quota_mode(decision, check))))
            tightest = status;
    }
    return tightest;
}

static bool add_headers(struct rls_decision *decision)
{
    enum { HEADER_COUNT = 3 };
    const Sen__DescriptorStatus *status = find_tightest_status(decision);
    if (!status)
        return true;
    struct {
        Sen__HeaderValue *list[HEADER_COUNT];
        Sen__HeaderValue headers[HEADER_COUNT];
        char digits[HEADER_COUNT][sizeof "4294967295"];
    } *storage = sen_arena_alloc(decision->arena, sizeof *storage);
    if (!storage)
        return false;

    const uint32_t values[HEADER_COUNT] = { status->current_limit->requests_per_unit,
                                            status->limit_remaining,
                                            (uint32_t)status->duration_until_reset->seconds };
    for (size_t i = 0; i < HEADER_COUNT; i++) {
        (void)snprintf(storage->digits[i], sizeof storage->digits[i], "%u", values[i]);
        storage->headers[i] = (Sen__HeaderValue)SEN__HEADER_VALUE__INIT;
        storage->headers[i].key = rls_make_bytes(decision->service->settings->header_names[i]);
        storage->headers[i].value = rls_make_bytes(storage->digits[i]);
        storage->list[i] = &storage->headers[i];
    }
    decision->response.response_headers_to_add = storage->list;
    decision->response.n_response_headers_to_add = HEADER_COUNT;
    return true;
}

struct rls_status sen_rls_build_response(struct rls_decision *decision)
{
    if (decision->status.code != RLS_STATUS_OK)
        return decision->status;
    struct rls_service *service = decision->service;
    const struct rls_settings *settings = service->settings;
    const Sen__RateLimitRequest *request = decision->request;
    Sen__RateLimitResponse *response = &decision->response;

    *response = (Sen__RateLimitResponse)SEN__RATE_LIMIT_RESPONSE__INIT;
    response->n_statuses = request->n_descriptors;
    response->statuses =
        sen_arena_alloc(decision->arena, request->n_descriptors * sizeof(Sen__DescriptorStatus *));
    if (!response->statuses)
        return RLS_OUT_OF_MEMORY;
    for (size_t i = 0; i < request->n_descriptors; i++) {
        struct rls_descriptor_check *check = &decision->checks[i];
        if (!(response->statuses[i] = build_status(decision->arena, check)))
            return RLS_OUT_OF_MEMORY;
        if (check->has_counter)
            sen_rls_record_hits(&service->metrics, check->rule, request->descriptors[i],
                                &check->call);
        if (check->has_counter && check->call.degraded)
            rls_count_event(service, RLS_DESCRIPTOR_DEGRADED);
    }

    bool is_blocked = is_request_blocked(decision);
    response->overall_code = is_blocked && !settings->shadow_mode ? RLS_OVER_LIMIT : RLS_OK;
    if (is_blocked && settings->shadow_mode)
        rls_count_event(service, RLS_REQUEST_SHADOWED);
    rls_count_event(service, RLS_REQUEST_DECIDED);
    if (settings->access_log)
        sen_rls_write_access_log(decision);
    if (settings->dynamic_metadata && !sen_rls_build_metadata(decision))
        return RLS_OUT_OF_MEMORY;
    return !settings->response_headers || add_headers(decision) ? RLS_SUCCESS : RLS_OUT_OF_MEMORY;
}
