/* REST: the service's status, its sources, its breakers and its switches. */
#include "admin/dashboard/heartbeat.h"
#include "admin/handlers.h"
#include "admin/rest/pagination.h"
#include "admin/rule_json.h"
#include "admin/state.h"

#include <sentinel/breaker.h>
#include <sentinel/cluster.h>
#include <sentinel/engine.h>
#include <sentinel/source.h>

struct health_summary {
    int failing_source_count;
    int open_breaker_count;
    bool has_writable_source;
};

static void count_source(void *user, const sen_source_status_t *status)
{
    struct health_summary *health = user;

    health->failing_source_count += status->state != SEN_SOURCE_OK;
    health->has_writable_source |= status->writable;
}

static void count_breaker(void *user, const sen_breaker_info_t *info)
{
    struct health_summary *health = user;
    health->open_breaker_count += info->state != SEN_BREAKER_CLOSED;
}

static json_t *get_cluster_status(sen_engine_t *engine)
{
    sen_cluster_status_t status;

    sen_cluster_status(engine, &status);
    return json_pack("{s:s, s:b, s:I, s:I, s:I, s:I, s:I, s:o}", "backend", status.backend,
                     "degraded", status.degraded, "members", (json_int_t)status.members, "rules",
                     (json_int_t)status.rules, "roundTrips", (json_int_t)status.round_trips,
                     "failures", (json_int_t)status.failures, "fallbacks",
                     (json_int_t)status.fallbacks, "lastError",
                     sen_json_from_string(status.last_error));
}

int sen_rest_get_status(sen_admin_request_t *request)
{
    sen_admin_t *admin = request->admin;
    sen_engine_t *engine = request->engine;
    struct health_summary health = { 0 };
    sen_engine_stats_t stats;

    sen_engine_stats(engine, &stats);
    sen_source_each(engine, count_source, &health);
    sen_breaker_each(engine, nullptr, count_breaker, &health);
    return sen_reply_json(
        request,
        json_pack("{s:o, s:s, s:b, s:b, s:b, s:b, s:I, s:I, s:I, s:I, s:i, s:i, s:o, s:o, s:o}",
                  "app", sen_json_from_string(sen_engine_config(engine)->app), "version",
                  sen_version(), "enabled", sen_engine_enabled(engine), "hasToken",
                  admin->access.token != nullptr, "authorized", request->has_token, "writable",
                  health.has_writable_source, "resources", (json_int_t)stats.resources, "rules",
                  (json_int_t)stats.rules, "reloads", (json_int_t)stats.loads, "overflows",
                  (json_int_t)stats.overflows, "openBreakers", health.open_breaker_count,
                  "failingSources", health.failing_source_count, "cluster",
                  get_cluster_status(engine), "dashboard",
                  admin->heartbeat ? sen_heartbeat_get_status(admin->heartbeat) : json_null(),
                  "notices", sen_list_push_rejections(&admin->client_revisions)));
}

static void add_source(void *sources, const sen_source_status_t *status)
{
    json_t *kinds = json_array();

    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        if (status->write_target & 1U << kind)
            sen_json_push(&kinds, json_string(sen_kind_name(kind)));
    }
    sen_json_push(
        sources,
        json_pack("{s:o, s:o, s:s, s:b, s:o, s:I, s:I, s:I, s:I, s:I, s:o}", "name",
                  sen_json_from_string(status->name), "type", sen_json_from_string(status->type),
                  "state", sen_source_state_name(status->state), "writable", status->writable,
                  "writeTargetOf", kinds, "rules", (json_int_t)status->rule_count, "loads",
                  (json_int_t)status->loads, "errors", (json_int_t)status->errors, "loadedAt",
                  (json_int_t)status->loaded_unix_ms, "failedAt",
                  (json_int_t)status->failed_unix_ms, "lastError",
                  sen_json_from_string(status->last_error.message)));
}

int sen_rest_list_sources(sen_admin_request_t *request)
{
    json_t *sources = json_array();

    sen_source_each(request->engine, add_source, &sources);
    return sen_reply_json(request, json_pack("{s:o}", "sources", sources));
}

struct breaker_listing {
    struct sen_pagination page;
    bool lists_abnormal; /* this pass lists the breakers that are forced or not closed */
};

static void add_breaker(void *user, const sen_breaker_info_t *info)
{
    struct breaker_listing *listing = user;

    if ((info->state != SEN_BREAKER_CLOSED || info->forced) == listing->lists_abnormal &&
        sen_pagination_accept(&listing->page, sen_arg_from_string(info->resource)))
        sen_pagination_add(&listing->page,
                           json_pack("{s:o, s:I, s:s, s:b, s:o}", "resource",
                                     sen_json_from_string(info->resource), "index",
                                     (json_int_t)info->index, "state",
                                     sen_breaker_state_name(info->state), "forced", info->forced,
                                     "rule", sen_rule_to_json(info->rule)));
}

