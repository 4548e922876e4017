/* Operations on the running service: reloads, edits, scrapes and restarts of Redis. */
#include "soak.h"

#include "support/http.h"

#include <sentinel/admin.h>

#include <hiredis/hiredis.h>

#define TOKEN "s3cret"
#define KEY "rules"

/* Redis is killed this often, and stays down for 0, 1 or 2 seconds in rotation. */
#define RESTART_TICKS (15 * TICKS_PER_SECOND)
#define FIRST_RESTART_TICK TICKS_PER_SECOND

sen_engine_t *members[MEMBER_COUNT];

static sen_source_t *sources[MEMBER_COUNT][2]; /* by store */
static sen_admin_t *admin;
static unsigned request_count, restart_count;

static void save_file(const char *text)
{
    write_text_file("rules.tmp", text);
    assert_int_equal(rename("rules.tmp", "rules.yaml"), 0);
}

static void publish_document(const char *text)
{
    redisContext *redis = redisConnect("127.0.0.1", deployment.ports[0]);

    assert_true(redis && !redis->err);
    freeReplyObject(redisCommand(redis, "SET " KEY " %s", text));
    freeReplyObject(redisCommand(redis, "PUBLISH " KEY " changed"));
    assert_false(redis->err);
    redisFree(redis);
}

static void store_version(enum store store, unsigned version)
{
    char *text = format_document(store, version);
    (store == IN_FILE ? save_file : publish_document)(text);
    free(text);
}

/* Sends a GET or, if `body` is not NULL, a PUT. */
static void send_request(const char *path, const char *body)
{
    char method_and_path[256];

    snprintf(method_and_path, sizeof method_and_path, "%s /%s", body ? "PUT" : "GET", path);
    struct http_response response =
        send_http_request(parse_url_port(sen_admin_url(admin)), method_and_path,
                          "Authorization: Bearer " TOKEN "\r\n", body);
    assert_int_equal(response.status, 200);
    free_http_response(&response);
    request_count++;
}

static void scrape_page(unsigned tick)
{
    static const char *const pages[] = {
        "api/v1/resources", "api/v1/rules",       "api/v1/tree",
        "api/v1/blocks",    "api/v1/breakers",    "api/v1/sources",
        "clusterNode",      "getRules?type=flow", "api/v1/resource?name=values",
    };
    send_request(tick % 2 ? "metrics" : pages[tick / 2 % LENGTH(pages)], nullptr);
}

static void edit_rules(unsigned tick)
{
    char body[128];
    snprintf(body, sizeof body, "{\"rules\": [{\"resource\": \"edited-%06u\", \"count\": 1}]}",
             tick);
    send_request("api/v1/rules/flow", body);
}

static void restart_redis(unsigned tick)
{
    const unsigned cycle_tick = (tick + RESTART_TICKS - FIRST_RESTART_TICK) % RESTART_TICKS;

    if (cycle_tick == 0) {
        record_outage();
        kill_process(&deployment.servers[0]);
    }
    if (!deployment.servers[0] && cycle_tick >= restart_count % 3 * TICKS_PER_SECOND) {
        start_server(0, "");
        restart_count++;
    }
}

/* On a loaded machine, timeouts can also cause an outage. */
static void detect_outage(void)
{
    static uint64_t last_incident_count;
    uint64_t incident_count = 0;

    for (size_t i = 0; i < MEMBER_COUNT; i++)
        incident_count +=
            get_cluster_status(members[i]).failures + get_cluster_status(members[i]).fallbacks;
    if (incident_count != last_incident_count)
        record_outage();
    last_incident_count = incident_count;
}

bool is_connected(void)
{
    bool all = deployment.servers[0] != 0;

    for (size_t i = 0; i < MEMBER_COUNT; i++)
        all = all && is_source_ok(sources[i][IN_REDIS]) && !get_cluster_status(members[i]).degraded;
    return all;
}

void run_background_operations(unsigned tick)
{
    restart_redis(tick);
    if (tick % 32 == 18)
        save_file("flow: [{resource: window, count: many}]");
    else if (tick % 4 == 0 && tick % 32 != 20)
        store_version(IN_FILE, tick);
    if (tick % 2 == 1 && deployment.servers[0])
        store_version(IN_REDIS, tick);
    if (tick % 4 == 2)
        edit_rules(tick);
    scrape_page(tick);
    detect_outage();
}

static sen_engine_t *start_member(sen_source_t **member_sources)
{
    const sen_config_t config = { .app = "shop",
                                  .max_resources = TABLE_SIZE,
                                  .max_routes = 2 * TABLE_SIZE,
                                  .max_values = TABLE_SIZE };
    const sen_redis_source_config_t source = { deployment.url, KEY, .format = SEN_YAML };
    const sen_redis_options_t backend = { .timeout_ms = 500, .max_counters = TABLE_SIZE };
    sen_engine_t *member = sen_engine_new(&config, &error);

    assert_created(member);
    assert_created(member_sources[IN_FILE] = sen_rules_watch_file(member, "rules.yaml", &error));
    assert_created(member_sources[IN_REDIS] =
                       sen_rules_watch_redis(member, &source, nullptr, &error));
    assert_ok(sen_cluster_use_redis_with(member, deployment.url, &backend, &error));
    return member;
}

void start_service(void)
{
    const sen_admin_config_t config = {
        .port = SEN_ADMIN_ANY_PORT, .token = TOKEN, .log_dir = "logs", .log_file_size = 1 << 18
    };

    start_server(0, "");
    store_version(IN_FILE, 0);
    store_version(IN_REDIS, 0);
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        members[i] = start_member(sources[i]);
    assert_created(
        sen_rules_watch_file_with(members[0], "edits.json", OPTIONS(.writable = true), &error));
    assert_created(admin = sen_admin_start(members[0], &config, &error));
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        wait_until(get_cluster_status(members[i]).members == MEMBER_COUNT);
}

void stop_service(void)
{
    if (!deployment.servers[0])
        start_server(0, "");
    store_version(IN_FILE, 999999);
    store_version(IN_REDIS, 999999);
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        wait_until(get_threshold_in(members[i], "transient-0-999999-2") == 5 &&
                   get_threshold_in(members[i], "transient-1-999999-2") == 5 &&
                   !get_cluster_status(members[i]).degraded);

    sen_engine_stats_t totals;
    sen_engine_stats(members[0], &totals);
    print_message("%lu loads, %lu rejected; %u requests; %u restarts of Redis; %lu evictions; "
                  "%lu overflows\n",
                  totals.loads, get_source_status(sources[0][IN_FILE]).errors, request_count,
                  restart_count, totals.evictions, totals.overflows);
    sen_admin_stop(admin);
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        sen_engine_free(members[i]);
}
