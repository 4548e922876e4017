/* Checking the token, the peer's address, Host, Origin and fetch metadata. */
#include "admin/access.h"

#include <unistd.h>

#define WHITESPACE " \t\r\n"
#define LIST_SEPARATORS "," WHITESPACE
#define MAX_TOKEN_LENGTH 1024

/* Returns the next item of a comma-separated list, which is empty at the end. Advances *list. */
static sen_arg_t read_list_item(const char **list)
{
    const char *start = *list + strspn(*list, LIST_SEPARATORS);

    *list = start + strcspn(start, LIST_SEPARATORS);
    return (sen_arg_t){ start, (size_t)(*list - start) };
}

static int parse_ranges(struct sen_access *access, const char *list, sen_error_t *error)
{
    for (sen_arg_t item; (item = read_list_item(&list)).size > 0;) {
        if (access->range_count == SEN_MAX_DASHBOARD_RANGES)
            return sen_error_set(error, SEN_ERROR_LIMIT, "dashboard_ranges: more than %d ranges",
                                 SEN_MAX_DASHBOARD_RANGES);
        if (!sen_cidr_parse(item, SEN_CIDR_STRICT, &access->ranges[access->range_count++]))
            return sen_error_set(error, SEN_ERROR_INVALID,
                                 "dashboard_ranges: \"%.*s\" is not an address or a CIDR range",
                                 item.size < 63 ? (int)item.size : 63, (const char *)item.data);
    }
    return 0;
}

/* Trims whitespace: a token from a file or a Secret often ends in a newline. */
static int parse_token(struct sen_access *access, const char *token, sen_error_t *error)
{
    token += strspn(token, WHITESPACE);
    size_t length = 0;
    while (token[length] > ' ' && token[length] <= '~')
        length++;
    if (length == 0 || length > MAX_TOKEN_LENGTH ||
        token[length + strspn(token + length, WHITESPACE)])
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "token: must be 1 to %d printable ASCII characters, without spaces",
                             MAX_TOKEN_LENGTH);
    access->token = strndup(token, length);
    return access->token ? 0 : sen_set_out_of_memory(error);
}

int sen_access_init(struct sen_access *access, const sen_admin_config_t *config, bool on_loopback,
                    sen_error_t *error)
{
    *access =
        (struct sen_access){ .on_loopback = on_loopback,
                             .open_metrics = config->open_metrics,
                             .has_dashboard = config->dashboard || config->dashboard_ranges,
                             .host_names = strdup(config->host_names ? config->host_names : ""),
                             .lock = PTHREAD_MUTEX_INITIALIZER };
    gethostname(access->machine_name, sizeof access->machine_name - 1);
    if (!access->host_names)
        return sen_set_out_of_memory(error);
    if (config->token && parse_token(access, config->token, error) != 0)
        return -1;
    return config->dashboard_ranges ? parse_ranges(access, config->dashboard_ranges, error) : 0;
}

void sen_access_free(struct sen_access *access)
{
    free(access->token);
    free(access->host_names);
    pthread_mutex_destroy(&access->lock);
}

/* The running time depends on the length of `presented`, and not on the content of `token`. */
static bool matches_token(const char *token, const char *presented)
{
    size_t length = strlen(token);
    size_t presented_length = strlen(presented);
    volatile size_t difference = length ^ presented_length;

    for (size_t i = 0; i < presented_length; i++)
        difference |= (unsigned char)(presented[i] ^ token[i % length]);
    return difference == 0;
}

/* Returns the host of "host:port" or "[address]:port". */
static sen_arg_t get_host(const char *authority)
{
    const bool has_brackets = *authority == '[';
    const char *host = authority + has_brackets;

    return (sen_arg_t){ host, strcspn(host, has_brackets ? "]" : ":") };
}

static bool list_contains_host(const char *list, sen_arg_t host)
{
    for (sen_arg_t item; (item = read_list_item(&list)).size > 0;) {
        if (item.size == host.size && strncasecmp(item.data, host.data, host.size) == 0)
            return true;
    }
    return false;
}

/* Any other name could be an attacker's that resolves to this machine (DNS rebinding). */
static bool is_known_host(const struct sen_access *access, sen_arg_t host)
{
    return sen_cidr_parse_address(host, SEN_CIDR_STRICT, &(struct in6_addr){ 0 }) != 0 ||
           list_contains_host("localhost", host) ||
           list_contains_host(access->machine_name, host) ||
           list_contains_host(access->host_names, host);
}

