/* The HTTP endpoints, independent of the port that serves them. */
#ifndef SEN_RLS_SERVICE_ENDPOINTS_H
#define SEN_RLS_SERVICE_ENDPOINTS_H

#include "rls/service/service.h"

struct rls_http_response {
    unsigned status;
    const char *content_type;
    char *body; /* the caller frees it; NULL if memory ran out */
};

struct rls_endpoint {
    const char *name; /* its path, without the leading slash */
    const char *description;
    /* Any thread may call it. It may block on Redis. */
    struct rls_http_response (*handle_request)(struct rls_service *service, rls_bytes body);
};

enum { RLS_ENDPOINT_COUNT = 3 };
extern const struct rls_endpoint sen_rls_endpoints[RLS_ENDPOINT_COUNT];

struct rls_http_response sen_rls_make_text_response(unsigned status, const char *text);

/* Lists the rules of `domain`, or all if it is NULL, as Sentinel's token server does. */
struct rls_http_response sen_rls_list_flow_rules(struct rls_service *service, const char *domain);

#endif
