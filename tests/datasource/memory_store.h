/* An in-memory store behind the public source interface, with injectable failures. */
#ifndef TESTS_DATASOURCE_MEMORY_STORE_H
#define TESTS_DATASOURCE_MEMORY_STORE_H

#include "harness.h"

/* Its source runs from sen_engine_poll, so a test may modify it between polls. */
struct store {
    char text[1 << 14];
    bool is_missing;
    bool is_down;
    bool is_full;
    const char *competing_text; /* another writer's document, stored just before the next write */
    int read_count;
};

void set_store_text(struct store *store, const char *text);
sen_source_t *add_memory_source(sen_engine_t *target, struct store *store,
                                sen_source_options_t *options);

/* Resets `store` to hold `text`, and adds it to `engine`. */
sen_source_t *start_memory_source(struct store *store, const char *text,
                                  sen_source_options_t *options);

#endif
