/* The method table, and the handlers of ShouldRateLimit and of the health checks. */
#include "rls/grpc/methods.h"

#include "rls/service/json_mapping.h"
#include "rls/service/response.h"

/* Runs on the thread that received the last reply from Redis. */
static void enqueue_call(void *user)
{
    struct rls_call *call = user;
    struct rls_loop_context *context = call->context;
    pthread_mutex_lock(&context->lock);
    call->next = context->resume_queue;
    context->resume_queue = call;
    if (!call->next)
        uv_async_send(&context->wakeup);
    pthread_mutex_unlock(&context->lock);
}

void sen_rls_resume_call(struct rls_call *call)
{
    struct rls_decision *decision = &call->decision;
    call->is_pending = !sen_rls_advance_decision(decision);
    if (call->is_pending)
        return;
    struct rls_status status = sen_rls_build_response(decision);
    if (decision->metadata) {
        decision->response.dynamic_metadata = sen_rls_decode_json(
            decision->metadata, &sen__struct__descriptor, &call->arena, nullptr);
        if (!decision->response.dynamic_metadata)
            status = RLS_OUT_OF_MEMORY;
    }
    if (status.code == RLS_STATUS_OK)
        sen_rls_call_send(call, &decision->response.base);
    /* No budget covers this arena, so it must not last until a slow client reads the response. */
    sen_arena_free(&decision->metadata_arena);
    sen_rls_call_finish(call, status);
}

static void handle_should_rate_limit(struct rls_call *call, const ProtobufCMessage *request)
{
    struct rls_loop_context *context = call->context;
    struct rls_decision *decision = &call->decision;
    decision->service = context->service;
    decision->rules = sen_rls_acquire_cached_rules(context->service, &context->cached_rules);
    decision->arena = &call->arena;
    decision->request = (const Sen__RateLimitRequest *)request;
    decision->on_ready = enqueue_call;
    decision->user = call;
    sen_rls_resume_call(call);
}

/* Deployments of envoyproxy/ratelimit check the name "ratelimit". */
static bool is_known_service(const ProtobufCMessage *request)
{
    const rls_bytes name = ((const Sen__HealthCheckRequest *)request)->service;
    for (const struct rls_method *method = sen_rls_methods; method->name; method++)
        if (rls_equals_string(name, method->service))
            return true;
    return name.len == 0 || rls_equals_string(name, "ratelimit");
}

static void send_serving_status(struct rls_call *call,
                                Sen__HealthCheckResponse__ServingStatus status)
{
    Sen__HealthCheckResponse response = SEN__HEALTH_CHECK_RESPONSE__INIT;
    response.status = status;
    sen_rls_call_send(call, &response.base);
}

void sen_rls_send_health(struct rls_call *call)
{
    const bool is_healthy = call->context->service->is_healthy;
    if (!call->headers_submitted || is_healthy != call->last_sent_healthy)
        send_serving_status(call, is_healthy
                                      ? SEN__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVING
                                      : SEN__HEALTH_CHECK_RESPONSE__SERVING_STATUS__NOT_SERVING);
    call->last_sent_healthy = is_healthy;
}

static void check_health(struct rls_call *call, const ProtobufCMessage *request)
{
    if (!is_known_service(request)) {
        sen_rls_call_finish(call, RLS_STATUS(NOT_FOUND, "unknown service"));
        return;
    }
    sen_rls_send_health(call);
    sen_rls_call_finish(call, RLS_SUCCESS);
}

static void watch_health(struct rls_call *call, const ProtobufCMessage *request)
{
    call->watches_health = is_known_service(request);
    if (call->watches_health)
        sen_rls_send_health(call);
    else
        send_serving_status(call, SEN__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVICE_UNKNOWN);
}

const struct rls_method sen_rls_methods[] = {
    { "envoy.service.ratelimit.v3.RateLimitService", "ShouldRateLimit",
      &sen__rate_limit_request__descriptor, false, handle_should_rate_limit },
    { "envoy.service.ratelimit.v2.RateLimitService", "ShouldRateLimit",
      &sen__rate_limit_request__descriptor, false, handle_should_rate_limit },
    { "grpc.health.v1.Health", "Check", &sen__health_check_request__descriptor, false,
      check_health },
    { "grpc.health.v1.Health", "Watch", &sen__health_check_request__descriptor, false,
      watch_health },
    { "grpc.reflection.v1.ServerReflection", "ServerReflectionInfo",
      &sen__server_reflection_request__descriptor, true, sen_rls_handle_reflection },
    { "grpc.reflection.v1alpha.ServerReflection", "ServerReflectionInfo",
      &sen__server_reflection_request__descriptor, true, sen_rls_handle_reflection },
    { 0 },
};
