/* The JSON mapping, for the field types that requests and responses use. */
#include "rls/service/json_mapping.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { NAME_SIZE = 64 };

static const char *convert_to_camel_case(const char *name, char buffer[NAME_SIZE])
{
    size_t length = 0;
    for (const char *cursor = name; *cursor && length + 1 < NAME_SIZE; cursor++)
        if (*cursor != '_')
            buffer[length++] =
                (char)(cursor > name && cursor[-1] == '_' ? toupper(*cursor) : *cursor);
    buffer[length] = '\0';
    return buffer;
}

static void *get_member(const ProtobufCMessage *message, unsigned offset)
{
    return (char *)message + offset;
}

/* The mapping also allows a number to be written as a string. */
static bool decode_uint64(json_t *json, uint64_t *number)
{
    if (json_is_string(json)) {
        const char *text = json_string_value(json);
        char *end;
        errno = 0;
        *number = strtoull(text, &end, 10);
        return isdigit((unsigned char)*text) && end == text + json_string_length(json) &&
               errno == 0;
    }
    double value = json_number_value(json);
    if (!json_is_number(json) || value < 0 || value >= 0x1p64)
        return false;
    *number = (uint64_t)value;
    return (double)*number == value;
}

static bool decode_uint32(json_t *json, uint32_t *number)
{
    uint64_t wide = 0;
    const bool is_valid = decode_uint64(json, &wide) && wide <= UINT32_MAX;
    *number = (uint32_t)wide;
    return is_valid;
}

static bool decode_enum(json_t *json, const ProtobufCEnumDescriptor *type, uint32_t *number)
{
    if (!json_is_string(json))
        return decode_uint32(json, number) && *number <= INT32_MAX;
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value_by_name(type, json_string_value(json));
    *number = value ? (uint32_t)value->value : 0;
    return value != nullptr;
}

/* Returns NULL on success, or else a description of the expected value. */
static const char *decode_scalar(json_t *json, const ProtobufCFieldDescriptor *field, void *target)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_BYTES:
        *(rls_bytes *)target =
            (rls_bytes){ json_string_length(json), (uint8_t *)json_string_value(json) };
        return json_is_string(json) ? nullptr : "a string";
    case PROTOBUF_C_TYPE_BOOL:
        *(protobuf_c_boolean *)target = json_is_true(json);
        return json_is_boolean(json) ? nullptr : "true or false";
    case PROTOBUF_C_TYPE_DOUBLE:
        *(double *)target = json_number_value(json);
        return json_is_number(json) ? nullptr : "a number";
    case PROTOBUF_C_TYPE_ENUM:
        return decode_enum(json, field->descriptor, target) ? nullptr : "a name such as MINUTE";
    case PROTOBUF_C_TYPE_UINT64:
        return decode_uint64(json, target) ? nullptr : "a whole number from 0 to 2^64 - 1";
    default:
        return decode_uint32(json, target) ? nullptr : "a whole number from 0 to 2^32 - 1";
    }
}

static int decode_field(json_t *json, const ProtobufCFieldDescriptor *field,
                        ProtobufCMessage *message, struct sen_arena *arena, sen_error_t *error)
{
    void *target = get_member(message, field->offset);
    if (json_is_null(json))
        return 0;
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) {
        const char *expected = decode_scalar(json, field, target);
        return expected ? sen_error_set(error, SEN_ERROR_INVALID, "%s: expected %s", field->name,
                                        expected)
                        : 0;
    }
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        *(ProtobufCMessage **)target = sen_rls_decode_json(json, field->descriptor, arena, error);
        return *(ProtobufCMessage **)target ? 0 : -1;
    }

    if (!json_is_array(json))
        return sen_error_set(error, SEN_ERROR_INVALID, "%s: expected an array", field->name);
    const size_t count = json_array_size(json);
    ProtobufCMessage **list = sen_arena_alloc(arena, count * sizeof(ProtobufCMessage *));
    if (!list)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (!(list[i] =
                  sen_rls_decode_json(json_array_get(json, i), field->descriptor, arena, error)))
            return -1;
    *(ProtobufCMessage ***)target = list;
    *(size_t *)get_member(message, field->quantifier_offset) = count;
    return 0;
}

/* A Value has one field for each JSON type. They are numbered consecutively from 1. */
static int decode_value(json_t *json, Sen__Value *value, struct sen_arena *arena,
                        sen_error_t *error)
{
    static const Sen__Value__KindCase field_numbers[] = {
        [JSON_OBJECT] = SEN__VALUE__KIND_STRUCT_VALUE,  [JSON_ARRAY] = SEN__VALUE__KIND_LIST_VALUE,
        [JSON_STRING] = SEN__VALUE__KIND_STRING_VALUE,  [JSON_NULL] = SEN__VALUE__KIND_NULL_VALUE,
        [JSON_INTEGER] = SEN__VALUE__KIND_NUMBER_VALUE, [JSON_REAL] = SEN__VALUE__KIND_NUMBER_VALUE,
        [JSON_TRUE] = SEN__VALUE__KIND_BOOL_VALUE,      [JSON_FALSE] = SEN__VALUE__KIND_BOOL_VALUE,
    };
    value->kind_case = field_numbers[json_typeof(json)];
    return decode_field(json, &sen__value__descriptor.fields[value->kind_case - 1], &value->base,
                        arena, error);
}

