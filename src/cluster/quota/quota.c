/* Creating quotas, and counting each call in the token backend or else locally. */
#include "base/error.h"
#include "cluster/quota/local_counter.h"
#include "cluster/token_service.h"
#include "core/engine_impl.h"

#include <inttypes.h>
#include <semaphore.h>
#include <stdio.h>

#define MAX_WINDOW_S (10 * 366 * 86400U)
#define DEFAULT_MAX_KEYS 1000000

/* Stored in a call's `opaque` field while the backend has its request. */
struct __attribute__((may_alias)) pending_call {
    sen_token_request_t request;
    sen_quota_t *quota;
    struct sen_token_service *service;
    sem_t *waiter; /* for a call without `done` */
};

static_assert(sizeof(struct pending_call) <= sizeof((sen_quota_call_t *)0)->opaque);

/* The app may hold any bytes, so the name has its digest. Backends store it: it must not change. */
static void name_counter(sen_quota_t *quota)
{
    const sen_arg_t app = sen_arg_from_string(quota->engine->config.app);
    const XXH128_hash_t digest = XXH3_128bits(app.data, app.size);
    (void)snprintf(quota->name, sizeof quota->name,
                   "quota/%016" PRIx64 "%016" PRIx64 "/w%" PRIu32 "s", digest.high64, digest.low64,
                   quota->config.window_s);
    const sen_arg_t name = { quota->name, strnlen(quota->name, sizeof quota->name) };
    quota->counter =
        (sen_token_counter_t){ .name = quota->name,
                               .name_length = name.size,
                               .hash = sen_hash_bytes(&quota->engine->nodes.secret, name),
                               .family = XXH3_64bits(name.data, name.size) };
}

sen_quota_t *sen_quota_new(sen_engine_t *engine, const sen_quota_config_t *config,
                           sen_error_t *error)
{
    sen_quota_config_t filled = config ? *config : (sen_quota_config_t){ 0 };
    filled.window_s = filled.window_s ? filled.window_s : 1;
    filled.max_keys = filled.max_keys ? filled.max_keys : DEFAULT_MAX_KEYS;
    if (filled.window_s > MAX_WINDOW_S) {
        sen_error_set(error, SEN_ERROR_LIMIT, "window_s: must be at most ten years, got %u",
                      filled.window_s);
        return nullptr;
    }
    sen_quota_t *quota = calloc(1, sizeof *quota);
    if (!quota) {
        sen_set_out_of_memory(error);
        return nullptr;
    }
    const uint64_t period_ns = filled.window_s * SEN_NS_PER_SECOND;
    quota->engine = engine;
    quota->config = filled;
    quota->window = sen_make_window_limit(period_ns, 1, false, SEN_QUOTA_MAX);
    quota->active_key_window = sen_make_window_limit(2 * period_ns, 2, false, SEN_QUOTA_MAX);
    sen_keyed_state_init(&quota->keys, &engine->keyed_states, SEN_QUOTA_PAIR_COUNT, nullptr);
    name_counter(quota);
    return quota;
}

void sen_quota_free(sen_quota_t *quota)
{
    if (quota)
        sen_keyed_state_free(&quota->keys);
    free(quota);
}

static void complete_call(sen_quota_call_t *call, sen_token_result_t result,
                          const sen_token_answer_t *answer)
{
    struct pending_call *pending = (void *)call->opaque;
    sen_token_request_t *request = &pending->request;
    if (result != SEN_TOKEN_UNAVAILABLE) {
        sen_apply_backend_answer(pending->quota, call, request->wall_ns,
                                 result == SEN_TOKEN_GRANTED, answer->remaining);
        return;
    }

    sen_fetch_add_relaxed(&pending->service->fallback_count, 1);
    sen_count_quota_locally(pending->quota, call, request->wall_ns, answer);
    if (request->mode == SEN_TOKEN_CHARGE || (request->mode == SEN_TOKEN_TAKE && call->granted)) {
        request->mode = SEN_TOKEN_REPORT;
        sen_call_backend(&pending->service->backend, request, &(sen_token_answer_t){ 0 });
    }
}

static void on_answer(void *user, sen_token_result_t result, const sen_token_answer_t *answer)
{
    sen_quota_call_t *call = user;
    struct pending_call *pending = (void *)call->opaque;
    complete_call(call, result, answer);
    if (pending->waiter)
        sem_post(pending->waiter);
    else
        call->done(call);
}

static sen_token_request_t make_request(sen_quota_t *quota, const sen_quota_call_t *call)
{
    sen_token_request_t request = { .counter = quota->counter,
                                    .limit = quota->window,
                                    .mode = sen_get_token_mode(call),
                                    .n = sen_min(call->n, SEN_MAX_PERMITS),
                                    .now_ns = sen_clock_read_coarse(&quota->engine->clock),
                                    .wall_ns = sen_read_quota_clock(quota) };
    request.counter.value = call->key.data ? call->key : SEN_EMPTY_ARG;
    request.limit.capacity = sen_min(call->limit, SEN_QUOTA_MAX);
    return request;
}

static bool count_in_backend(struct sen_token_service *service, sen_quota_t *quota,
                             sen_quota_call_t *call)
{
    const sen_backend_t *backend = &service->backend;
    struct pending_call *pending = (void *)call->opaque;
    sen_token_request_t *request = &pending->request;
    sen_token_answer_t answer;
    *pending = (struct pending_call){ make_request(quota, call), quota, service, nullptr };
    /* A refund has no answer, so a peek follows it. */
    if (request->mode == SEN_TOKEN_REFUND) {
        sen_call_backend(backend, request, &answer);
        request->mode = SEN_TOKEN_PEEK;
        request->n = 0;
    }

    const sen_token_result_t result = sen_call_backend(backend, request, &answer);
    if (result != SEN_TOKEN_ASK) {
        complete_call(call, result, &answer);
        return true;
    }
    if (call->done) {
        backend->ask(backend->self, request, on_answer, call);
        return false;
    }

    sem_t answered;
    sem_init(&answered, 0, 0);
    pending->waiter = &answered;
    backend->ask(backend->self, request, on_answer, call);
    while (sem_wait(&answered) != 0) {
    }
    pending->waiter = nullptr;
    sem_destroy(&answered);
    return true;
}

bool sen_quota_count(sen_quota_t *quota, sen_quota_call_t *call)
{
    struct sen_token_service *service = sen_find_token_service(quota->engine);
    if (service)
        return count_in_backend(service, quota, call);
    sen_count_quota_locally(quota, call, sen_read_quota_clock(quota), nullptr);
    return true;
}

size_t sen_quota_keys(sen_quota_t *quota)
{
    pthread_mutex_lock(quota->keys.lock);
    const size_t count = quota->keys.table.count;
    pthread_mutex_unlock(quota->keys.lock);
    return count;
}
