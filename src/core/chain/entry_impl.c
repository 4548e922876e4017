/* The uncommon parts of an entry: its heap allocations, and its sleep. */
#include "core/chain/entry_impl.h"

bool sen_add_held_permit(struct sen_entry_impl *entry, struct sen_held_permit permit)
{
    size_t count;
    struct sen_held_permit *permits = sen_get_held_permits(entry, &count);
    if (count >= SEN_INLINE_HELD_PERMITS) {
        struct sen_held_permit *grown = malloc((count + 1) * sizeof *grown);
        if (!grown)
            return false;
        memcpy(grown, permits, count * sizeof *grown);
        if (count > SEN_INLINE_HELD_PERMITS)
            free(permits);
        permits = entry->heap_held_permits = grown;
    }
    permits[count] = permit;
    entry->held_permit_count = (uint32_t)count + 1;
    entry->flags |= SEN_ENTRY_HOLDS_PERMITS;
    return true;
}

bool sen_copy_names_to_entry(struct sen_entry_impl *entry, const sen_arg_t *names)
{
    const sen_arg_t origin = names[SEN_ORIGIN_NODE];
    const sen_arg_t entrance = names[SEN_ENTRANCE_NODE];
    struct sen_entry_names *copy = calloc(1, sizeof *copy + origin.size + entrance.size + 2);
    if (!copy)
        return false;
    copy->sizes[SEN_ORIGIN_NODE] = origin.size;
    copy->sizes[SEN_ENTRANCE_NODE] = entrance.size;
    memcpy(copy->bytes, origin.data, origin.size);
    memcpy(copy->bytes + origin.size + 1, entrance.data, entrance.size);
    entry->names = copy;
    entry->flags |= SEN_ENTRY_OWNS_NAMES;
    return true;
}

void sen_free_entry_allocations(struct sen_entry_impl *entry)
{
    if (entry->flags & SEN_ENTRY_HOLDS_PERMITS &&
        entry->held_permit_count > SEN_INLINE_HELD_PERMITS)
        free(entry->heap_held_permits);
    if (entry->flags & SEN_ENTRY_OWNS_NAMES)
        free(entry->names);
    entry->flags &= ~(uint32_t)(SEN_ENTRY_HOLDS_PERMITS | SEN_ENTRY_OWNS_NAMES);
}

void sen_sleep_for_entry(const struct sen_entry_impl *entry, const struct sen_clock *clock)
{
    if (entry->flags & SEN_ENTRY_CALLER_WAITS)
        return;
    const uint64_t start_ns =
        clock->read_ns ? sen_read_clock_ns(CLOCK_MONOTONIC) : entry->precise_start_ns;
    sen_sleep_until_ns(start_ns + entry->wait_ns);
}
