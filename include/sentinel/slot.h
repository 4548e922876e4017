/* Custom slots, which add a check for every call at a chosen position in the slot chain. */
#ifndef SENTINEL_SLOT_H
#define SENTINEL_SLOT_H

#include <sentinel/entry.h>

SEN_BEGIN_DECLS

/*
 * A position in the slot chain. A slot runs only if all earlier slots have passed the call. Custom
 * slots at the same position run in the order in which they were added.
 */
typedef enum sen_place {
    SEN_PLACE_LAST, /* after the breakers */
    SEN_PLACE_FIRST,
    SEN_PLACE_BEFORE_SYSTEM,
    SEN_PLACE_BEFORE_PARAM,
    SEN_PLACE_BEFORE_FLOW,
    SEN_PLACE_BEFORE_DEGRADE
} sen_place_t;

/* Only the library creates this struct, so later versions may append members. */
typedef struct sen_slot_entry {
    sen_arg_t resource;
    /* Never NULL. Its `count`, its string lengths, and the origin and entrance that it inherits are
     * filled in. */
    const sen_call_t *call;
    void *state; /* `on_entry` may set it; it is passed to `on_exit` */
    /* `on_entry` may set it when it blocks the call. Default SEN_RETRY_NEVER. */
    uint32_t retry_after_ms;
} sen_slot_entry_t;

/* Only the library creates this struct, so later versions may append members. */
typedef struct sen_slot_exit {
    void *state;
    sen_verdict_t verdict; /* not SEN_PASS if a later slot blocked the call */
    sen_outcome_t outcome; /* SEN_CANCELLED if a later slot blocked the call */
    uint64_t response_ns;
} sen_slot_exit_t;

/* The callbacks run outside any lock, so they may sleep, make calls and load rules. */
typedef struct sen_slot {
    const char *name;
    sen_place_t place;
    /* Optional. Returns SEN_PASS, or a verdict that blocks the call, usually SEN_BLOCK_CUSTOM. */
    sen_verdict_t (*on_entry)(void *user, sen_slot_entry_t *entry);
    /* Optional. Called once for each call that `on_entry` passed, in reverse order of the slots. */
    void (*on_exit)(void *user, const sen_slot_exit_t *exit);
    void *user;
    uint64_t reserved[4];
} sen_slot_t;

#define SEN_SLOT_MAX 8

/*
 * Adds a copy of `slot` for the lifetime of the engine. Fails if the engine already has
 * SEN_SLOT_MAX custom slots.
 */
SEN_API int sen_slot_add(sen_engine_t *engine, const sen_slot_t *slot, sen_error_t *error);

SEN_END_DECLS

#endif
