/*
 * Command and REST requests, separated by lines of ###, to a port with a writable source. Each gets
 * a well-formed reply, and one that is rejected or unauthorized changes no rule.
 */
#include "../datasource/memory_store.h"
#include "admin/state.h"
#include "fuzz.h"
#include "http_server.h"

#define TOKEN "sesame"
#define DASHBOARD "127.0.0.9"

static const char initial_rules[] =
    "{\"flow\":[{\"id\":1,\"resource\":\"orders\",\"count\":2,\"runtimeKey\":\"sale\"}],"
    "\"degrade\":[{\"id\":2,\"resource\":\"payments\",\"grade\":2,\"count\":1,\"timeWindow\":5}],"
    "\"param\":[{\"id\":3,\"resource\":\"tenant\",\"paramIdx\":0,\"count\":1}]}";

int __wrap_sen_server_listen(sen_admin_t *admin, int port, sen_error_t *error);
int __wrap_sen_monitor_start(struct sen_monitor *monitor, sen_error_t *error);

int __wrap_sen_server_listen(sen_admin_t *, int, sen_error_t *)
{
    return 0;
}

/* The target calls sen_monitor_tick itself, so that each input is deterministic. */
int __wrap_sen_monitor_start(struct sen_monitor *, sen_error_t *)
{
    return 0;
}

static void require_well_formed(const struct fake_response *reply)
{
    require(reply->status >= 200 && reply->status < 500 && reply->content_type);
    if (strcmp(reply->content_type, SEN_CONTENT_JSON) == 0 && reply->status != 204) {
        json_t *value = json_loadb(reply->body, reply->size, JSON_DECODE_ANY, nullptr);
        require(value);
        json_decref(value);
    }
}

static void check_request(sen_admin_t *admin, char *request)
{
    bool may_change = strstr(request, TOKEN) || strcasestr(request, "peer");
    char *before = write_active_rules(admin->engine);
    struct fake_response reply = serve_request(request);
    char *after = write_active_rules(admin->engine);

    require_well_formed(&reply);
    if (strcmp(before, after) != 0) {
        require(may_change && reply.status < 300);
        call_rule_resources(admin->engine);
    }
    free(reply.content_type);
    free(reply.body);
    free(before);
    free(after);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct store store;
    sen_engine_t *engine = create_fuzz_engine();

    set_store_text(&store, initial_rules);
    require(add_memory_source(engine, &store,
                              &(sen_source_options_t){ .name = "store", .writable = true }));
    sen_admin_t *admin = sen_admin_start(
        engine, &(sen_admin_config_t){ .token = TOKEN, .dashboard_ranges = DASHBOARD }, nullptr);
    char *text = strndup((const char *)data, size);
    require(admin && text);
    call_rule_resources(engine);
    sen_monitor_tick(admin->monitor, admin->monitor->last_second + 1);

    for (char *remaining = text; remaining;)
        check_request(admin, split_text(&remaining, "\n###\n"));
    free(text);
    sen_admin_stop(admin);
    sen_engine_free(engine);
    return 0;
}
