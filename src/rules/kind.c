/* Looking up kinds and their fields in the registry. */
#include "rules/kind.h"

#include "document/key_normalization.h"

#include <stdio.h>

const char *sen_kind_name(sen_kind_t kind)
{
    return sen_get_rule_kind(kind) ? sen_rule_kinds[kind].name : nullptr;
}

sen_kind_t sen_kind_named(const char *name)
{
    for (sen_kind_t kind = SEN_KIND_FLOW; name && kind < SEN_KIND_COUNT; kind++)
        if (sen_key_matches(name, sen_rule_kinds[kind].name))
            return kind;
    return SEN_KIND_ANY;
}

const sen_field_t *sen_field_at(sen_kind_t kind, size_t index)
{
    const struct sen_rule_kind *rule_kind = sen_get_rule_kind(kind);
    return rule_kind && index < rule_kind->field_count ? &rule_kind->fields[index].field : nullptr;
}

static bool matches_field_name(const char *path, const char *field_name)
{
    const char *field_dot = strchr(field_name, '.');
    if (!field_dot)
        return sen_key_matches(path, field_name);
    const char *dot = strchr(path, '.');
    if (!dot)
        return false;
    char group[SEN_FIELD_TEXT_SIZE];
    (void)snprintf(group, sizeof group, "%.*s", (int)(dot - path), path);
    return sen_key_matches(group, field_name) && sen_key_matches(dot + 1, field_dot + 1);
}

const sen_field_t *sen_field_named(sen_kind_t kind, const char *name)
{
    const sen_field_t *field = nullptr;
    for (size_t i = 0; name && (field = sen_field_at(kind, i)); i++)
        if (matches_field_name(name, field->name))
            break;
    return field;
}
