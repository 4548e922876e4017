/* Loading, using and unloading the library, both as a shared object and linked into a plugin. */
#include "support/files.h"
#include "support/process.h"
#include "support/test.h"
#include "support/thread_group.h"

#include <sentinel/sentinel.h>

#include <dlfcn.h>
#include <pthread.h>

#define FROM_LIBRARY(name) ((typeof(&(name)))dlsym(library, #name))

static char library_path[4096];
static void *library;
static sen_engine_t *engine;
static pthread_barrier_t barrier;
static int pass_count;

static void make_calls(void)
{
    sen_entry_t entry;
    for (int i = 0; i < 100; i++) {
        pass_count += FROM_LIBRARY(sen_entry_named)(engine, "a", 1, nullptr, &entry) == SEN_PASS;
        FROM_LIBRARY(sen_exit)(&entry, SEN_SUCCESS);
    }
}

/* Keeps the thread running until the library has been unloaded. */
static uint64_t call_and_wait(void *, size_t)
{
    make_calls();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return 0;
}

static void use_and_unload(void)
{
    const sen_rule_t rule = { .resource = "a", .count = 150, .stat_interval_ms = 86400000 };

    library = dlopen(library_path, RTLD_NOW);
    assert_non_null(library);
    engine = FROM_LIBRARY(sen_engine_new)(nullptr, nullptr);
    assert_non_null(engine);
    assert_int_equal(FROM_LIBRARY(sen_rules_load)(engine, &rule, 1, nullptr), 0);
    pass_count = 0;
    make_calls();
    struct thread_group *caller = start_thread_group(1, call_and_wait, nullptr);
    pthread_barrier_wait(&barrier);
    FROM_LIBRARY(sen_engine_free)(engine);
    assert_int_equal(dlclose(library), 0);
    pthread_barrier_wait(&barrier);
    join_thread_group(caller);
    assert_int_equal(pass_count, 150);
}

/* Returns whether `file`, a path in the build directory, is still mapped afterwards. */
static bool load_and_unload_repeatedly(const char *file)
{
    snprintf(library_path, sizeof library_path, "%s/%s", get_build_directory(), file);
    pthread_barrier_init(&barrier, nullptr, 2);
    for (int i = 0; i < 50; i++)
        use_and_unload();
    pthread_barrier_destroy(&barrier);

    /* This would call any fork handler that the library had left behind. */
    const pid_t child = fork_process();
    if (child == 0)
        _exit(0);
    assert_int_equal(wait_for_exit(child), 0);
    return dlopen(library_path, RTLD_NOW | RTLD_NOLOAD) != nullptr;
}

static void test_a_plugin_unloads_and_leaves_no_thread_destructor_or_fork_handler(void **)
{
    assert_false(load_and_unload_repeatedly("tests/faults/plugin.so"));
}

static void test_the_shared_library_stays_mapped_for_exiting_threads(void **)
{
    assert_true(load_and_unload_repeatedly("lib/libsentinel.so"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_plugin_unloads_and_leaves_no_thread_destructor_or_fork_handler),
        cmocka_unit_test(test_the_shared_library_stays_mapped_for_exiting_threads),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
