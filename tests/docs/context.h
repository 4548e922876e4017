/* Declarations that the manual's C fragments may use. They are compiled but never linked. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <sentinel/admin.h>
#include <sentinel/sentinel.h>

extern sen_engine_t *engine;
extern sen_error_t error;
extern sen_admin_t *admin;
extern sen_resource_t *orders;
extern sen_resource_t *warehouse;
extern const sen_rule_t *rules;
extern size_t count;
extern const char *user;
extern const char *password;
extern void *cache;
extern void *client;

struct reply {
    int status;
    uint32_t retry_after_ms;
    const char *body;
};

void die(const char *message);
struct reply make_blocked_reply(const sen_guard_t *guard);
int query_warehouse(int *stock);
void cache_remove_key(void *cache, const char *key);
double cache_get_size(void *cache);
const char *get_cached_document(void *client);
