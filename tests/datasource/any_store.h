/* Tests that every real store must pass. Each starts with an empty store. */
#ifndef TESTS_DATASOURCE_ANY_STORE_H
#define TESTS_DATASOURCE_ANY_STORE_H

#include "harness.h"

/* Defined by each store's test program. */
sen_source_t *open_store(sen_engine_t *target, const sen_source_options_t *options);

/* Adds the store to `engine` as a writable source without a thread. */
sen_source_t *start_store(void);

void test_edits_of_every_kind_persist_across_a_restart(void **state);
void test_one_edit_reaches_every_instance(void **state);
void test_concurrent_writers_lose_no_edit(void **state);
void test_forked_child_and_parent_both_keep_watching(void **state);

#define ANY_STORE_TESTS(test)                                                                      \
    test(test_edits_of_every_kind_persist_across_a_restart),                                       \
        test(test_one_edit_reaches_every_instance), test(test_concurrent_writers_lose_no_edit),    \
        test(test_forked_child_and_parent_both_keep_watching)

/* These two are for stores on a local disk. */
void test_kill_leaves_old_or_new_rules_and_every_acknowledged_write(void **state);
void test_full_disk_leaves_the_old_rules(void **state);

/* Suspends `server`. `timeout_ms` points to the timeout in the configuration of open_store. */
void assert_stalled_server_blocks_nothing(pid_t server, uint32_t *timeout_ms);

#endif