static bool is_cross_site(const struct sen_access *access, const sen_admin_request_t *request)
{
    const char *site = sen_http_get_header(&request->http, "Sec-Fetch-Site");
    const char *origin = sen_http_get_header(&request->http, "Origin");
    const char *host = sen_http_get_header(&request->http, "Host");

    if (site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0)
        return true;
    if (!origin)
        return false;
    const char *authority = strstr(origin, "://");
    if (!authority)
        return true;
    authority += strlen("://");

    /* A proxy may have rewritten Host, so an origin in host_names is accepted too. */
    return !(host && strcasecmp(authority, host) == 0) &&
           !list_contains_host(access->host_names, get_host(authority));
}

static bool has_any_header(const sen_admin_request_t *request, const char *const *names)
{
    while (*names && !sen_http_get_header(&request->http, *names))
        names++;
    return *names != nullptr;
}

/* The peer of a proxied request is the proxy, so its address does not identify the client. */
static bool is_proxied(const sen_admin_request_t *request)
{
    static const char *const proxy_headers[] = {
        "Forwarded", "Via",  "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto",
        "X-Real-IP", nullptr
    };
    return has_any_header(request, proxy_headers);
}

static bool is_from_dashboard(struct sen_access *access, const sen_admin_request_t *request)
{
    /* A browser on the dashboard's machine has the same address as the dashboard. */
    static const char *const browser_headers[] = { "Origin", "Referer", "Sec-Fetch-Site",
                                                   "Sec-Fetch-Mode", nullptr };
    bool found = false;

    if (is_proxied(request) || has_any_header(request, browser_headers))
        return false;
    for (size_t i = 0; i < access->range_count; i++)
        found |= sen_cidr_contains(&access->ranges[i], &request->peer);
    pthread_mutex_lock(&access->lock);
    for (size_t i = 0; i < access->dashboard.count; i++)
        found |= IN6_ARE_ADDR_EQUAL(&access->dashboard.addresses[i], &request->peer);
    pthread_mutex_unlock(&access->lock);
    return found;
}

static int check_token(const struct sen_access *access, sen_admin_request_t *request)
{
    const char *presented = sen_http_get_header(&request->http, "Authorization");

    if (!access->token || !presented || strncasecmp(presented, "Bearer ", strlen("Bearer ")) != 0)
        return 0;
    presented += strlen("Bearer ");
    request->has_token = matches_token(access->token, presented + strspn(presented, " "));
    return request->has_token ? 0 : sen_reject(request, 401, nullptr, "the token is wrong");
}

static int check_site(const struct sen_access *access, sen_admin_request_t *request)
{
    const char *host = sen_http_get_header(&request->http, "Host");
    const char *destination = sen_http_get_header(&request->http, "Sec-Fetch-Dest");
    const bool is_public = request->route->permission == SEN_PERMISSION_NONE;

    /* Off loopback, clients use names that are not configured; an attacker's page has no token. */
    if (host && !is_known_host(access, get_host(host)) &&
        (access->on_loopback || !(request->has_token || is_public)))
        return sen_reject(request, 403, nullptr,
                          "Host \"%.200s\" is not a name of this service; use its address, or list "
                          "the name in host_names",
                          host);
    const bool is_navigation = is_public && destination && strcmp(destination, "document") == 0;
    if (!is_navigation && is_cross_site(access, request))
        return sen_reject(request, 403, nullptr, "requests from other sites are refused");
    return 0;
}

static bool is_permitted(struct sen_access *access, const sen_admin_request_t *request)
{
    const enum sen_permission permission = request->route->permission;

    if (request->has_token || permission == SEN_PERMISSION_NONE ||
        (permission == SEN_PERMISSION_METRICS && access->open_metrics))
        return true;
    if (permission != SEN_PERMISSION_WRITE && access->on_loopback && !is_proxied(request))
        return true;
    return request->route->for_dashboard &&
           (permission != SEN_PERMISSION_WRITE || strcmp(request->http.method, "POST") == 0) &&
           is_from_dashboard(access, request);
}

int sen_access_check(struct sen_access *access, sen_admin_request_t *request)
{
    if (check_token(access, request) != 0 || check_site(access, request) != 0)
        return -1;
    if (is_permitted(access, request))
        return 0;

    if (access->token)
        return sen_reject(request, 401, nullptr,
                          "this needs the token, as \"Authorization: Bearer TOKEN\"");
    if (request->route->for_dashboard && access->has_dashboard)
        return sen_reject(request, 403, nullptr,
                          "this is accepted only from the dashboard's address, without a proxy, "
                          "and a change only by POST");
    if (request->route->permission == SEN_PERMISSION_WRITE)
        return sen_reject(request, 403, nullptr,
                          "the port is read-only, because the service has no token");
    return sen_reject(
        request, 403, nullptr,
        "off loopback or through a proxy, reading needs a token, and the service has none");
}
