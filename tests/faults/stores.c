/* A common interface for starting and watching each type of store. */
#include "stores.h"

#include <sentinel/nacos.h>
#include <sentinel/redis.h>
#include <sentinel/sqlite.h>

#include <limits.h>

#define TIMEOUT_MS 20000

pid_t store_server;
int store_port;

static sen_source_t *watch_file(sen_engine_t *target, const sen_source_options_t *options)
{
    return sen_rules_watch_file_with(target, "rules.json", options, &error);
}

static sen_source_t *watch_sqlite(sen_engine_t *target, const sen_source_options_t *options)
{
    return sen_rules_watch_sqlite(target, "rules.db", options, &error);
}

static sen_source_t *watch_redis(sen_engine_t *target, const sen_source_options_t *options)
{
    char url[64];
    snprintf(url, sizeof url, "redis://127.0.0.1:%d", store_port);
    sen_redis_source_config_t config = { .url = url, .timeout_ms = TIMEOUT_MS };
    return sen_rules_watch_redis(target, &config, options, &error);
}

static sen_source_t *watch_nacos(sen_engine_t *target, const sen_source_options_t *options)
{
    char servers[64];
    snprintf(servers, sizeof servers, "localhost:%d", store_port);
    sen_nacos_config_t config = { .servers = servers,
                                  .data_id = "rules",
                                  .timeout_ms = TIMEOUT_MS };
    return sen_rules_watch_nacos(target, &config, options, &error);
}

const struct store_type file_store = { watch_file, nullptr };
const struct store_type sqlite_store = { watch_sqlite, nullptr };
const struct store_type redis_store = { watch_redis,
                                        "redis-server --bind 127.0.0.1 --save '' --port" };
const struct store_type nacos_store = {
    watch_nacos, "python3 \"$PROJECT\"/tests/datasource/fake_nacos_server.py --lag 0"
};

int set_up_store(void **state)
{
    const struct store_type *store = *state;
    char project_directory[PATH_MAX];

    if (!getcwd(project_directory, sizeof project_directory) ||
        setenv("PROJECT", project_directory, 1) != 0 || set_up(state) != 0)
        return -1;
    store_port = reserve_port();
    if (store->command)
        store_server = start_test_server(store_port, "%s %d", store->command, store_port);
    return 0;
}

int tear_down_store(void **state)
{
    kill_process(&store_server);
    return tear_down(state);
}
