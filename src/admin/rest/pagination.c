/* Selecting and writing the items of one page. */
#include "admin/rest/pagination.h"

int sen_pagination_init(struct sen_pagination *page, sen_admin_request_t *request)
{
    *page = (struct sen_pagination){ .search = sen_admin_parameter(request, "search"),
                                     .limit = INT64_MAX };
    if (sen_request_get_integer(request, "offset", &page->offset) != 0)
        return -1;
    return sen_request_get_integer(request, "limit", &page->limit);
}

bool sen_pagination_accept(struct sen_pagination *page, sen_arg_t name)
{
    if (!sen_name_contains(name, page->search))
        return false;
    const int64_t index = page->match_count++;
    return index >= page->offset && index - page->offset < page->limit;
}

void sen_pagination_add(struct sen_pagination *page, json_t *item)
{
    sen_buffer_append_string(&page->items, page->item_count++ > 0 ? "," : "");
    sen_append_exact_json(&page->items, item);
}

int sen_pagination_reply(struct sen_pagination *page, sen_admin_request_t *request, const char *key,
                         json_t *fields)
{
    struct sen_buffer *text = sen_reply_begin(request, SEN_CONTENT_JSON);
    json_auto_t *header = json_pack("{s:I}", "total", (json_int_t)page->match_count);

    text->failed = page->items.failed || (fields && json_object_update(header, fields) != 0);
    sen_buffer_append_string(text, "{");
    sen_json_append(text, header, JSON_COMPACT | JSON_EMBED);
    sen_append_format(text, ",\"%s\":[", key);
    sen_buffer_append(text, page->items.data, page->items.size);
    sen_buffer_append_string(text, "]}\n");
    sen_text_free(&page->items);
    return 0;
}
