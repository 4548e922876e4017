/* The public functions that read, force and release breakers. */
#include "slots/breaker_control.h"

#include "core/shared_state.h"
#include "slots/circuit_breaker.h"

const char *sen_breaker_state_name(sen_breaker_state_t state)
{
    static const char *const names[] = { "closed", "open", "half-open" };
    return state <= SEN_BREAKER_HALF_OPEN ? names[state] : "unknown";
}

/* `resource` may be NULL. */
static const struct sen_degrade_instance *get_instance(sen_resource_t *resource)
{
    static const struct sen_degrade_instance empty;
    const struct sen_degrade_instance *instance = sen_get_slot_instance(resource, SEN_KIND_DEGRADE);
    return instance ? instance : &empty;
}

struct listed_breaker {
    struct listed_breaker *next;
    sen_breaker_info_t info;
};

/* Prepends the breakers of `resource` to `*list`, and retains their rules. */
static bool list_breakers(sen_resource_t *resource, struct sen_arena *arena,
                          struct listed_breaker **list)
{
    const struct sen_degrade_instance *instance = get_instance(resource);
    for (size_t i = instance->rule_count; i-- > 0;) {
        struct listed_breaker *listed = sen_arena_alloc(arena, sizeof *listed);
        const char *name = sen_arena_copy(arena, sen_get_resource_name(resource));
        if (!listed || !name)
            return false;
        const uint64_t key = sen_pair_load(&instance->rules[i].breaker->state_word).key;
        listed->next = *list;
        listed->info =
            (sen_breaker_info_t){ name, i, instance->rules[i].rule->definition,
                                  sen_unpack_breaker_state(key), key & SEN_BREAKER_FORCED_FLAG };
        *list = listed;
        sen_retain_rule(listed->info.rule);
    }
    return true;
}

int sen_breaker_each(sen_engine_t *engine, const char *resource,
                     void (*visit)(void *user, const sen_breaker_info_t *info), void *user)
{
    sen_sync_controls(engine);
    struct sen_arena arena = { 0 };
    struct listed_breaker *list = nullptr;
    bool is_listed = true;

    struct sen_thread_record *thread = sen_begin_read_section();
    struct sen_resource_iterator iterator = sen_iterate_resources(&engine->nodes, resource);
    for (sen_resource_t *next; is_listed && (next = sen_next_resource(&iterator));)
        is_listed = list_breakers(next, &arena, &list);
    sen_end_read_section(thread);

    for (; list; list = list->next) {
        if (is_listed)
            visit(user, &list->info);
        sen_release_rule(list->info.rule);
    }
    sen_arena_free(&arena);
    return is_listed ? 0 : -1;
}

/* The breakers with indexes from `first` up to but not including `end`. */
struct breaker_range {
    const struct sen_degrade_rule *rules;
    size_t first, end;
};

/* In a read section. The range is empty, with `error` set, if `index` selects no breaker. */
static struct breaker_range select_breakers(sen_resource_t *resource, const char *name,
                                            size_t index, sen_error_t *error)
{
    const struct sen_degrade_instance *instance = get_instance(resource);
    if (index < instance->rule_count)
        return (struct breaker_range){ instance->rules, index, index + 1 };
    if (index == SEN_BREAKER_ALL && instance->rule_count > 0)
        return (struct breaker_range){ instance->rules, 0, instance->rule_count };
    name = name ? name : "";
    if (index == SEN_BREAKER_ALL)
        sen_error_set(error, SEN_ERROR_NOT_FOUND, "resource \"%s\" has no breaker", name);
    else
        sen_error_set(error, SEN_ERROR_NOT_FOUND, "resource \"%s\" has no breaker %zu", name,
                      index);
    return (struct breaker_range){ 0 };
}