static int decode_struct(json_t *json, Sen__Struct *map, struct sen_arena *arena,
                         sen_error_t *error)
{
    map->fields =
        sen_arena_alloc(arena, json_object_size(json) * sizeof(Sen__Struct__FieldsEntry *));
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value) {
        Sen__Struct__FieldsEntry *entry = sen_arena_alloc(arena, sizeof *entry);
        if (!map->fields || !entry)
            return -1;
        sen__struct__fields_entry__init(entry);
        entry->key = (char *)key;
        entry->value = sen_rls_decode_json(value, &sen__value__descriptor, arena, error);
        if (!entry->value)
            return -1;
        map->fields[map->n_fields++] = entry;
    }
    return 0;
}

static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *type,
                                                  const char *name)
{
    char buffer[NAME_SIZE];
    for (const ProtobufCFieldDescriptor *field = type->fields;
         field < type->fields + type->n_fields; field++)
        if (strcmp(name, field->name) == 0 ||
            strcmp(name, convert_to_camel_case(field->name, buffer)) == 0)
            return field;
    return nullptr;
}

static int decode_members(json_t *json, ProtobufCMessage *message, struct sen_arena *arena,
                          sen_error_t *error)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (type == &sen__uint64_value__descriptor || type == &sen__list_value__descriptor)
        return decode_field(json, type->fields, message, arena, error);
    if (type == &sen__value__descriptor)
        return decode_value(json, (Sen__Value *)message, arena, error);
    if (!json_is_object(json))
        return sen_error_set(error, SEN_ERROR_INVALID, "%s: expected an object", type->short_name);
    if (type == &sen__struct__descriptor)
        return decode_struct(json, (Sen__Struct *)message, arena, error);

    const char *name;
    json_t *value;
    json_object_foreach (json, name, value) {
        const ProtobufCFieldDescriptor *field = find_field(type, name);
        if (!field)
            return sen_error_set(error, SEN_ERROR_INVALID, "%s has no field \"%.60s\"",
                                 type->short_name, name);
        if (decode_field(value, field, message, arena, error) != 0)
            return -1;
    }
    return 0;
}

void *sen_rls_decode_json(json_t *json, const ProtobufCMessageDescriptor *type,
                          struct sen_arena *arena, sen_error_t *error)
{
    ProtobufCMessage *message = sen_arena_alloc(arena, type->sizeof_message);
    if (!message)
        return nullptr;
    protobuf_c_message_init(type, message);
    return decode_members(json, message, arena, error) == 0 ? message : nullptr;
}

static json_t *encode_list(ProtobufCMessage *const *list, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        if (json_array_append_new(array, sen_rls_encode_json(list[i])) != 0) {
            json_decref(array);
            return nullptr;
        }
    }
    return array;
}

/* Returns JSON null for a field that has its default value, or NULL if memory ran out. */
static json_t *encode_field(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    const void *source = get_member(message, field->offset);
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        size_t count = *(const size_t *)get_member(message, field->quantifier_offset);
        return count ? encode_list(*(ProtobufCMessage * *const *)source, count) : json_null();
    }
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        const ProtobufCMessage *inner = *(ProtobufCMessage *const *)source;
        return inner ? sen_rls_encode_json(inner) : json_null();
    }
    if (field->type == PROTOBUF_C_TYPE_BYTES) {
        const rls_bytes *text = source;
        return text->len ? json_stringn(rls_get_chars(*text), text->len) : json_null();
    }
    const uint32_t number = *(const uint32_t *)source;
    if (number && field->type == PROTOBUF_C_TYPE_ENUM)
        return json_string(
            protobuf_c_enum_descriptor_get_value(field->descriptor, (int)number)->name);
    return number ? json_integer(number) : json_null();
}

json_t *sen_rls_encode_json(const ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (type == &sen__duration__descriptor)
        return json_sprintf("%" PRId64 "s", ((const Sen__Duration *)message)->seconds);

    json_t *object = json_object();
    for (const ProtobufCFieldDescriptor *field = type->fields;
         field < type->fields + type->n_fields; field++) {
        char buffer[NAME_SIZE];
        json_t *value = encode_field(message, field);
        if (!json_is_null(value) &&
            json_object_set_new(object, convert_to_camel_case(field->name, buffer), value) != 0) {
            json_decref(object);
            return nullptr;
        }
    }
    return object;
}
