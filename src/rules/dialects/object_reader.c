/* Finding and consuming the members of an object, and storing their values in a rule. */
#include "rules/dialects/object_reader.h"

#include "document/scalar.h"

static bool add_member(struct sen_object_reader *object, const struct sen_element *member,
                       bool is_overridable)
{
    if (object->count == SEN_MAX_OBJECT_KEYS)
        return sen_report_rule_problem(object->parsed, SEN_ERROR_LIMIT, 0, object->path,
                                       "has more than %d keys", SEN_MAX_OBJECT_KEYS);
    object->members[object->count] = member;
    object->initials[object->count] = sen_get_key_initial(member->key);
    object->is_overridable[object->count++] = is_overridable;
    return true;
}

static bool set_members(struct sen_object_reader *object, const struct sen_element *map,
                        bool skip_nulls)
{
    object->count = 0;
    if (map->type != SEN_ITEM_MAP)
        return sen_report_rule_problem(object->parsed, SEN_ERROR_INVALID, map->line, object->path,
                                       "must be an object with keys and values");
    for (const struct sen_element *member = map->first; member; member = member->next)
        if (!(skip_nulls && member->type == SEN_ITEM_NULL) &&
            !add_member(object, member, member->is_inherited))
            return false;
    return true;
}

bool sen_object_open(struct sen_object_reader *object, struct sen_parsed_rule *parsed,
                     const char *path, const struct sen_element *map)
{
    object->parsed = parsed;
    object->path = path;
    return set_members(object, map, false);
}

bool sen_object_merge(struct sen_object_reader *object, const struct sen_element *map)
{
    const struct sen_object_reader outer = *object;
    if (!set_members(object, map, true))
        return false;
    /* Dashboards before 1.7 write an object beside the rule, and a fastjson $ref to it inside. */
    for (size_t i = 0; i < object->count; i++)
        if (sen_element_find_member(object->members[i], "$ref") &&
            sen_object_find(&outer, object->members[i]->key))
            object->initials[i] = 0;
    for (size_t i = 0; i < outer.count; i++)
        if (outer.initials[i] && !add_member(object, outer.members[i], true))
            return false;
    return true;
}

/* Returns the index of the first remaining member from `index` that matches `word`, or `count`. */
static size_t find_index(const struct sen_object_reader *object, size_t index, const char *word)
{
    const char initial = sen_to_ascii_lower(*word);
    for (; index < object->count; index++)
        if (object->initials[index] == initial &&
            sen_key_matches(object->members[index]->key, word))
            break;
    return index;
}

const struct sen_element *sen_object_find(const struct sen_object_reader *object, const char *words)
{
    for (; words; words = sen_get_next_word(words)) {
        const size_t index = find_index(object, 0, words);
        if (index < object->count && object->members[index]->type != SEN_ITEM_NULL)
            return object->members[index];
    }
    return nullptr;
}

const struct sen_element *sen_object_consume(struct sen_object_reader *object, const char *word)
{
    const struct sen_element *first = nullptr;
    for (size_t i = 0; (i = find_index(object, i, word)) < object->count; i++) {
        object->initials[i] = 0;
        if (!first)
            first = object->members[i];
        else if (!object->is_overridable[i])
            SEN_REJECT_MEMBER(object, object->members[i], "duplicate key, also on line %u as %.60s",
                              first->line, first->key);
    }
    return sen_element_is(first, SEN_ITEM_NULL) ? nullptr : first;
}

void sen_object_ignore(struct sen_object_reader *object, const char *words)
{
    for (; words; words = sen_get_next_word(words))
        sen_object_consume(object, words);
}

static bool is_empty_or_false(const struct sen_element *element)
{
    int64_t value = 0;
    if (element->type != SEN_ITEM_SCALAR)
        return !sen_element_get_first(element);
    return !*element->text || (sen_scalar_parse_bool(element->text, &value) && !value);
}

void sen_object_reject(struct sen_object_reader *object, sen_error_code_t code, const char *words,
                       const char *cause)
{
    for (; words; words = sen_get_next_word(words)) {
        const struct sen_element *member = sen_object_consume(object, words);
        if (member && !is_empty_or_false(member))
            sen_report_member_problem(object, code, member, "%s", cause);
    }
}

bool sen_report_member_problem(const struct sen_object_reader *object, sen_error_code_t code,
                               const struct sen_element *member, const char *format, ...)
{
    SEN_FORMAT_CAUSE(cause, format);
    char path[128];
    (void)snprintf(path, sizeof path, "%s%s%s", object->path ? object->path : "",
                   object->path ? "." : "", member->key);
    return sen_report_rule_problem(object->parsed, code, member->line, path, "%s", cause);
}

void sen_store_field(struct sen_parsed_rule *parsed, const sen_field_t *field, const char *key,
                     const struct sen_element *scalar)
{
    const size_t index = sen_get_field_index(parsed, field);
    if (key)
        parsed->field_keys[index] = key;
    if (!scalar)
        return;
    parsed->field_lines[index] = scalar->line;
    sen_error_t error;
    if (scalar->type != SEN_ITEM_SCALAR)
        SEN_REJECT_FIELD(parsed, field->name, "must be a single value, got %s",
                         scalar->type == SEN_ITEM_NULL ? "null" : "a list or an object");
    else if (sen_field_parse(field, &parsed->rule, scalar->text, &error) != 0)
        sen_report_field_problem(parsed, error.code, field->name, "%s", error.message);
}

const struct sen_element *sen_object_read_field(struct sen_object_reader *object, const char *key,
                                                const char *field_name)
{
    struct sen_parsed_rule *parsed = object->parsed;
    const struct sen_element *member = sen_object_consume(object, key);
    sen_store_field(parsed, sen_field_named(parsed->rule.kind, field_name), key, member);
    return member;
}
