/* Selecting the source that an edit is written to. */
#include "datasource/source_impl.h"

#include <sentinel/load.h>

#include <inttypes.h>
#include <string.h>

int sen_set_unknown_id_error(sen_kind_t kind, int64_t id, sen_error_t *error)
{
    return sen_error_set(error, SEN_ERROR_NOT_FOUND, "no %s rule has the id %" PRId64,
                         sen_kind_name(kind), id);
}

/* Sets `*name` to the source of rule `id`. Ids are unique only per source, so two are an error. */
static int find_rule_source(const sen_rules_t *rules, sen_kind_t kind, int64_t id,
                            const char **name, sen_error_t *error)
{
    for (size_t i = 0; id != 0 && i < sen_rules_count(rules); i++) {
        const sen_rule_t *rule = &sen_rules_array(rules)[i];
        if (rule->kind != kind || rule->id != id)
            continue;
        if (*name && strcmp(*name, rule->source) != 0)
            return sen_error_set(error, SEN_ERROR_CONFLICT,
                                 "both %s and %s have a %s rule %" PRId64 "; name the source",
                                 *name, rule->source, sen_kind_name(kind), id);
        *name = rule->source;
    }
    return 0;
}

/* Rules may have been loaded directly under a `name` that no source has. */
static void set_unknown_source_error(sen_engine_t *engine, const char *name, sen_error_t *error)
{
    sen_rules_t *loaded = sen_rules_get(engine, name, nullptr);

    if (sen_rules_count(loaded) > 0)
        sen_error_set(error, SEN_ERROR_READ_ONLY, "%s: is read-only", name);
    else
        sen_error_set(error, SEN_ERROR_NOT_FOUND, "%s: no such source", name);
    sen_rules_free(loaded);
}

static int check_writable(const sen_source_t *source, uint32_t kind_mask, sen_error_t *error)
{
    if (!source->is_writable)
        return sen_error_set(error, SEN_ERROR_READ_ONLY, "%s: is read-only", source->name);
    for (sen_kind_t kind = 1; kind < SEN_KIND_COUNT; kind++)
        if (kind_mask & 1U << kind && !sen_source_holds_kind(source, kind))
            return sen_error_set(error, SEN_ERROR_READ_ONLY, "%s: holds no %s rules", source->name,
                                 sen_kind_name(kind));
    return 0;
}

sen_source_t *sen_pin_edit_target(sen_engine_t *engine, const char *name, uint32_t kind_mask,
                                  const int64_t *id, sen_error_t *error)
{
    const sen_kind_t kind = (sen_kind_t)(ffs((int)kind_mask) - 1);
    sen_rules_t *engine_rules = nullptr;

    if (id && !name) {
        engine_rules = sen_rules_get(engine, nullptr, error);
        if (!engine_rules || find_rule_source(engine_rules, kind, *id, &name, error) != 0) {
            sen_rules_free(engine_rules);
            return nullptr;
        }
    }

    /* An id that is not active selects the write target, whose store may already have it. */
    sen_source_t *source = sen_registry_pin(engine, name, kind);
    if (source && check_writable(source, kind_mask, error) != 0) {
        sen_registry_unpin(source);
        source = nullptr;
    } else if (!source && name) {
        set_unknown_source_error(engine, name, error);
    } else if (!source && id) {
        sen_set_unknown_id_error(kind, *id, error);
    } else if (!source) {
        sen_error_set(error, SEN_ERROR_READ_ONLY, "no writable source holds %s rules",
                      sen_kind_name(kind));
    }
    sen_rules_free(engine_rules);
    return source;
}
