/* The route table, the host's custom commands, and matching a request to its route. */
#include "admin/routes.h"

#include "admin/handlers.h"
#include "admin/state.h"

#define MAX_COMMAND_NAME_LENGTH 200
#define COMMAND_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/_-."

static sen_handler_t list_commands;

#define READ SEN_PERMISSION_READ
#define WRITE SEN_PERMISSION_WRITE
#define COMMAND(path, handler, permission, for_dashboard, description)                             \
    { nullptr, "/" path, handler, permission, for_dashboard, description, false }
#define GET(path, handler, permission) { "GET", path, handler, permission, false, nullptr, false }
#define REST(method, path, handler, permission)                                                    \
    { method, SEN_REST_PREFIX path, handler, permission, false, nullptr, false }
#define EDIT(method, path, handler)                                                                \
    { method, SEN_REST_PREFIX path, handler, WRITE, false, nullptr, true }
#define PUSH(path, handler, description)                                                           \
    { nullptr, "/" path, handler, WRITE, true, description, true }

const struct sen_http_route sen_admin_routes[] = {
    COMMAND("api", list_commands, READ, false, "list the commands"),
    COMMAND("version", sen_command_get_version, READ, false,
            "the protocol's and the library's version"),
    COMMAND("basicInfo", sen_command_get_basic_info, READ, false, "the machine's name and address"),
    COMMAND("systemStatus", sen_command_get_system_status, READ, false, "inbound traffic"),
    COMMAND("getSwitch", sen_command_get_switch, READ, false, "whether rules are enforced"),
    COMMAND("setSwitch", sen_command_set_switch, WRITE, false, "enforce rules; value=true|false"),
    COMMAND("metric", sen_command_get_metric, READ, true,
            "traffic per second; startTime, endTime, identity, maxLines"),
    COMMAND("jsonTree", sen_command_get_json_tree, READ, true, "the call tree"),
    COMMAND("clusterNode", sen_command_get_cluster_nodes, READ, true,
            "the resources; type=notZero"),
    COMMAND("cnode", sen_command_get_cnode, READ, false, "the resources whose names contain id"),
    COMMAND("origin", sen_command_get_origins, READ, false, "the origins of the resource id"),
    COMMAND("getClusterMode", sen_command_get_cluster_mode, READ, true,
            "the role in Java's token protocol: none"),
    COMMAND("getRules", sen_command_get_rules, READ, true,
            "the rules of type=flow|degrade|system|authority"),
    PUSH("setRules", sen_command_set_rules, "set the rules of type to data"),
    COMMAND("getParamFlowRules", sen_command_get_rules, READ, true, "the param rules"),
    PUSH("setParamFlowRules", sen_command_set_rules, "set the param rules to data"),

    GET("/", sen_serve_asset, SEN_PERMISSION_NONE),
    GET("/console/{file}", sen_serve_asset, SEN_PERMISSION_NONE),
    GET("/metrics", sen_serve_metrics, SEN_PERMISSION_METRICS),
    GET("/stats", sen_serve_stats, READ),

    REST("GET", "openapi.json", sen_serve_openapi, READ),
    REST("GET", "status", sen_rest_get_status, READ),
    REST("GET", "rules", sen_rest_get_rules, READ),
    EDIT("PUT", "rules", sen_rest_replace_kinds),
    REST("GET", "rules/{kind}", sen_rest_get_rules, READ),
    EDIT("POST", "rules/{kind}", sen_rest_save_rule),
    EDIT("PUT", "rules/{kind}", sen_rest_replace_rules),
    REST("GET", "rules/{kind}/{id}", sen_rest_get_rules, READ),
    EDIT("PUT", "rules/{kind}/{id}", sen_rest_save_rule),
    EDIT("DELETE", "rules/{kind}/{id}", sen_rest_delete_rule),
    REST("GET", "resources", sen_rest_list_resources, READ),
    REST("GET", "resource", sen_rest_get_resource, READ),
    REST("GET", "history", sen_rest_get_history, READ),
    REST("GET", "tree", sen_rest_get_tree, READ),
    REST("GET", "blocks", sen_rest_list_blocks, READ),
    REST("GET", "breakers", sen_rest_list_breakers, READ),
    REST("POST", "breakers/force", sen_rest_force_breaker, WRITE),
    REST("POST", "breakers/release", sen_rest_release_breaker, WRITE),
    REST("GET", "switches", sen_rest_list_switches, READ),
    REST("PUT", "switches/{key}", sen_rest_set_switch, WRITE),
    REST("PUT", "enabled", sen_rest_set_enabled, WRITE),
    REST("GET", "sources", sen_rest_list_sources, READ),
    { 0 },
};

static bool match_path(const char *pattern, const char *path, const char **arguments)
{
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t length = strcspn(path, strcmp(pattern, "{key}") == 0 ? "" : "/");
        if (length == 0)
            return false;
        *arguments++ = path;
        path += length;
        pattern += strcspn(pattern, "}") + 1;
    }
    return *path == '\0';
}

static bool accepts_method(const struct sen_http_route *route, const char *method)
{
    if (strcmp(method, "HEAD") == 0 && route->permission != WRITE)
        method = "GET";
    if (route->method)
        return strcmp(method, route->method) == 0;
    return strcmp(method, "GET") == 0 || strcmp(method, "POST") == 0;
}

