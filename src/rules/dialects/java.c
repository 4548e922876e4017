/* Java Sentinel's form of a rule, which is also the native one: each key is a field's name. */
#include "rules/dialects/dialects.h"

#include "document/scalar.h"

static const struct sen_item_keys java_item_keys = { "paramFlowItemList", "object", "classType",
                                                     "count", nullptr };

static bool is_empty_string(const struct sen_element *element)
{
    return element->type == SEN_ITEM_SCALAR && !*element->text;
}

/* Returns NULL if the member is absent or is not a scalar. */
static const struct sen_element *consume_scalar(struct sen_object_reader *object, const char *key,
                                                bool is_required)
{
    const struct sen_element *member = sen_object_consume(object, key);
    if (sen_element_is(member, SEN_ITEM_SCALAR))
        return member;
    const struct sen_element missing = { .key = key,
                                         .line = object->count ? object->members[0]->line : 0 };
    if (member)
        SEN_REJECT_MEMBER(object, member, "must be a single value");
    else if (is_required)
        SEN_REJECT_MEMBER(object, &missing, "is required");
    return nullptr;
}

static bool read_item_count(struct sen_object_reader *object, const struct sen_element *member,
                            sen_param_item_t *item)
{
    if (member->type != SEN_ITEM_SCALAR)
        return SEN_REJECT_MEMBER(object, member, "must be a number");
    sen_rule_t rule = { 0 };
    sen_error_t error;
    if (sen_field_parse(sen_field_named(SEN_KIND_PARAM, "count"), &rule, member->text, &error) != 0)
        return SEN_REJECT_MEMBER(object, member, "%s", error.message);
    item->count = rule.count;
    return true;
}

static bool read_item(struct sen_parsed_rule *parsed, const struct sen_item_keys *keys,
                      size_t index, const struct sen_element *map, sen_param_item_t *item)
{
    char path[64];
    (void)snprintf(path, sizeof path, "%s[%zu]", keys->list, index);
    struct sen_object_reader object;
    if (!sen_object_open(&object, parsed, path, map))
        return false;
    item->object = sen_element_get_text(consume_scalar(&object, keys->object, true));
    const struct sen_element *type = consume_scalar(&object, keys->type, false);
    const struct sen_element *count = consume_scalar(&object, keys->count, true);
    char known_keys[64];
    (void)snprintf(known_keys, sizeof known_keys, "%s %s %s", keys->object, keys->type,
                   keys->count);
    sen_report_unknown_keys(&object, known_keys);

    item->class_type = sen_element_get_text(type);
    if (keys->types) {
        sen_error_t error;
        const sen_choice_t *choice =
            type ? sen_choice_parse(keys->types, type->text, &error) : &keys->types[0];
        if (!choice)
            return SEN_REJECT_MEMBER(&object, type, "%s", error.message);
        item->class_type = choice->name;
    }
    return count && read_item_count(&object, count, item) && item->object;
}

void sen_read_param_items(struct sen_object_reader *object, const struct sen_item_keys *keys)
{
    const struct sen_element *list = sen_object_consume(object, keys->list);
    struct sen_parsed_rule *parsed = object->parsed;
    if (!list || is_empty_string(list) || (list->type == SEN_ITEM_MAP && !list->first))
        return;
    /* Go's own struct has the items as a map from values to counts. */
    const bool is_count_map =
        keys->types && list->type == SEN_ITEM_MAP && !sen_element_find_member(list, keys->object);
    const bool has_children = is_count_map || list->type == SEN_ITEM_LIST;
    const size_t count = has_children ? sen_element_count_children(list) : 1;
    sen_param_item_t *items = sen_tree_allocate(&parsed->context->tree, count * sizeof *items);
    if (!items)
        return;
    const size_t field_index =
        sen_get_field_index(parsed, sen_field_named(parsed->rule.kind, java_item_keys.list));
    parsed->field_lines[field_index] = list->line;
    parsed->field_keys[field_index] = keys->list;
    parsed->rule.items = items;

    const struct sen_element *element = has_children ? list->first : list;
    for (size_t i = 0; i < count && !parsed->diagnostics->stopped; i++, element = element->next) {
        sen_param_item_t *item = &items[parsed->rule.item_count];
        *item = (sen_param_item_t){ .object = element->key };
        if (is_count_map ? read_item_count(object, element, item)
                         : read_item(parsed, keys, i, element, item))
            parsed->rule.item_count++;
    }
}

