/* Redis servers on loopback (single, with a Sentinel, or a Cluster), and engines that use them. */
#ifndef TESTS_CLUSTER_REDIS_FIXTURE_H
#define TESTS_CLUSTER_REDIS_FIXTURE_H

#include "../datasource/server.h"
#include "rule_text.h"
#include "support/files.h"
#include "support/network.h"
#include "support/process.h"
#include "support/wait.h"

#include <sentinel/redis.h>

#define MAX_SERVERS 8

/* Reset before each test. */
extern struct redis_deployment {
    int ports[MAX_SERVERS];
    pid_t servers[MAX_SERVERS];
    char url[512];
    sen_redis_options_t options; /* initially with a timeout that even a slow machine meets */
} deployment;

int set_up_deployment(void **state);
int tear_down_deployment(void **state);
#define REDIS_TEST(name)                                                                           \
    cmocka_unit_test_setup_teardown(name, set_up_deployment, tear_down_deployment)

#define set_url(...) snprintf(deployment.url, sizeof deployment.url, __VA_ARGS__)

/* Starts server `index`, or kills and restarts it on its port. Sets the URL if it is empty. */
void start_server(int index, const char *arguments);

/* Starts a primary (server 0), its replica (1) and their Sentinel (2). */
void start_sentinel(const char *sentinel_settings);

/* Starts servers 0 to 2 as primaries and, if `has_replicas` is set, 3 to 5 as their replicas. */
void start_cluster(bool has_replicas);

/* Runs redis-cli on server `index`, and returns its output, which is valid until the next call. */
[[gnu::format(printf, 2, 3)]] const char *run_cli(int index, const char *format, ...);
#define cli_output_contains(text, ...) (strstr(run_cli(__VA_ARGS__), text) != nullptr)

/* A Sentinel disconnects the clients of a replica that it promotes, so the command may fail. */
#define is_primary(index) cli_output_contains("role:master", index, "INFO replication || true")

/* Returns an engine of the app "shop" with the YAML `rules`, attached to the deployment. The
 * teardown frees it, unless free_member has. */
sen_engine_t *add_member(const char *rules);
void free_member(sen_engine_t *member);
void load_rules(sen_engine_t *member, const char *rules);

/* Adds `count` members, and waits until each of them reports that member count. */
void add_members(sen_engine_t **members, unsigned count, const char *rules);

sen_cluster_status_t get_cluster_status(sen_engine_t *member);

/* Calls the resource "api" `call_count` times, and returns how many passed. `call` may be NULL. */
unsigned count_passes(sen_engine_t *member, const sen_call_t *call, unsigned call_count);

/* Makes `call_count` calls on each of `count` members, round-robin. */
unsigned count_round_robin_passes(sen_engine_t **members, unsigned count, unsigned call_count);

#define WITH_VALUE(text, length)                                                                   \
    (&(sen_call_t){ .args = &(sen_arg_t){ text, length }, .arg_count = 1 })
#define NO_SLEEP (&(sen_call_t){ .no_sleep = true })

/* Limits that do not recover during a test. */
#define HOURLY(count) FLOW("statIntervalMs: 3600000, count: " #count)
#define BUCKET(count) FLOW("tokenBucket: {maxTokens: " #count ", fillInterval: 3600s}")

#endif
