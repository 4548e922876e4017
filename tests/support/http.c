/* An HTTP/1.1 client on plain sockets, so that a test can also send malformed requests. */
#include "support/http.h"

#include "support/failure.h"
#include "support/files.h"
#include "support/network.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

char *format_http_request(int port, const char *method_and_path, const char *headers,
                          const char *body)
{
    char host_header[32] = "";
    char *request;

    headers = headers ? headers : "";
    body = body ? body : "";
    if (strncmp(headers, "Host:", strlen("Host:")) != 0)
        snprintf(host_header, sizeof host_header, "Host: 127.0.0.1:%d\r\n", port);
    require_success(
        asprintf(&request, "%s HTTP/1.1\r\nConnection: close\r\n%s%sContent-Length: %zu\r\n\r\n%s",
                 method_and_path, headers, host_header, strlen(body), body) >= 0);
    return request;
}

struct http_response send_raw_http_request(int fd, const char *request, size_t size)
{
    size_t response_size;

    /* The server may reject the request, and close the socket, before it has read every byte. */
    (void)send(fd, request, size, MSG_NOSIGNAL);
    char *bytes = read_and_close(fd, &response_size);
    char *headers_end = strstr(bytes, "\r\n\r\n");
    const char *status_code = strchr(bytes, ' ');

    if (!headers_end || !status_code) {
        bytes[0] = '\0';
        return (struct http_response){ .headers = bytes, .body = bytes };
    }
    headers_end[2] = '\0';
    const char *body = headers_end + 4;
    return (struct http_response){ .status = (int)strtol(status_code, nullptr, 10),
                                   .headers = bytes,
                                   .body = body,
                                   .body_size = response_size - (size_t)(body - bytes) };
}

struct http_response send_http_request(int port, const char *method_and_path, const char *headers,
                                       const char *body)
{
    char *request = format_http_request(port, method_and_path, headers, body);
    /* If the connection fails, sending and reading fail too, and the status is 0. */
    const struct http_response response =
        send_raw_http_request(connect_loopback(port), request, strlen(request));

    free(request);
    return response;
}

const char *find_http_header(const struct http_response *response, const char *name)
{
    const size_t length = strlen(name);

    for (const char *line = response->headers; (line = strchr(line, '\n'));) {
        line++;
        if (strncasecmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " ");
    }
    return nullptr;
}

void free_http_response(struct http_response *response)
{
    free(response->headers);
    *response = (struct http_response){ 0 };
}
