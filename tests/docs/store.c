/*
 * Prints the resource of each rule that the app "shop" finds in a store, for the manual's SQL and
 * Redis commands. It creates the database if it does not exist.
 */
#include <sentinel/redis.h>
#include <sentinel/sentinel.h>
#include <sentinel/sqlite.h>

#include <err.h>
#include <stdio.h>
#include <string.h>

static sen_source_t *watch_store(sen_engine_t *engine, const char *store, sen_error_t *error)
{
    const sen_source_options_t options = { .writable = true };

    if (!strstr(store, "://"))
        return sen_rules_watch_sqlite(engine, store, &options, error);
    return sen_rules_watch_redis(engine, &(sen_redis_source_config_t){ .url = store }, NULL, error);
}

int main(int argc, char **argv)
{
    sen_error_t error;

    if (argc != 2)
        errx(2, "usage: docs-store DATABASE-FILE|REDIS-URL");
    sen_engine_t *engine = sen_engine_new(&(sen_config_t){ .app = "shop" }, &error);
    sen_rules_t *rules =
        engine && watch_store(engine, argv[1], &error) ? sen_rules_get(engine, NULL, &error) : NULL;
    if (!rules)
        errx(1, "%s", error.message);

    for (size_t i = 0; i < sen_rules_count(rules); i++)
        puts(sen_rules_array(rules)[i].resource);
    sen_rules_free(rules);
    sen_engine_free(engine);
    return 0;
}
