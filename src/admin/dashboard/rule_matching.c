/* Matches rows in rounds, from the strongest evidence of being the same rule to the weakest. */
#include "admin/dashboard/rule_matching.h"

#include "admin/dashboard/dashboard_rule.h"
#include "rules/diff.h"

int sen_diff_items_init(struct sen_diff_items *list, sen_kind_t kind, const json_t *rules,
                        const json_t *sent, sen_error_t *error)
{
    struct sen_buffer items = { 0 };
    bool ok = true;

    for (size_t i = 0; ok && i < json_array_size(rules); i++) {
        json_t *rule = json_array_get(rules, i);
        json_auto_t *rows = sen_dashboard_rules_create(kind, rule);
        ok = rows && sen_buffer_reserve(&items, json_array_size(rows) * sizeof *list->items);
        for (size_t j = 0; ok && j < json_array_size(rows); j++) {
            struct sen_diff_item item = { i, rule, .row = json_incref(json_array_get(rows, j)) };
            if (sent)
                ok = (item.extra_fields =
                          sen_dashboard_rule_get_extra_fields(kind, rule, json_array_get(sent, i)));
            sen_buffer_append(&items, &item, sizeof item);
        }
    }
    *list = (struct sen_diff_items){ (void *)items.data, items.size / sizeof *list->items };
    return ok ? 0 : sen_set_out_of_memory(error);
}

void sen_diff_items_free(struct sen_diff_items *list)
{
    for (size_t i = 0; i < list->count; i++) {
        json_decref(list->items[i].row);
        json_decref(list->items[i].extra_fields);
        free(list->items[i].key);
    }
    free(list->items);
}

enum match_round {
    BY_ID_AND_ROW,
    BY_ALL_FIELDS,
    BY_ID,
    BY_ROW,
    BY_TARGET,
    BY_NAME,
    BY_ALL_BUT_NAME
};

static bool is_candidate(const struct sen_diff_item *item, enum match_round round)
{
    if (item->match)
        return false;
    if (round == BY_ID_AND_ROW || round == BY_ID)
        return json_integer_value(json_object_get(item->rule, "id")) != 0;
    /* A pushed row without extra fields may come from the dashboard, which drops them. */
    return round != BY_ALL_FIELDS || !item->extra_fields ||
           json_object_size(item->extra_fields) > 0;
}

static json_t *copy_without_field(const json_t *object, const char *key)
{
    json_t *copy = json_deep_copy(object);

    json_object_del(copy, key);
    return copy;
}

/* Items match in `round` if their keys are equal. Returns NULL if memory ran out. */
static json_t *create_key(const struct sen_diff_item *item, enum match_round round)
{
    json_t *id = json_object_get(item->rule, "id");
    json_t *row = item->row;
    const char *name = sen_dashboard_rule_get_name(row);

    switch (round) {
    case BY_ID_AND_ROW:
        return json_pack("[O, O]", id, row);
    case BY_ALL_FIELDS:
        return json_pack("[o, O]", copy_without_field(item->rule, "id"), row);
    case BY_ID:
        return json_pack("[O, s]", id, json_object_get(row, "resource") ? "" : name);
    case BY_ROW:
        return json_incref(row);
    case BY_TARGET:
        return json_pack("[s, O?, O?, O?, O?]", name, json_object_get(row, "limitApp"),
                         json_object_get(row, "grade"), json_object_get(row, "strategy"),
                         json_object_get(row, "paramIdx"));
    case BY_NAME:
        return json_pack("[s]", name);
    default:
        return copy_without_field(row, "resource");
    }
}

/* Fills in `candidates`, and sets their keys. */
static int select_candidates(sen_admin_request_t *request, struct sen_diff_items *list,
                             enum match_round round, struct sen_diff_list *candidates)
{
    *candidates =
        (struct sen_diff_list){ sen_request_alloc(request, list->count, sizeof(void *)), 0 };
    if (!candidates->items)
        return -1;
    for (size_t i = 0; i < list->count; i++) {
        struct sen_diff_item *item = &list->items[i];
        if (!is_candidate(item, round))
            continue;
        json_auto_t *key = create_key(item, round);
        free(item->key);
        if (!(item->key = sen_json_print(key, JSON_COMPACT | JSON_SORT_KEYS)))
            return sen_set_out_of_memory(&request->error);
        candidates->items[candidates->count++] = item;
    }
    return 0;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct sen_diff_item *)a)->key, ((const struct sen_diff_item *)b)->key);
}

static int link_items(void *, const void *active, const void *pushed)
{
    if (active && pushed) {
        ((struct sen_diff_item *)active)->match = (struct sen_diff_item *)pushed;
        ((struct sen_diff_item *)pushed)->match = (struct sen_diff_item *)active;
    }
    return 0;
}

/* `active` is sorted by row. Rows that are equal but only partly matched need equal rules. */
static int check_ambiguous_rows(struct sen_diff_list active, sen_error_t *error)
{
    for (size_t start = 0, end = 0; start < active.count; start = end) {
        const struct sen_diff_item *first = active.items[start];
        while (end < active.count && compare_keys(first, active.items[end]) == 0)
            end++;
        if (!first->match || ((const struct sen_diff_item *)active.items[end - 1])->match)
            continue;

        json_auto_t *expected = create_key(first, BY_ALL_FIELDS);
        for (size_t i = start + 1; i < end; i++) {
            json_auto_t *actual = create_key(active.items[i], BY_ALL_FIELDS);
            if (!expected || !actual)
                return sen_set_out_of_memory(error);
            if (!json_equal(actual, expected))
                return sen_error_set(
                    error, SEN_ERROR_CONFLICT,
                    "several rules for \"%s\" differ only in what the dashboard cannot "
                    "show, so it is unclear which was changed; use the console",
                    sen_dashboard_rule_get_name(first->row));
        }
    }
    return 0;
}

int sen_match_rules(sen_admin_request_t *request, struct sen_diff_items *active,
                    struct sen_diff_items *pushed, bool allow_renames)
{
    const enum match_round last = allow_renames ? BY_ALL_BUT_NAME : BY_NAME;

    for (enum match_round round = BY_ID_AND_ROW; round <= last; round++) {
        struct sen_diff_list old_list;
        struct sen_diff_list new_list;
        if (select_candidates(request, pushed, round, &new_list) != 0)
            return -1;
        if (new_list.count == 0)
            continue;
        if (select_candidates(request, active, round, &old_list) != 0)
            return -1;
        sen_diff_lists(old_list, new_list, compare_keys, link_items, nullptr);
        if (round == BY_ROW && check_ambiguous_rows(old_list, &request->error) != 0)
            return -1;
    }
    return 0;
}