static const struct sen_http_route *find_command(const struct sen_custom_command *command,
                                                 const char *path)
{
    while (command && strcmp(command->route.path, path) != 0)
        command = command->next;
    return command ? &command->route : nullptr;
}

static int find_route(sen_admin_request_t *request)
{
    const char *path = request->http.path;
    const char *method = request->http.method;

    request->route = find_command(sen_load_acquire(&request->admin->commands), path);
    if (request->route && accepts_method(request->route, method))
        return 0;
    for (const struct sen_http_route *route = sen_admin_routes; route->path; route++) {
        if (!match_path(route->path, path, request->path_arguments))
            continue;
        request->route = route;
        if (accepts_method(route, method))
            return 0;
    }

    if (request->route)
        return sen_reject(request, 405, nullptr, "%s does not accept %s", request->route->path,
                          method);
    if (request->is_rest)
        return sen_reject(request, 404, nullptr, "no such path: %s", path);
    /* The dashboard recognizes an unsupported command by this status and this text. */
    return sen_reject(request, 400, nullptr, "Unknown command \"%s\"", path + (*path == '/'));
}

static bool is_rest_path(const char *path)
{
    return strncmp(path, SEN_REST_PREFIX, strlen(SEN_REST_PREFIX)) == 0;
}

static int reject_body_size(sen_admin_request_t *request)
{
    return sen_reject(request, 413, nullptr, "the body is over %zu KiB",
                      request->http.max_body_size >> 10);
}

int sen_accept_request_headers(sen_admin_t *admin, sen_admin_request_t *request)
{
    const char *content_length = sen_http_get_header(&request->http, "Content-Length");
    int64_t size = 0;

    request->admin = admin;
    request->engine = admin->engine;
    request->is_rest = is_rest_path(request->http.path);
    request->peer = sen_address_from_sockaddr(request->http.peer);
    if (find_route(request) != 0 || sen_access_check(&admin->access, request) != 0)
        return -1;

    request->http.max_body_size =
        request->route->permission == WRITE ? SEN_MAX_BODY_SIZE : SEN_MAX_READ_BODY_SIZE;
    if (content_length && sen_parse_integer(content_length, &size) &&
        (uint64_t)size > request->http.max_body_size)
        return reject_body_size(request);
    return 0;
}

int sen_accept_request_body(sen_admin_request_t *request)
{
    if (request->http.arena.out_of_memory)
        return sen_set_out_of_memory(&request->error);
    return request->http.body_discarded ? reject_body_size(request)
                                        : sen_request_parse_parameters(request);
}

static void add_description(json_t **list, const struct sen_http_route *route)
{
    if (route->description)
        sen_json_push(list, json_pack("{s:s, s:o}", "url", route->path, "desc",
                                      sen_json_from_string(route->description)));
}

static int list_commands(sen_admin_request_t *request)
{
    const struct sen_custom_command *command = sen_load_acquire(&request->admin->commands);
    json_t *list = json_array();

    for (const struct sen_http_route *route = sen_admin_routes; route->path; route++)
        add_description(&list, route);
    for (; command; command = command->next)
        add_description(&list, &command->route);
    return sen_reply_json(request, list);
}

static int run_custom_command(sen_admin_request_t *request)
{
    const struct sen_custom_command *command = (const struct sen_custom_command *)request->route;

    sen_reply_text(request, "success");
    command->run(command->user, request);
    return 0;
}

static bool is_built_in(const char *path)
{
    const char *arguments[2];
    const struct sen_http_route *route = sen_admin_routes;

    while (route->path && !match_path(route->path, path, arguments))
        route++;
    return route->path || is_rest_path(path);
}

int sen_admin_add_command(sen_admin_t *admin, const sen_admin_command_t *command,
                          sen_error_t *error)
{
    if (!command || !command->name || !command->run)
        return sen_error_set(error, SEN_ERROR_INVALID, "a command needs a name and a function");
    const char *name = command->name + (*command->name == '/');
    const char *description = command->description ? command->description : "";
    size_t length = strlen(name);
    if (length == 0 || length > MAX_COMMAND_NAME_LENGTH ||
        strspn(name, COMMAND_CHARACTERS) != length)
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "command \"%s\": a name is 1 to %d letters, digits and / _ - .", name,
                             MAX_COMMAND_NAME_LENGTH);

    struct sen_custom_command *copy = malloc(sizeof *copy + length + strlen(description) + 3);
    if (!copy)
        return sen_set_out_of_memory(error);
    char *description_copy = stpcpy(stpcpy(copy->strings, "/"), name) + 1;
    stpcpy(description_copy, description);
    copy->route = (struct sen_http_route){ .path = copy->strings,
                                           .handle = run_custom_command,
                                           .permission = command->read_only ? READ : WRITE,
                                           .for_dashboard = command->dashboard,
                                           .description = description_copy };
    copy->run = command->run;
    copy->user = command->user;
    copy->next = sen_load_acquire(&admin->commands);
    do {
        if (is_built_in(copy->strings) || find_command(copy->next, copy->strings)) {
            free(copy);
            return sen_error_set(error, SEN_ERROR_CONFLICT, "command \"%s\" exists already", name);
        }
    } while (!atomic_compare_exchange_weak(&admin->commands, &copy->next, copy));
    return 0;
}
