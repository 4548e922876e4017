/* sen_rest_transfer for a build without libcurl. It always fails. */
#include "cli/remote/client.h"

long sen_rest_transfer(const struct sen_rest_request *, const char *, const char *,
                       struct sen_buffer *, const char **error_message)
{
    *error_message = "this sentinelctl was built without libcurl; install it and build again";
    return 0;
}
