/*
 * A sample service with steady traffic, for the tests that use its admin port from outside.
 * Usage: sample_service RULES EXTRA_RESOURCE_COUNT.
 * It prints the port's URL, and exits at the end of its standard input.
 */
#include <err.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <sentinel/admin.h>
#include <sentinel/sentinel.h>
#include <sentinel/source.h>

enum { STEP_MS = 10 };

static sen_engine_t *engine;

static bool enter_resource(const char *name, const sen_call_t *call, sen_entry_t *entry)
{
    return sen_entry_named(engine, name, strlen(name), call, entry) == SEN_PASS;
}

/* The calls stay in flight for STEP_MS. Returns false at the end of standard input. */
static bool simulate_step(unsigned step_index)
{
    static const char *const origins[] = { "web", "mobile", "web", "partner" };
    static const char *const users[] = { "ada", "bo", "ada", "cy", "ada" };
    const char *user = users[step_index % 5];
    sen_call_t call = { .origin = origins[step_index % 4],
                        .entrance = "http",
                        .inbound = true,
                        .no_sleep = true,
                        .args = &(sen_arg_t){ user, strlen(user) },
                        .arg_count = 1 };
    sen_entry_t entries[12] = { 0 };

    if (enter_resource("POST /orders", &call, &entries[0]) &&
        enter_resource("inventory", &(sen_call_t){ .parent = &entries[0] }, &entries[1]) &&
        step_index % 2)
        enter_resource("payments", &(sen_call_t){ .parent = &entries[0] }, &entries[2]);
    enter_resource("GET /cart", &call, &entries[3]);
    for (int i = 0; i < 3 + 2 * sin(step_index / 400.0) + sin(step_index / 130.0); i++)
        enter_resource("GET /search", &call, &entries[4 + i]);

    bool is_input_open = poll(&(struct pollfd){ .events = POLLIN }, 1, STEP_MS) == 0;
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++)
        sen_exit(&entries[i], i == 2 && step_index % 7 == 0 ? SEN_FAILURE : SEN_SUCCESS);
    return is_input_open;
}

static void call_once(const char *name, size_t length)
{
    sen_entry_t entry;

    sen_entry_named(engine, name, length, &(sen_call_t){ .origin = name, .no_sleep = true },
                    &entry);
    sen_exit(&entry, SEN_SUCCESS);
}

int main(int argc, char **argv)
{
    static const char unprintable_name[] = "<img src=x onerror=alert(1)>\"|\\\n\0\xFF";
    sen_error_t error;
    sen_admin_t *admin = nullptr;

    if (argc != 3)
        errx(2, "usage: sample_service RULES EXTRA_RESOURCE_COUNT");
    engine = sen_engine_new(&(sen_config_t){ .app = "shop" }, &error);
    if (!engine ||
        !sen_rules_watch_file_with(engine, argv[1], &(sen_source_options_t){ .writable = true },
                                   &error) ||
        !(admin = sen_admin_start(
              engine, &(sen_admin_config_t){ .port = SEN_ADMIN_ANY_PORT, .token = "s3cret" },
              &error)))
        errx(1, "%s", error.message);

    for (long i = strtol(argv[2], nullptr, 10); i > 0; i--) {
        char name[32];
        call_once(name, (size_t)snprintf(name, sizeof name, "GET /item/%ld", i));
        if (i == 1)
            call_once(unprintable_name, sizeof unprintable_name - 1);
    }
    puts(sen_admin_url(admin));
    fflush(stdout);
    for (unsigned step_index = 0; simulate_step(step_index);)
        step_index++;
    sen_admin_stop(admin);
    sen_engine_free(engine);
    return 0;
}
