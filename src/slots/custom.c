/*
 * The application's slots, from sen_slot_add.
 *
 * Their hooks may sleep or call the library, so they must run outside read sections and cannot be
 * in the chain. Instead, a partial check runs the built-in slots that precede each of them, and the
 * complete chain runs once the last hook has passed the call.
 */
#include "base/error.h"
#include "core/extension.h"
#include "core/pending_entry.h"

struct custom_slots {
    _Atomic size_t count;
    sen_slot_t slots[SEN_SLOT_MAX];
    unsigned preceding_slots[SEN_SLOT_MAX]; /* for each, the mask of built-in slots before it */
};

static void free_names(void *state)
{
    struct custom_slots *custom = state;
    for (size_t i = 0; i < SEN_SLOT_MAX; i++)
        free((char *)custom->slots[i].name);
}

static const struct sen_extension_type custom_slots_extension = {
    .state_size = sizeof(struct custom_slots),
    .destroy = free_names,
};

/* Stores the indexes of the first `count` slots in `order`, in the order in which they run. */
static void sort_slots(const struct custom_slots *custom, size_t count, size_t *order)
{
    for (size_t i = 0; i < count; i++) {
        size_t rank = i;
        for (; rank > 0 && custom->preceding_slots[order[rank - 1]] > custom->preceding_slots[i];
             rank--)
            order[rank] = order[rank - 1];
        order[rank] = i;
    }
}

static void run_exit_hooks(const struct custom_slots *custom, const size_t *order,
                           const struct sen_custom_slot_states *passed, sen_slot_exit_t exit)
{
    for (size_t rank = passed->count; rank-- > 0;) {
        const sen_slot_t *slot = &custom->slots[order[rank]];
        exit.state = passed->states[rank];
        if (slot->on_exit)
            slot->on_exit(slot->user, &exit);
    }
}

static void run_exit(sen_engine_t *engine, const struct sen_custom_slot_states *passed,
                     sen_slot_exit_t exit)
{
    const struct custom_slots *custom = sen_find_extension(engine, &custom_slots_extension);
    size_t order[SEN_SLOT_MAX];
    sort_slots(custom, passed->count, order);
    run_exit_hooks(custom, order, passed, exit);
}

/* Returns the call with its permit count, its lengths and its inherited names filled in. */
static sen_call_t complete_call(const struct sen_entry_request *request)
{
    sen_call_t call = *request->call;
    const sen_arg_t origin = request->key.names[SEN_ORIGIN_NODE];
    const sen_arg_t entrance = request->key.names[SEN_ENTRANCE_NODE];
    call.count = request->permit_count;
    call.origin = origin.size ? origin.data : nullptr;
    call.origin_length = origin.size;
    call.entrance = entrance.size ? entrance.data : nullptr;
    call.entrance_length = entrance.size;
    return call;
}

static sen_verdict_t run_partial_check(const struct sen_entry_request *request,
                                       struct sen_partial_check partial_check,
                                       struct sen_entry_impl *entry)
{
    struct sen_entry_request partial_request = *request;
    partial_request.partial_check = &partial_check;
    return sen_decide_request(&partial_request, entry);
}

/* A block goes through the chain too, so that it is counted and reported like any other. */
static sen_verdict_t run_entry_hook(const struct sen_entry_request *request, const sen_slot_t *slot,
                                    unsigned preceding_slots, void **state,
                                    struct sen_entry_impl *entry)
{
    const sen_call_t call = complete_call(request);
    sen_slot_entry_t slot_entry = { .resource = request->resource_name,
                                    .call = &call,
                                    .retry_after_ms = SEN_RETRY_NEVER };
    const sen_verdict_t verdict =
        slot->on_entry ? slot->on_entry(slot->user, &slot_entry) : SEN_PASS;
    *state = slot_entry.state;
    if (verdict == SEN_PASS)
        return SEN_PASS;
    const struct sen_partial_check block = {
        .slots = preceding_slots,
        .verdict = verdict < SEN_VERDICT_COUNT ? verdict : SEN_BLOCK_CUSTOM,
        .retry_after_ms = slot_entry.retry_after_ms,
        .detail = slot->name,
    };
    return run_partial_check(request, block, entry);
}

