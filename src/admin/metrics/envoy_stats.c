/* /stats: the token buckets' counters, in the formats of Envoy's admin port. */
#include "admin/handlers.h"

#include <sentinel/stats.h>

#include <inttypes.h>

struct counter_listing {
    const char *filter;
    bool used_only;
    json_t *array;           /* for format=json */
    struct sen_buffer *text; /* for format=text; otherwise NULL */
};

static void add_counter(void *user, const char *name, uint64_t value)
{
    struct counter_listing *listing = user;
    const sen_arg_t bytes = sen_arg_from_string(name);

    if ((value == 0 && listing->used_only) || !sen_name_contains(bytes, listing->filter))
        return;
    if (listing->text) {
        sen_append_escaped(listing->text, bytes, SEN_ESCAPE_PLAIN);
        sen_append_format(listing->text, ": %" PRIu64 "\n", value);
    } else {
        sen_json_push(&listing->array, json_pack("{s:o, s:I}", "name", sen_json_from_name(bytes),
                                                 "value", (json_int_t)value));
    }
}

int sen_serve_stats(sen_admin_request_t *request)
{
    const char *format = sen_admin_parameter(request, "format");
    struct counter_listing listing = { .filter = sen_admin_parameter(request, "filter"),
                                       .used_only =
                                           sen_admin_parameter(request, "usedonly") != nullptr };

    if (!format || strcmp(format, "text") == 0)
        listing.text = sen_reply_begin(request, SEN_CONTENT_TEXT);
    else if (strcmp(format, "json") == 0)
        listing.array = json_array();
    else
        return sen_reject(request, 400, "format", "format: must be text or json");

    const int result = sen_counter_each(request->engine, add_counter, &listing);
    if (!listing.text)
        sen_reply_json(request, json_pack("{s:o}", "stats", listing.array));
    return result == 0 ? 0 : sen_set_out_of_memory(&request->error);
}
