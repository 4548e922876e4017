/* Attaching a token backend to an engine, running its hooks, and reporting its status. */
#include "cluster/token_service.h"

#include "base/error.h"
#include "cluster/remote_check.h"
#include "core/engine_impl.h"
#include "core/extension.h"
#include "core/rule_manager.h"

#include <stdio.h>

static bool attach_limiter(struct sen_remote_factory *factory, struct sen_rule_limiter *limiter,
                           struct sen_compile_context *context, uint64_t *identity)
{
    limiter->ops = &sen_remote_limiter_ops;
    return sen_create_remote_limiter(sen_container_of(factory, struct sen_token_service, factory),
                                     limiter, context, identity);
}

static void init_service(void *state, sen_engine_t *engine)
{
    struct sen_token_service *service = state;
    service->engine = engine;
    service->factory.attach = attach_limiter;
}

static void finish_backend(void *state)
{
    struct sen_token_service *service = state;
    if (atomic_exchange(&service->is_attached, false) && service->backend.finish)
        service->backend.finish(service->backend.self);
}

static void prepare_fork(void *state)
{
    struct sen_token_service *service = state;
    service->is_forking = sen_load_acquire(&service->is_attached);
    if (service->is_forking && service->backend.before_fork)
        service->backend.before_fork(service->backend.self);
}

static void finish_fork(void *state, bool is_child)
{
    struct sen_token_service *service = state;
    if (is_child)
        sen_store_relaxed(&service->is_suspended, service->is_forking);
    if (service->is_forking && service->backend.after_fork)
        service->backend.after_fork(service->backend.self, is_child);
}

/* In a read section. Returns the number of `requests` that it has set, at most SEN_EXPECTED_MAX. */
static size_t list_named_counters(const struct sen_rule_set *rule_set,
                                  sen_token_request_t *requests)
{
    size_t count = 0;
    for (size_t i = 0; i < rule_set->named_resource_count && count < SEN_EXPECTED_MAX; i++) {
        const struct sen_slot_chain *chain = sen_get_chain(rule_set->named_resources[i]);
        for (const struct sen_rule_limiter *limiter = sen_slot_chain_get_first_limiter(chain);
             limiter && count < SEN_EXPECTED_MAX; limiter = limiter->next) {
            const struct sen_remote_limiter *remote = limiter->remote;
            if (remote && remote->counter.named)
                requests[count++] =
                    (sen_token_request_t){ .counter = remote->counter, .limit = remote->limit };
        }
    }
    return count;
}

static void send_expected_counters(void *state)
{
    struct sen_token_service *service = state;
    sen_token_request_t requests[SEN_EXPECTED_MAX];
    if (!sen_load_acquire(&service->is_attached) || !service->backend.expect)
        return;
    struct sen_thread_record *thread = sen_begin_read_section();
    const size_t count =
        list_named_counters(sen_load_acquire(&service->engine->rules.current), requests);
    service->backend.expect(service->backend.self, requests, count);
    sen_end_read_section(thread);
}

static void resume_backend(void *state)
{
    struct sen_token_service *service = state;
    if (!atomic_exchange(&service->is_suspended, false))
        return;
    if (service->backend.resume)
        service->backend.resume(service->backend.self);
    send_expected_counters(service);
}

static const struct sen_extension_type token_service_extension = {
    .state_size = sizeof(struct sen_token_service),
    .init = init_service,
    .after_stop = finish_backend,
    .before_fork = prepare_fork,
    .after_fork = finish_fork,
    .resume = resume_backend,
    .on_rules_loaded = send_expected_counters,
};

struct sen_token_service *sen_find_token_service(sen_engine_t *engine)
{
    struct sen_token_service *service = sen_find_extension(engine, &token_service_extension);
    return service && sen_load_acquire(&service->is_attached) ? service : nullptr;
}

int sen_cluster_use(sen_engine_t *engine, const sen_backend_t *backend, sen_error_t *error)
{
    if (!backend->decide || !backend->release || !backend->status)
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "a token backend needs decide, release and status");
    struct sen_token_service *service =
        sen_get_or_create_extension(engine, &token_service_extension);
    if (!service)
        return sen_set_out_of_memory(error);
    if (atomic_exchange(&service->is_claimed, true))
        return sen_error_set(error, SEN_ERROR_CONFLICT, "the engine has a token backend already");
    service->backend = *backend;
    if (!sen_recompile_rules(engine, &service->factory)) {
        atomic_store(&service->is_claimed, false);
        return sen_set_out_of_memory(error);
    }
    sen_store_release(&service->is_attached, true);
    send_expected_counters(service);
    return 0;
}

static uint64_t count_cluster_rules(sen_engine_t *engine)
{
    uint64_t count = 0;
    struct sen_thread_record *thread = sen_begin_read_section();
    struct sen_rule_iterator iterator = { .rule_set = sen_load_acquire(&engine->rules.current) };
    for (const struct sen_resolved_rule *rule; (rule = sen_next_rule(&iterator));)
        count += rule->definition->cluster_mode;
    sen_end_read_section(thread);
    return count;
}

void sen_cluster_status(sen_engine_t *engine, sen_cluster_status_t *status)
{
    *status = (sen_cluster_status_t){ .backend = "none" };
    struct sen_token_service *service = sen_find_token_service(engine);
    if (service) {
        service->backend.status(service->backend.self, status);
        status->fallbacks = sen_load_relaxed(&service->fallback_count);
    }
    status->rules = count_cluster_rules(engine);
    if (!service && status->rules > 0) {
        status->degraded = true;
        (void)snprintf(status->last_error, sizeof status->last_error,
                       "no token backend is attached, so clusterMode rules count in each process");
    }
}
