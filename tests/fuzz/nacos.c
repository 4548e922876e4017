/*
 * Fuzzes a Nacos server's responses to a source that starts, watches and edits. The input's first
 * line holds flags: u for a login, k for a document per kind. No error may contain the password.
 */
#include "fuzz.h"
#include "http_client.h"

#include <sentinel/nacos.h>

#include <poll.h>
#include <time.h>

#define PASSWORD "open-sesame"
#define MAX_STEPS 24

static time_t skipped_seconds;

int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_poll(struct pollfd *fds, nfds_t count, int timeout_ms);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    int status = __real_clock_gettime(clock, now);
    now->tv_sec += clock == CLOCK_MONOTONIC ? skipped_seconds : 0;
    return status;
}

/* Returns at once, and advances the clock instead of waiting. */
int __wrap_poll(struct pollfd *, nfds_t, int timeout_ms)
{
    skipped_seconds += timeout_ms != 0;
    return 0;
}

static void run_step(sen_engine_t *engine, sen_source_t *source, int step, bool has_login)
{
    sen_error_t error = { 0 };
    sen_source_status_t status;

    skipped_seconds += 60;
    if (step % 4 != 3)
        sen_engine_poll(engine);
    else if (sen_rule_add(engine, &(sen_rule_t){ .resource = "added", .count = 1 + step }, nullptr,
                          nullptr, &error) != 0)
        require_valid_error(&error);
    sen_source_status(source, &status);
    require(!has_login ||
            (!strstr(error.message, PASSWORD) && !strstr(status.last_error.message, PASSWORD)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    require(text);
    scripted_replies = text;
    const char *flags = split_text(&scripted_replies, "\n");
    bool has_login = strchr(flags, 'u');
    sen_nacos_config_t config = { .servers = "127.0.0.1:1,127.0.0.1:2",
                                  .data_id = strchr(flags, 'k') ? nullptr : "rules",
                                  .username = has_login ? "nacos" : nullptr,
                                  .password = has_login ? PASSWORD : nullptr };
    sen_source_options_t options = { .writable = true, .no_thread = true, .optional = true };
    sen_engine_t *engine = create_fuzz_engine();
    sen_source_t *source = sen_rules_watch_nacos(engine, &config, &options, nullptr);

    require(source);
    for (int step = 0; step < MAX_STEPS && scripted_replies; step++)
        run_step(engine, source, step, has_login);
    call_rule_resources(engine);
    sen_engine_free(engine);
    free(text);
    return 0;
}
