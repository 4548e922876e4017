/* The OpenAPI description, with the schema of each kind of rule generated from its field table. */
#include "admin/assets.h"
#include "admin/handlers.h"

#include <sentinel/fields.h>

#include <stdio.h>

static json_t *build_enum_schema(const sen_field_t *field)
{
    json_t *numbers = json_array();
    json_t *names = json_array();

    for (const sen_choice_t *choice = field->choices; choice->name; choice++) {
        sen_json_push(&numbers, json_integer(choice->number));
        sen_json_push(&names, json_string(choice->name));
    }
    return json_pack("{s:s, s:o, s:o}", "type", "integer", "enum", numbers, "x-enum-varnames",
                     names);
}

static json_t *build_type_schema(const sen_field_t *field)
{
    switch (field->type) {
    case SEN_FIELD_BOOL:
        return json_pack("{s:s}", "type", "boolean");
    case SEN_FIELD_INTEGER:
    case SEN_FIELD_NUMBER:
        /* A listing has -1 for a threshold that is not set, so the minimum is only informative. */
        return json_pack("{s:s, s:o, s:o}", "type",
                         field->type == SEN_FIELD_NUMBER ? "number" : "integer", "x-minimum",
                         sen_json_from_number(field->min), "maximum",
                         sen_json_from_number(field->max));
    case SEN_FIELD_ENUM:
        return build_enum_schema(field);
    case SEN_FIELD_ITEMS:
        return json_pack("{s:s, s:{s:s, s:{s:{s:s}, s:{s:s}, s:{s:s}}}}", "type", "array", "items",
                         "type", "object", "properties", "object", "type", "string", "count",
                         "type", "number", "classType", "type", "string");
    default:
        return json_pack("{s:s}", "type", "string");
    }
}

static json_t *encode_default(const sen_field_t *field)
{
    if (field->default_text)
        return json_string(field->default_text);
    return field->type == SEN_FIELD_BOOL ? json_boolean(field->default_number != 0)
                                         : sen_json_from_number(field->default_number);
}

/* Returns the "properties" of the object schema named `key`. */
static json_t *get_or_create_properties(json_t *parent, const char *key, size_t length)
{
    if (!json_object_getn(parent, key, length))
        json_object_setn_new(parent, key, length, json_pack("{s:s}", "type", "object"));
    json_t *object = json_object_getn(parent, key, length);
    if (!json_object_get(object, "properties"))
        json_object_set_new(object, "properties", json_object());
    return json_object_get(object, "properties");
}

static int add_field(json_t *properties, const sen_field_t *field)
{
    const char *dot = strchr(field->name, '.');
    json_t *schema = build_type_schema(field);
    int failed = json_object_set_new(schema, "description", json_string(field->help));

    if (field->has_default)
        failed |= json_object_set_new(schema, "default", encode_default(field));
    if (strcmp(field->name, "id") == 0)
        failed |= json_object_set_new(schema, "readOnly", json_true());
    if (dot)
        properties = get_or_create_properties(properties, field->name, (size_t)(dot - field->name));
    return failed | json_object_set_new(properties, dot ? dot + 1 : field->name, schema);
}

int sen_serve_openapi(sen_admin_request_t *request)
{
    const struct sen_asset *file = sen_asset_find("openapi.json");
    json_auto_t *description = sen_json_parse((const char *)file->bytes, file->size, 0, nullptr);
    json_t *schemas = json_object_get(json_object_get(description, "components"), "schemas");
    int failed = 0;

    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        const char *name = sen_kind_name(kind);
        char key[32];
        (void)snprintf(key, sizeof key, "%c%sRule", *name - 'a' + 'A', name + 1);
        json_t *properties = get_or_create_properties(schemas, key, strlen(key));
        for (size_t i = 0; sen_field_at(kind, i); i++)
            failed |= add_field(properties, sen_field_at(kind, i));
    }
    return sen_reply_json(request, failed ? nullptr : json_incref(description));
}
