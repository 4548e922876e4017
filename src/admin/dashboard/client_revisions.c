/* The table of clients that have listed rules, and the list of rejected pushes. */
#include "admin/dashboard/client_revisions.h"

#include "platform/clock.h"

#include <stdio.h>

static struct sen_client_revision *get_or_create_client(struct sen_client_revisions *table,
                                                        const sen_admin_request_t *request)
{
    const char *user_agent = sen_http_get_header(&request->http, "User-Agent");
    struct sen_client_revision key = { .peer = request->peer,
                                       .has_token = request->has_token,
                                       .last_access = ++table->access_count };
    struct sen_client_revision *least_recent = table->clients;

    (void)snprintf(key.user_agent, sizeof key.user_agent, "%s", user_agent ? user_agent : "");
    for (size_t i = 0; i < SEN_MAX_RULE_CLIENTS; i++) {
        struct sen_client_revision *client = &table->clients[i];
        if (IN6_ARE_ADDR_EQUAL(&client->peer, &key.peer) && client->has_token == key.has_token &&
            strcmp(client->user_agent, key.user_agent) == 0) {
            client->last_access = key.last_access;
            return client;
        }
        if (client->last_access < least_recent->last_access)
            least_recent = client;
    }
    *least_recent = key;
    return least_recent;
}

uint64_t sen_client_revisions_get(struct sen_client_revisions *table,
                                  const sen_admin_request_t *request, sen_kind_t kind)
{
    pthread_mutex_lock(&table->lock);
    const uint64_t revision = get_or_create_client(table, request)->revisions[kind];
    pthread_mutex_unlock(&table->lock);
    return revision;
}

void sen_client_revisions_set(struct sen_client_revisions *table,
                              const sen_admin_request_t *request, sen_kind_t kind,
                              uint64_t revision)
{
    pthread_mutex_lock(&table->lock);
    get_or_create_client(table, request)->revisions[kind] = revision;
    pthread_mutex_unlock(&table->lock);
}

void sen_record_push_rejection(struct sen_client_revisions *table, const sen_error_t *error)
{
    const size_t last = SEN_MAX_PUSH_REJECTIONS - 1;

    pthread_mutex_lock(&table->lock);
    memmove(table->rejections, table->rejections + 1, last * sizeof *table->rejections);
    table->rejections[last] =
        (struct sen_push_rejection){ sen_read_clock_ms(CLOCK_REALTIME), *error };
    pthread_mutex_unlock(&table->lock);
}

json_t *sen_list_push_rejections(struct sen_client_revisions *table)
{
    json_t *list = json_array();

    pthread_mutex_lock(&table->lock);
    for (size_t i = 0; i < SEN_MAX_PUSH_REJECTIONS; i++) {
        const struct sen_push_rejection *rejection = &table->rejections[i];
        if (rejection->time_ms != 0)
            sen_json_push(&list,
                          json_pack("{s:I, s:o}", "time", (json_int_t)rejection->time_ms, "message",
                                    sen_json_from_string(rejection->error.message)));
    }
    pthread_mutex_unlock(&table->lock);
    return list;
}