static int reply_with_breakers(sen_admin_request_t *request, const char *resource)
{
    struct breaker_listing listing;
    if (sen_pagination_init(&listing.page, request) != 0)
        return -1;

    for (int pass = 0; pass < 2; pass++) {
        listing.lists_abnormal = pass == 0;
        if (sen_breaker_each(request->engine, resource, add_breaker, &listing) != 0)
            listing.page.items.failed = true;
    }
    return sen_pagination_reply(&listing.page, request, "breakers", nullptr);
}

int sen_rest_list_breakers(sen_admin_request_t *request)
{
    return reply_with_breakers(request, nullptr);
}

static int reject_field(sen_admin_request_t *request, const char *field, const char *expected)
{
    return sen_reject(request, 400, field, "%s: must be %s", field, expected);
}

/* Returns "" if the body has no string under `key`. */
static const char *get_string_field(const sen_admin_request_t *request, const char *key)
{
    const char *value = json_string_value(json_object_get(request->json_body, key));
    return value ? value : "";
}

static int override_breaker(sen_admin_request_t *request, bool force)
{
    if (sen_request_parse_body(request) != 0)
        return -1;
    const char *resource =
        sen_unescape_name(&request->scratch, get_string_field(request, "resource")).data;
    const json_t *index_field = json_object_get(request->json_body, "index");
    const size_t index = index_field ? (size_t)json_integer_value(index_field) : SEN_BREAKER_ALL;
    const char *state_name = force ? get_string_field(request, "state") : "";
    const sen_breaker_state_t state =
        strcmp(state_name, "open") == 0 ? SEN_BREAKER_OPEN : SEN_BREAKER_CLOSED;

    if (!resource)
        return sen_set_out_of_memory(&request->error);
    if (!*get_string_field(request, "resource"))
        return reject_field(request, "resource", "a resource's name");
    if (index_field && (!json_is_integer(index_field) || json_integer_value(index_field) < 0))
        return reject_field(request, "index", "an integer >= 0");
    if (force && state != SEN_BREAKER_OPEN && strcmp(state_name, "closed") != 0)
        return reject_field(request, "state", "\"open\" or \"closed\"");
    if ((force ? sen_breaker_force(request->engine, resource, index, state, &request->error)
               : sen_breaker_release(request->engine, resource, index, &request->error)) != 0)
        return -1;
    sen_request_log_change(request, "%s%s the breaker of %s", force ? "forced " : "released",
                           state_name, resource);
    return reply_with_breakers(request, resource);
}

int sen_rest_force_breaker(sen_admin_request_t *request)
{
    return override_breaker(request, true);
}

int sen_rest_release_breaker(sen_admin_request_t *request)
{
    return override_breaker(request, false);
}

static const char *const position_names[] = { [SEN_SWITCH_DEFAULT] = "default",
                                              [SEN_SWITCH_ON] = "on",
                                              [SEN_SWITCH_OFF] = "off" };

static json_t *encode_switch(const char *key, sen_switch_t position)
{
    return json_pack("{s:o, s:s}", "key", sen_json_from_string(key), "position",
                     position_names[position]);
}

static void add_switch(void *page, const char *key, sen_switch_t position)
{
    if (sen_pagination_accept(page, sen_arg_from_string(key)))
        sen_pagination_add(page, encode_switch(key, position));
}

int sen_rest_list_switches(sen_admin_request_t *request)
{
    struct sen_pagination page;
    if (sen_pagination_init(&page, request) != 0)
        return -1;

    if (sen_switch_each(request->engine, add_switch, &page) != 0)
        page.items.failed = true;
    return sen_pagination_reply(&page, request, "switches", nullptr);
}

int sen_rest_set_switch(sen_admin_request_t *request)
{
    const char *key = request->path_arguments[0];
    sen_switch_t position = SEN_SWITCH_DEFAULT;
    if (sen_request_parse_body(request) != 0)
        return -1;

    while (strcmp(get_string_field(request, "position"), position_names[position]) != 0) {
        if (position++ == SEN_SWITCH_OFF)
            return reject_field(request, "position", "\"on\", \"off\" or \"default\"");
    }
    if (sen_switch_set(request->engine, key, position, &request->error) != 0)
        return -1;
    sen_request_log_change(request, "set the switch %s to %s", key, position_names[position]);
    return sen_reply_json(request, encode_switch(key, position));
}

int sen_rest_set_enabled(sen_admin_request_t *request)
{
    if (sen_request_parse_body(request) != 0)
        return -1;
    json_t *enabled = json_object_get(request->json_body, "enabled");
    if (!json_is_boolean(enabled))
        return reject_field(request, "enabled", "true or false");

    sen_engine_set_enabled(request->engine, json_is_true(enabled));
    sen_request_log_change(request, "set enforcement to %s",
                           json_is_true(enabled) ? "true" : "false");
    return sen_reply_json(request, json_pack("{s:O}", "enabled", enabled));
}
