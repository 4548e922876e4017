/* sen_rest_transfer for a build with libcurl. */
#include "cli/remote/client.h"
#include "io/http_client/http_client.h"

long sen_rest_transfer(const struct sen_rest_request *request, const char *url,
                       const char *authorization, struct sen_buffer *response,
                       const char **error_message)
{
    const struct sen_http_client_request http_request = {
        .url = url,
        .method = request->method,
        .body = request->body,
        .headers = { "Content-Type: application/json", authorization },
        .connect_timeout_ms = 5000,
        .timeout_ms = 60000,
        .max_body_size = 128 << 20,
    };
    struct sen_http_client client = { 0 };

    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK ||
        !sen_http_client_start(&client, &http_request))
        sen_cli_check_alloc(nullptr);
    for (sen_wait_t wait = { .timeout_ms = -1 }; !sen_http_client_poll(&client, &wait);
         wait = (sen_wait_t){ .timeout_ms = -1 })
        sen_wait_block(&wait);

    const CURLcode result =
        client.response.body.failed ? CURLE_OUT_OF_MEMORY : client.response.result;
    const long status = result == CURLE_OK ? client.response.status : 0;
    if (result == CURLE_WRITE_ERROR)
        *error_message = "the response is over 128 MiB; narrow it with --source or --kind";
    else if (result != CURLE_OK)
        *error_message = curl_easy_strerror(result);
    *response = client.response.body;
    client.response.body.data = nullptr;
    sen_http_client_close(&client);
    return status;
}
