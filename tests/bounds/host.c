/*
 * A service that receives rules through one entry point.
 *
 * Usage: host ENTRY_POINT ADDRESS, where ENTRY_POINT is load, watch, new-sqlite, sqlite, redis or
 * nacos; or host admin PATH, which prints its port and serves until stdin is closed. It prints
 * "loaded" or the error message, and fails if its initial rule is no longer enforced.
 */
#include <sentinel/admin.h>
#include <sentinel/nacos.h>
#include <sentinel/redis.h>
#include <sentinel/sentinel.h>
#include <sentinel/sqlite.h>

#include <err.h>
#include <stdio.h>
#include <string.h>

#define TIMEOUT_MS 60000

static const sen_source_options_t writable = { .writable = true };
static sen_engine_t *engine;
static sen_error_t error;

static bool serve_admin_port(const char *path)
{
    const sen_admin_config_t config = { .port = SEN_ADMIN_ANY_PORT, .token = "s3cret" };

    if (!sen_rules_watch_file_with(engine, path, &writable, &error))
        return false;
    sen_admin_t *admin = sen_admin_start(engine, &config, &error);
    if (!admin)
        return false;
    printf("%d\n", sen_admin_port(admin));
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    sen_admin_stop(admin);
    return true;
}

static bool load_rules(const char *entry_point, const char *address)
{
    const sen_redis_source_config_t redis = { address, .key = "rules", .timeout_ms = TIMEOUT_MS };
    const sen_nacos_config_t nacos = { address, .data_id = "rules", .timeout_ms = TIMEOUT_MS };

    if (strcmp(entry_point, "load") == 0)
        return sen_rules_load_file(engine, address, &error) == 0;
    if (strcmp(entry_point, "watch") == 0)
        return sen_rules_watch_file(engine, address, &error);
    if (strcmp(entry_point, "sqlite") == 0)
        return sen_rules_watch_sqlite(engine, address, nullptr, &error);
    if (strcmp(entry_point, "new-sqlite") == 0)
        return sen_rules_watch_sqlite(engine, address, &writable, &error);
    if (strcmp(entry_point, "redis") == 0)
        return sen_rules_watch_redis(engine, &redis, nullptr, &error);
    if (strcmp(entry_point, "nacos") == 0)
        return sen_rules_watch_nacos(engine, &nacos, nullptr, &error);
    if (strcmp(entry_point, "admin") == 0)
        return serve_admin_port(address);
    errx(2, "unknown entry point: %s", entry_point);
}

int main(int argc, char **argv)
{
    const sen_rule_t initial_rule = { .resource = "closed", .count = SEN_ZERO };
    sen_entry_t entry;

    if (argc != 3)
        errx(2, "usage: host ENTRY_POINT ADDRESS");
    engine = sen_engine_new(&(sen_config_t){ .app = "shop" }, &error);
    if (!engine || sen_rules_load(engine, &initial_rule, 1, &error) != 0)
        errx(1, "%s", error.message);
    puts(load_rules(argv[1], argv[2]) ? "loaded" : error.message);
    if (sen_entry(sen_resource(engine, "closed"), nullptr, &entry) != SEN_BLOCK_FLOW)
        errx(1, "the initial rule is no longer enforced");
    sen_engine_free(engine);
    return 0;
}
