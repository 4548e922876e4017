/*
 * Dynamic metadata: a description of the request, and the metadata of the rules that passed it.
 * jansson runs in an arena, so its results need no freeing, and NULL never means out of memory.
 */
#include "document/json_arena.h"
#include "rls/service/response.h"

/* A string that is not UTF-8 becomes null, because Envoy would reject the whole response. */
static json_t *replace_invalid_string(json_t *string)
{
    return string ? string : json_null();
}

static json_t *describe_descriptor(const Sen__RateLimitDescriptor *descriptor)
{
    json_t *entries = json_array();
    for (size_t i = 0; i < descriptor->n_entries; i++) {
        const Sen__Entry *entry = descriptor->entries[i];
        json_t *text = json_pack("s%++%", rls_get_chars(entry->key), entry->key.len, "=",
                                 rls_get_chars(entry->value), entry->value.len);
        json_array_append_new(entries, replace_invalid_string(text));
    }
    json_t *object = json_pack("{so}", "entries", entries);
    if (descriptor->limit)
        json_object_set_new(object, "limit",
                            json_sprintf("requests_per_unit:%u unit:%s",
                                         descriptor->limit->requests_per_unit,
                                         rls_get_unit_name(descriptor->limit->unit)));
    if (descriptor->hits_addend)
        json_object_set_new(object, "hitsAddend",
                            json_real((double)descriptor->hits_addend->value));
    return object;
}

/* Merges objects recursively; any other value in `target` is kept. */
static void merge_objects(json_t *target, json_t *source)
{
    const char *key;
    json_t *value;
    json_object_foreach (source, key, value) {
        json_t *existing = json_object_get(target, key);
        if (!existing)
            json_object_set_new(target, key, json_deep_copy(value));
        else if (json_is_object(existing) && json_is_object(value))
            merge_objects(existing, value);
    }
}

static void build_in_arena(void *user)
{
    struct rls_decision *decision = user;
    const Sen__RateLimitRequest *request = decision->request;
    json_t *descriptors = json_array();
    json_t *merged = json_object();
    for (size_t i = 0; i < request->n_descriptors; i++) {
        const struct rls_descriptor_check *check = &decision->checks[i];
        json_array_append_new(descriptors, describe_descriptor(request->descriptors[i]));
        if (check->has_counter && decision->response.statuses[i]->code == RLS_OK)
            merge_objects(merged, check->rule->metadata);
    }
    json_t *domain = json_stringn(rls_get_chars(request->domain), request->domain.len);
    json_t *object =
        json_pack("{soso}", "domain", replace_invalid_string(domain), "descriptors", descriptors);
    if (request->hits_addend)
        json_object_set_new(object, "hitsAddend", json_real(request->hits_addend));
    if (json_object_size(merged) > 0)
        json_object_set_new(object, "metadata", merged);
    decision->metadata = object;
}

bool sen_rls_build_metadata(struct rls_decision *decision)
{
    return sen_json_run_in_arena(&decision->metadata_arena, build_in_arena, decision);
}