int sen_breaker_get(sen_engine_t *engine, const char *resource, size_t index,
                    sen_breaker_state_t *state, sen_error_t *error)
{
    sen_sync_controls(engine);
    struct sen_thread_record *thread = sen_begin_read_section();
    const struct breaker_range range = select_breakers(
        sen_find_resource(&engine->nodes, sen_arg_from_string(resource)), resource, index, error);
    for (size_t i = range.first; i < range.end; i++) {
        const sen_breaker_state_t next =
            sen_unpack_breaker_state(sen_pair_load(&range.rules[i].breaker->state_word).key);
        if (i == range.first || (next != SEN_BREAKER_CLOSED && *state != SEN_BREAKER_OPEN))
            *state = next;
    }
    sen_end_read_section(thread);
    return range.end > 0 ? 0 : -1;
}

/* A release does not change an unforced breaker, nor a force one that is forced to that state. */
static bool is_already_applied(uint64_t key, const struct sen_breaker_transition *transition)
{
    if (!(key & SEN_BREAKER_FORCED_FLAG))
        return !transition->is_forced;
    return transition->is_forced && sen_unpack_breaker_state(key) == transition->state;
}

/* Returns the range of indexes that it applied `control` to; its `rules` are no longer valid. */
static struct breaker_range apply_locally(sen_engine_t *engine, const struct sen_control *control,
                                          sen_error_t *error)
{
    struct sen_event_queue events;
    sen_event_queue_init(&events);
    struct sen_thread_record *thread = sen_begin_read_section();
    const struct sen_breaker_transition transition = {
        .resource = sen_find_resource(&engine->nodes, sen_arg_from_string(control->name)),
        .events = &events,
        .state = control->position == 1 + SEN_BREAKER_OPEN ? SEN_BREAKER_OPEN : SEN_BREAKER_CLOSED,
        .is_forced = control->position != 0,
    };
    const struct breaker_range range =
        select_breakers(transition.resource, control->name, control->index, error);
    for (size_t i = range.first; i < range.end; i++) {
        sen_atomic_pair_t observed;
        do
            observed = sen_pair_load(&range.rules[i].breaker->state_word);
        while (!is_already_applied(observed.key, &transition) &&
               !sen_breaker_try_transition(&range.rules[i], observed, &transition));
    }
    sen_end_read_section(thread);
    sen_deliver_events(&engine->listeners, &events);
    return range;
}

/* A pattern rule has a breaker for a name only once that resource exists, so forcing creates it. */
void sen_apply_breaker_control(sen_engine_t *engine, const struct sen_control *control)
{
    if (control->kind == SEN_CONTROL_BREAKER &&
        (control->position == 0 || sen_resource(engine, control->name)))
        apply_locally(engine, control, nullptr);
}

static int set_position(sen_engine_t *engine, const char *resource, size_t index, uint32_t position,
                        sen_error_t *error)
{
    /* The breaker may be a pattern rule's, for a name that only other processes have seen. */
    if (sen_load_relaxed(&engine->shared_state) &&
        sen_stats_get(engine, resource, &(sen_stats_t){ 0 }))
        sen_resource(engine, resource);
    struct sen_control control = { SEN_CONTROL_BREAKER, resource, index, position };
    const struct breaker_range range = apply_locally(engine, &control, error);
    int status = range.end > 0 ? 0 : -1;
    for (control.index = range.first; status == 0 && control.index < range.end; control.index++)
        status = sen_publish_control(engine, control, error);
    return status;
}

int sen_breaker_force(sen_engine_t *engine, const char *resource, size_t index,
                      sen_breaker_state_t state, sen_error_t *error)
{
    if (state != SEN_BREAKER_OPEN && state != SEN_BREAKER_CLOSED)
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "a breaker can be forced open or closed only");
    return set_position(engine, resource, index, 1 + state, error);
}

int sen_breaker_release(sen_engine_t *engine, const char *resource, size_t index,
                        sen_error_t *error)
{
    return set_position(engine, resource, index, 0, error);
}
