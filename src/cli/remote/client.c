/* The client's options, building a request's URL, and parsing the response. */
#include "cli/remote/client.h"

#include "base/url.h"
#include "document/json_text.h"

static const char *get_variable(const char *name, const char *default_value)
{
    const char *value = getenv(name);
    return value && *value ? value : default_value;
}

int sen_rest_next_option(struct sen_rest_client *client, const struct sen_cli_command *command,
                         int argc, char **argv, const struct option *options)
{
    int option;

    if (!client->url) {
        client->url = get_variable("SENTINEL_ADMIN_URL", "http://127.0.0.1:8719");
        client->token = get_variable("SENTINEL_ADMIN_TOKEN", nullptr);
    }
    while ((option = sen_cli_next_option(command, argc, argv, options)) == 'u' || option == 't')
        *(option == 'u' ? &client->url : &client->token) = optarg;
    return option;
}

static char *build_url(const char *base_url, size_t base_length,
                       const struct sen_rest_request *request)
{
    struct sen_buffer url = { 0 };
    const char *separator = "?";

    sen_buffer_append(&url, base_url, base_length);
    sen_buffer_append_string(&url, "/api/v1/");
    sen_buffer_append_string(&url, request->path);
    for (size_t i = 0; i < sizeof request->query / sizeof *request->query; i++) {
        const char *value = request->query[i].value;
        if (!value)
            continue;
        sen_buffer_append_string(&url, separator);
        sen_buffer_append_string(&url, request->query[i].name);
        sen_url_append_encoded(&url, "=", value, strlen(value));
        separator = "&";
    }
    return sen_cli_check_alloc(sen_buffer_detach(&url));
}

json_t *sen_rest_send_request(const struct sen_rest_client *client,
                              const struct sen_rest_request *request)
{
    /* Accept the console's URL too, by dropping its trailing slash and its fragment. */
    size_t base_length = strcspn(client->url, "#");
    base_length -= base_length > 0 && client->url[base_length - 1] == '/';
    char *url = build_url(client->url, base_length, request);
    char *authorization = nullptr;
    if (client->token && asprintf(&authorization, "Authorization: Bearer %.*s",
                                  (int)strcspn(client->token, "\r\n"), client->token) < 0)
        sen_cli_check_alloc(nullptr);

    const char *message = "this is not the admin port of libsentinel";
    struct sen_buffer body = { 0 };
    long status = sen_rest_transfer(request, url, authorization, &body, &message);
    json_t *response = status != 0 ? sen_json_parse(body.data, body.size, 0, nullptr) : nullptr;
    free(body.data);
    free(authorization);
    free(url);
    if (status / 100 == 2 && json_is_object(response))
        return response;

    json_unpack(response, "{s:{s:s}}", "error", "message", &message);
    sen_cli_print_error("sentinelctl: %.*s: %s%s", (int)base_length, client->url, message,
                        status == 401 ? " (give --token, or set SENTINEL_ADMIN_TOKEN)" : "");
    json_decref(response);
    return nullptr;
}