/* Joins a list of scalars with commas. Returns any other list unchanged; NULL if memory ran out. */
static const struct sen_element *join_list(struct sen_tree *tree, const struct sen_element *list)
{
    size_t size = 1;
    for (const struct sen_element *name = list->first; name; name = name->next) {
        if (name->type != SEN_ITEM_SCALAR)
            return list;
        size += strlen(name->text) + 1;
    }
    struct sen_element *scalar = sen_tree_allocate(tree, sizeof *scalar + size);
    if (!scalar)
        return nullptr;
    char *end = (char *)(scalar + 1);
    *scalar = (struct sen_element){ .text = end, .line = list->line, .type = SEN_ITEM_SCALAR };
    *end = '\0';
    for (const struct sen_element *name = list->first; name; name = name->next)
        end = stpcpy(stpcpy(end, name->text), ",");
    return scalar;
}

/* Only Java's clusterConfig has these keys. Leases expire by themselves, so need no timeouts. */
static void consume_token_server_keys(struct sen_object_reader *object)
{
    static const char strategy_keys[] = "strategy acquireRefuseStrategy";
    sen_object_ignore(object, "resourceTimeout resourceTimeoutStrategy clientOfflineTime");
    if (object->parsed->rule.cluster_mode)
        sen_object_reject(object, SEN_ERROR_INVALID, strategy_keys, "only 0 is implemented");
    else
        sen_object_ignore(object, strategy_keys);
}

/* Reads `map` into the consecutive fields, from `index`, whose names have the same "group." */
static void read_nested_object(struct sen_parsed_rule *parsed, size_t index,
                               const struct sen_element *map)
{
    const char *first_name = sen_field_at(parsed->rule.kind, index)->name;
    const size_t length = strcspn(first_name, ".");
    char path[SEN_FIELD_TEXT_SIZE];
    (void)snprintf(path, sizeof path, "%.*s", (int)length, first_name);
    struct sen_object_reader object;
    if (is_empty_string(map) || !sen_object_open(&object, parsed, path, map))
        return;
    for (const sen_field_t *field; (field = sen_field_at(parsed->rule.kind, index)); index++) {
        if (strncmp(field->name, first_name, length + 1) != 0)
            break;
        parsed->field_lines[index] = map->line;
        sen_store_field(parsed, field, nullptr,
                        sen_object_consume(&object, field->name + length + 1));
    }
    if (sen_key_matches(path, "clusterConfig"))
        consume_token_server_keys(&object);
    sen_report_unknown_keys(&object, nullptr);
}

/* Many stores give rules ids that are not integers, such as UUIDs. Those are ignored. */
static bool is_foreign_id(const sen_field_t *field, const struct sen_element *member)
{
    return sen_get_field_descriptor(field)->offset == offsetof(sen_rule_t, id) &&
           member->type == SEN_ITEM_SCALAR &&
           !sen_scalar_parse_integer(member->text, &(int64_t){ 0 });
}

void sen_read_java_fields(struct sen_object_reader *object)
{
    struct sen_parsed_rule *parsed = object->parsed;
    const sen_kind_t kind = parsed->rule.kind;
    /* Dashboards before 1.7 write avgLoad. */
    if (kind == SEN_KIND_SYSTEM && !sen_object_find(object, "highestSystemLoad") &&
        sen_object_find(object, "avgLoad"))
        sen_object_read_field(object, "avgLoad", "highestSystemLoad");
    const sen_field_t *field;
    for (size_t i = 0; (field = sen_field_at(kind, i)); i++) {
        if (field->type == SEN_FIELD_ITEMS) {
            sen_read_param_items(object, &java_item_keys);
            continue;
        }
        const struct sen_element *member = sen_object_consume(object, field->name);
        if (!member || is_foreign_id(field, member))
            continue;
        if (strchr(field->name, '.'))
            read_nested_object(parsed, i, member);
        else if (member->type == SEN_ITEM_LIST && sen_get_field_descriptor(field)->is_origin_list)
            sen_store_field(parsed, field, nullptr, join_list(&parsed->context->tree, member));
        else
            sen_store_field(parsed, field, nullptr, member);
    }
    sen_read_runtime_switch(object);
}
