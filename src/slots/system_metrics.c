/* Sampling the inputs of system rules, on the threads that make calls. */
#include "slots/system_metrics.h"

#include "core/engine_impl.h"
#include "core/extension.h"
#include "core/node/thread_state.h"
#include "platform/system_sampler.h"

/* With more threads than this, response times are summed once a millisecond, not on each call. */
#define MAX_THREADS_SUMMED_PER_CALL 8

/* The minimum response time that is assumed while no call has completed. */
#define DEFAULT_RESPONSE_MS 5000

struct sen_system_metrics {
    struct sen_node_registry *registry;
    _Atomic double load, cpu;
    atomic_bool is_overridden; /* by sen_readings_set */
    _Atomic uint64_t sampled_tick;
    pthread_mutex_t lock; /* guards the sampler, and writes to the fields above */
    struct sen_system_sampler sampler;

    _Atomic uint64_t estimated_ns;
    _Atomic double mean_response_ms, max_in_flight;
};

static const sen_readings_t unknown_readings = { .load = -1, .cpu = -1 };

static void store_readings(struct sen_system_metrics *metrics, sen_readings_t readings)
{
    sen_store_relaxed(&metrics->load, readings.load);
    sen_store_relaxed(&metrics->cpu, readings.cpu);
    sen_invalidate_caches(metrics->registry);
}

static void init_metrics(void *state, sen_engine_t *engine)
{
    struct sen_system_metrics *metrics = state;
    metrics->registry = &engine->nodes;
    pthread_mutex_init(&metrics->lock, nullptr);
    store_readings(metrics, unknown_readings);
}

static void prepare_fork(void *state)
{
    pthread_mutex_lock(&((struct sen_system_metrics *)state)->lock);
}

static void finish_fork(void *state, bool is_child)
{
    struct sen_system_metrics *metrics = state;
    if (is_child) /* its CPU clock restarts from zero */
        metrics->sampler = (struct sen_system_sampler){ 0 };
    pthread_mutex_unlock(&metrics->lock);
}

struct sen_system_metrics *sen_get_system_metrics(sen_engine_t *engine)
{
    static const struct sen_extension_type extension = {
        .state_size = sizeof(struct sen_system_metrics),
        .init = init_metrics,
        .before_fork = prepare_fork,
        .after_fork = finish_fork,
    };
    return sen_get_or_create_extension(engine, &extension);
}

static bool is_sample_due(struct sen_system_metrics *metrics, uint64_t tick)
{
    return sen_load_relaxed(&metrics->sampled_tick) < tick &&
           !sen_load_relaxed(&metrics->is_overridden);
}

/* Reading files is a cancellation point, and sen_entry must not be one. */
static void sample_machine(struct sen_system_metrics *metrics, uint64_t tick)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    sen_store_relaxed(&metrics->sampled_tick, tick);
    store_readings(metrics, sen_sample_system(&metrics->sampler));
    pthread_setcancelstate(cancel_state, nullptr);
}

sen_readings_t sen_get_system_readings(struct sen_system_metrics *metrics, uint64_t now_ns)
{
    const uint64_t tick = sen_get_tick(now_ns);
    if (is_sample_due(metrics, tick) && pthread_mutex_trylock(&metrics->lock) == 0) {
        if (is_sample_due(metrics, tick))
            sample_machine(metrics, tick);
        pthread_mutex_unlock(&metrics->lock);
    }
    return (sen_readings_t){ sen_load_relaxed(&metrics->load), sen_load_relaxed(&metrics->cpu) };
}

struct sen_capacity_estimate sen_estimate_capacity(struct sen_system_metrics *metrics,
                                                   struct sen_entry_context *context)
{
    const bool uses_cache =
        sen_get_thread_record_count() > MAX_THREADS_SUMMED_PER_CALL && !context->clock->read_ns;
    if (uses_cache &&
        sen_get_precise_ns(context) < sen_load_relaxed(&metrics->estimated_ns) + SEN_NS_PER_MS)
        return (struct sen_capacity_estimate){ sen_load_relaxed(&metrics->mean_response_ms),
                                               sen_load_relaxed(&metrics->max_in_flight) };

    const struct sen_response_summary sum =
        sen_sum_inbound_responses(metrics->registry, context->now_ns);
    const uint64_t min_response_ms =
        sen_max(1, sen_min(sum.min_ns / SEN_NS_PER_MS, DEFAULT_RESPONSE_MS));
    const double max_per_second = 2.0 * (double)sen_max(1, sum.max_completions_per_tick);
    const struct sen_capacity_estimate estimate = {
        .mean_response_ms =
            sum.completion_count ? (double)sum.total_ns / 1e6 / (double)sum.completion_count : 0,
        .max_in_flight = max_per_second * (double)min_response_ms / 1000,
    };
    if (uses_cache) {
        sen_store_relaxed(&metrics->mean_response_ms, estimate.mean_response_ms);
        sen_store_relaxed(&metrics->max_in_flight, estimate.max_in_flight);
        sen_store_relaxed(&metrics->estimated_ns, sen_get_precise_ns(context));
    }
    return estimate;
}

void sen_readings_set(sen_engine_t *engine, const sen_readings_t *readings)
{
    struct sen_system_metrics *metrics = sen_get_system_metrics(engine);
    if (!metrics) {
        sen_log(engine, SEN_LOG_ERROR, "the system readings are unchanged: out of memory");
        return;
    }
    pthread_mutex_lock(&metrics->lock);
    sen_store_relaxed(&metrics->is_overridden, readings != nullptr);
    sen_store_relaxed(&metrics->sampled_tick, 0);
    store_readings(metrics, readings ? *readings : unknown_readings);
    pthread_mutex_unlock(&metrics->lock);
}

sen_readings_t sen_readings_get(sen_engine_t *engine)
{
    struct sen_system_metrics *metrics = sen_get_system_metrics(engine);
    return metrics ? sen_get_system_readings(metrics, sen_clock_read_coarse(&engine->clock))
                   : unknown_readings;
}
