/* A common interface for starting and watching each type of store. */
#ifndef TESTS_FAULTS_STORES_H
#define TESTS_FAULTS_STORES_H

#include "../datasource/server.h"

struct store_type {
    sen_source_t *(*watch)(sen_engine_t *target, const sen_source_options_t *options);
    const char *command; /* starts its server, given a port as the last argument; NULL if none */
};

extern const struct store_type file_store, sqlite_store, redis_store, nacos_store;

/* The running server of the current test's store. */
extern pid_t store_server;
extern int store_port;

/* A test that receives the store type as its state, and runs with that store's server. */
#define STORE_TEST(test, store)                                                                    \
    { #test " (" #store ")", test, set_up_store, tear_down_store, (void *)&(store) }
int set_up_store(void **state);
int tear_down_store(void **state);

#endif
