/* An origin list as two sorted arrays: names, and address ranges that do not overlap. */
#include "rules/origin_list.h"

#include "base/cidr.h"
#include "base/error.h"
#include "document/key_normalization.h"

/* `is_ipv4` is compared first, so that an IPv6 range such as ::/0 contains no IPv4 address. */
struct origin_address {
    int is_ipv4; /* not bool: memcmp must find no padding */
    struct in6_addr ip;
};

struct origin_range {
    struct origin_address first, last;
};

struct sen_origin_list {
    struct origin_range *ranges;
    size_t range_count;
    size_t name_count;
    sen_arg_t names[]; /* followed by the ranges, and then by a copy of the text */
};

sen_arg_t sen_origin_list_read_name(const char **text)
{
    const char *name = *text + strspn(*text, "," SEN_WHITESPACE);
    size_t length = strcspn(name, ",\r\n");
    *text = name + length;
    length = sen_trim_whitespace(&name, length);
    return (sen_arg_t){ name, length };
}

/* A single address is a range too, so that every notation of it matches. */
static bool parse_range(sen_arg_t name, struct origin_range *range)
{
    struct sen_cidr cidr;
    if (!sen_cidr_parse(name, SEN_CIDR_LENIENT, &cidr))
        return false;
    const bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&cidr.first);
    *range = (struct origin_range){ { is_ipv4, cidr.first }, { is_ipv4, cidr.last } };
    return true;
}

/* Returns whether `name` has a slash after an address, or after digits and dots. */
static bool resembles_range(sen_arg_t name)
{
    const char *text = name.data;
    const char *slash = memchr(text, '/', name.size);
    const sen_arg_t prefix = { text, slash ? (size_t)(slash - text) : 0 };
    return (strspn(text, "0123456789.") == prefix.size && memchr(text, '.', prefix.size)) ||
           sen_cidr_parse_address(prefix, SEN_CIDR_LENIENT, &(struct in6_addr){ 0 }) != 0;
}

static int compare_names(const void *a, const void *b)
{
    const sen_arg_t *left = a;
    const sen_arg_t *right = b;
    if (left->size != right->size)
        return left->size < right->size ? -1 : 1;
    return memcmp(left->data, right->data, left->size);
}

static int compare_addresses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct origin_address));
}

static int compare_address_to_range(const void *address, const void *element)
{
    const struct origin_range *range = element;
    if (compare_addresses(address, &range->first) < 0)
        return -1;
    return compare_addresses(address, &range->last) > 0;
}

static void merge_ranges(struct sen_origin_list *list)
{
    struct origin_range *ranges = list->ranges;
    qsort(ranges, list->range_count, sizeof *ranges, compare_addresses);
    size_t count = 0;
    for (size_t i = 0; i < list->range_count; i++) {
        if (count == 0 || compare_addresses(&ranges[i].first, &ranges[count - 1].last) > 0)
            ranges[count++] = ranges[i];
        else if (compare_addresses(&ranges[i].last, &ranges[count - 1].last) > 0)
            ranges[count - 1].last = ranges[i].last;
    }
    list->range_count = count;
}

static int count_entries(const char *text, size_t *name_count, size_t *range_count,
                         sen_error_t *error)
{
    if (strstr(text, "\xEF\xBC\x8C"))
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "has a full-width comma; separate names with \",\"");
    for (sen_arg_t name; (name = sen_origin_list_read_name(&text)).size > 0;) {
        if (name.size > SEN_NAME_MAX)
            return sen_error_set(error, SEN_ERROR_LIMIT, "has a name of over %d bytes",
                                 SEN_NAME_MAX);
        const bool is_range = parse_range(name, &(struct origin_range){ 0 });
        if (!is_range && resembles_range(name))
            return sen_error_set(error, SEN_ERROR_INVALID,
                                 "\"%.*s\" is not a CIDR range, such as 192.0.2.0/24",
                                 name.size < 60 ? (int)name.size : 60, (const char *)name.data);
        ++*(is_range ? range_count : name_count);
    }
    if (*name_count + *range_count == 0)
        return sen_error_set(error, SEN_ERROR_INVALID, "names no caller");
    return 0;
}

int sen_origin_list_validate(const char *text, sen_error_t *error)
{
    return count_entries(text, &(size_t){ 0 }, &(size_t){ 0 }, error);
}

struct sen_origin_list *sen_origin_list_new(const char *text, sen_error_t *error)
{
    size_t name_count = 0;
    size_t range_count = 0;
    if (count_entries(text, &name_count, &range_count, error) != 0)
        return nullptr;
    const size_t text_size = strlen(text) + 1;
    struct sen_origin_list *list = calloc(1, sizeof *list + name_count * sizeof *list->names +
                                                 range_count * sizeof *list->ranges + text_size);
    if (!list) {
        sen_set_out_of_memory(error);
        return nullptr;
    }
    list->ranges = (struct origin_range *)(list->names + name_count);
    text = memcpy(list->ranges + range_count, text, text_size);

    for (sen_arg_t name; (name = sen_origin_list_read_name(&text)).size > 0;) {
        if (parse_range(name, &list->ranges[list->range_count]))
            list->range_count++;
        else
            list->names[list->name_count++] = name;
    }
    qsort(list->names, name_count, sizeof *list->names, compare_names);
    merge_ranges(list);
    return list;
}

void sen_origin_list_free(struct sen_origin_list *list)
{
    free(list);
}

bool sen_origin_list_contains(const struct sen_origin_list *list, const char *origin, size_t length)
{
    const sen_arg_t name = { origin, length };
    if (length == 0)
        return false;
    if (bsearch(&name, list->names, list->name_count, sizeof name, compare_names))
        return true;
    struct in6_addr ip;
    if (list->range_count == 0 || sen_cidr_parse_address(name, SEN_CIDR_LENIENT, &ip) == 0)
        return false;
    const struct origin_address address = { IN6_IS_ADDR_V4MAPPED(&ip), ip };
    return bsearch(&address, list->ranges, list->range_count, sizeof *list->ranges,
                   compare_address_to_range);
}
