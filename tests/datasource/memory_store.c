/* An in-memory store with injectable failures. */
#include "memory_store.h"

void set_store_text(struct store *store, const char *text)
{
    snprintf(store->text, sizeof store->text, "%s", text);
    store->is_missing = false;
}

static int read_store(void *state, sen_source_t *source, sen_error_t *failure)
{
    struct store *store = state;

    store->read_count++;
    if (store->is_down)
        return sen_error_set(failure, SEN_ERROR_IO, "the store is down");
    sen_source_deliver(source, &(sen_document_t){ .text = store->is_missing ? nullptr : store->text,
                                                  .length = strlen(store->text) });
    return 0;
}

static int watch_store(void *state, sen_source_t *source, sen_wait_t *wait, sen_error_t *failure)
{
    if (read_store(state, source, failure) != 0)
        return -1;
    sen_wait_at_most(wait, 5);
    return 0;
}

static int write_store(void *state, const sen_change_t *change, sen_error_t *failure)
{
    struct store *store = state;

    if (store->is_full)
        return sen_error_set(failure, SEN_ERROR_IO, "the store is full");
    if (store->competing_text) {
        set_store_text(store, store->competing_text);
        store->competing_text = nullptr;
        return sen_error_set(failure, SEN_ERROR_CONFLICT, "the store has changed");
    }
    set_store_text(store, change->text);
    return 0;
}

sen_source_t *add_memory_source(sen_engine_t *target, struct store *store,
                                sen_source_options_t *options)
{
    static const sen_source_type_t type = {
        .name = "memory", .read = read_store, .watch = watch_store, .write = write_store
    };
    options->no_thread = true;
    return sen_source_add(target, &type, store, options, &error);
}

sen_source_t *start_memory_source(struct store *store, const char *text,
                                  sen_source_options_t *options)
{
    *store = (struct store){ 0 };
    set_store_text(store, text);
    return add_memory_source(engine, store, options);
}
