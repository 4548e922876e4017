/* Finding a rule's state in the previous chain, and destroying it once no chain has it. */
#include "core/chain/rule_state.h"

struct state_header {
    struct sen_retired_object retired;
    uint64_t identity;
    _Atomic size_t chain_count;
    size_t duplicate_count; /* during compilation: later states with the same identity */
    const struct sen_rule_state_type *type;
    struct sen_retire_list *retire_list;
    alignas(16) unsigned char state[];
};

static struct state_header *get_header(const uint64_t *item)
{
    return item ? sen_container_of(item, struct state_header, identity) : nullptr;
}

static struct state_header *find_state(const struct sen_rule_states *states, uint64_t identity)
{
    return states ? get_header(sen_hash_table_find(&states->table, identity, nullptr, nullptr))
                  : nullptr;
}

void *sen_get_rule_state(struct sen_compile_context *context, uint64_t identity,
                         const struct sen_rule_state_type *type, size_t size, bool *is_new)
{
    if (!*context->states && !(*context->states = calloc(1, sizeof **context->states)))
        return nullptr;
    struct sen_rule_states *states = *context->states;
    if (!sen_hash_table_reserve(&states->table, nullptr))
        return nullptr;

    identity = sen_hash_combine(context->secret, identity, size);
    struct state_header *first = find_state(states, identity);
    if (first)
        identity = sen_hash_combine(context->secret, identity, ++first->duplicate_count);

    struct state_header *header = find_state(context->previous_states, identity);
    *is_new = !header;
    if (*is_new) {
        if (!(header = calloc(1, sizeof *header + size)))
            return nullptr;
        header->identity = identity;
        header->type = type;
        header->retire_list = context->retired_rules;
    }
    header->duplicate_count = 0;
    sen_fetch_add_relaxed(&header->chain_count, 1);
    sen_hash_table_insert(&states->table, &header->identity);
    return header->state;
}

size_t sen_count_rule_states(const struct sen_compile_context *context, uint64_t identity,
                             size_t size)
{
    const struct state_header *first =
        find_state(*context->states, sen_hash_combine(context->secret, identity, size));
    return first ? first->duplicate_count + 1 : 0;
}

/* A busy state is retired again, until its entries have exited. */
static void destroy_state(struct sen_retired_object *retired)
{
    struct state_header *header = sen_container_of(retired, struct state_header, retired);
    const struct sen_rule_state_type *type = header->type;
    if (!header->retire_list->is_draining && type->is_busy && type->is_busy(header->state)) {
        sen_retire_object(header->retire_list, retired, destroy_state, 0);
        return;
    }
    if (type->destroy)
        type->destroy(header->state);
    free(header);
}

void sen_rule_states_free(struct sen_rule_states *states)
{
    if (!states)
        return;
    struct sen_hash_table_iterator iterator = sen_hash_table_iterate(&states->table);
    for (struct state_header *header; (header = get_header(sen_hash_table_next(&iterator)));)
        if (atomic_fetch_sub(&header->chain_count, 1) == 1)
            destroy_state(&header->retired);
    sen_hash_table_clear(&states->table);
    free(states);
}

void sen_rule_states_reset_in_flight(const struct sen_rule_states *states)
{
    if (!states)
        return;
    struct sen_hash_table_iterator iterator = sen_hash_table_iterate(&states->table);
    for (struct state_header *header; (header = get_header(sen_hash_table_next(&iterator)));)
        if (header->type->reset_in_flight)
            header->type->reset_in_flight(header->state);
}