static sen_verdict_t run_entry(const struct sen_entry_request *request,
                               struct sen_entry_impl *entry)
{
    struct custom_slots *custom = sen_find_extension(request->engine, &custom_slots_extension);
    const size_t count = sen_load_acquire(&custom->count);
    size_t order[SEN_SLOT_MAX];
    sort_slots(custom, count, order);

    struct sen_custom_slot_states passed = { 0 };
    sen_verdict_t verdict = SEN_PASS;
    for (unsigned checked_slots = 0; verdict == SEN_PASS && passed.count < count;) {
        const size_t index = order[passed.count];
        const unsigned preceding_slots = custom->preceding_slots[index];
        if (preceding_slots != checked_slots)
            verdict = run_partial_check(
                request, (struct sen_partial_check){ .slots = preceding_slots }, entry);
        checked_slots = preceding_slots;
        if (verdict == SEN_PASS)
            verdict = run_entry_hook(request, &custom->slots[index], preceding_slots,
                                     &passed.states[passed.count], entry);
        passed.count += verdict == SEN_PASS;
    }
    if (verdict == SEN_PASS)
        verdict = sen_decide_request(request, entry);

    if (verdict == SEN_PASS) {
        entry->flags |= SEN_ENTRY_CUSTOM_SLOTS;
        entry->custom_slots = passed;
    } else {
        /* The hooks see a pending asynchronous call as cancelled, and then see it again. */
        const sen_verdict_t reported = verdict == SEN_VERDICT_PENDING ? SEN_BLOCK_FLOW : verdict;
        run_exit_hooks(custom, order, &passed,
                       (sen_slot_exit_t){ .verdict = reported, .outcome = SEN_CANCELLED });
    }
    return verdict;
}

/* Returns the mask of the checking slots that run before a custom slot at `place`. */
static unsigned find_preceding_slots(struct sen_slot_list slots, sen_place_t place)
{
    static const sen_kind_t next_kinds[] = { [SEN_PLACE_LAST] = SEN_KIND_COUNT,
                                             [SEN_PLACE_BEFORE_SYSTEM] = SEN_KIND_SYSTEM,
                                             [SEN_PLACE_BEFORE_PARAM] = SEN_KIND_PARAM,
                                             [SEN_PLACE_BEFORE_FLOW] = SEN_KIND_FLOW,
                                             [SEN_PLACE_BEFORE_DEGRADE] = SEN_KIND_DEGRADE };
    if (place == SEN_PLACE_FIRST)
        return 0;
    size_t index = 0;
    while (index < slots.count && slots.types[index]->rule_kind != next_kinds[place])
        index++;
    return (1U << index) - 1;
}

int sen_slot_add(sen_engine_t *engine, const sen_slot_t *slot, sen_error_t *error)
{
    static const struct sen_custom_slot_ops ops = { run_entry, run_exit };
    if (slot->place > SEN_PLACE_BEFORE_DEGRADE)
        return sen_error_set(error, SEN_ERROR_INVALID, "a slot's place must be a sen_place_t");
    struct custom_slots *custom = sen_get_or_create_extension(engine, &custom_slots_extension);
    char *name = custom ? strdup(slot->name ? slot->name : "custom") : nullptr;
    if (!name)
        return sen_set_out_of_memory(error);

    pthread_mutex_lock(&engine->nodes.lock);
    const size_t index = sen_load_relaxed(&custom->count);
    if (index < SEN_SLOT_MAX) {
        custom->slots[index] = *slot;
        custom->slots[index].name = name;
        custom->preceding_slots[index] = find_preceding_slots(engine->rules.slots, slot->place);
        sen_store_release(&custom->count, index + 1);
        sen_store_release(&engine->custom_slots, &ops);
        atomic_fetch_or(&engine->slow_path_flags, SEN_HAS_CUSTOM_SLOTS);
    }
    pthread_mutex_unlock(&engine->nodes.lock);
    if (index < SEN_SLOT_MAX)
        return 0;
    free(name);
    return sen_error_set(error, SEN_ERROR_LIMIT, "an engine has at most %d slots", SEN_SLOT_MAX);
}
