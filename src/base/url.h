/* Percent-encoding the components of a URL. */
#ifndef SEN_BASE_URL_H
#define SEN_BASE_URL_H

#include "base/buffer.h"

#include <stdio.h>

/* Appends `prefix`, then `text` with all but the unreserved characters of RFC 3986 encoded. */
static inline void sen_url_append_encoded(struct sen_buffer *url, const char *prefix,
                                          const char *text, size_t length)
{
    sen_buffer_append_string(url, prefix);
    for (size_t i = 0; i < length; i++) {
        const unsigned char byte = (unsigned char)text[i];
        const bool is_unreserved = (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
                                   (byte >= '0' && byte <= '9') || (byte && strchr("-._~", byte));
        char encoded[sizeof "%00"];
        (void)snprintf(encoded, sizeof encoded, is_unreserved ? "%c" : "%%%02X", byte);
        sen_buffer_append_string(url, encoded);
    }
}

#endif
