/* The inputs of system rules: the machine's load and CPU usage, and inbound response times. */
#ifndef SEN_SLOTS_SYSTEM_METRICS_H
#define SEN_SLOTS_SYSTEM_METRICS_H

#include "core/chain/entry_context.h"

struct sen_system_metrics;

/* Returns NULL if memory ran out. */
struct sen_system_metrics *sen_get_system_metrics(sen_engine_t *engine);

/* The first caller in each tick samples the machine. The others do not wait for it. */
sen_readings_t sen_get_system_readings(struct sen_system_metrics *metrics, uint64_t now_ns);

struct sen_capacity_estimate {
    double mean_response_ms;
    double max_in_flight; /* peak throughput times minimum response time, by Little's law */
};

struct sen_capacity_estimate sen_estimate_capacity(struct sen_system_metrics *metrics,
                                                   struct sen_entry_context *context);

#endif
