/* Shared by the fuzz targets: libFuzzer's entry point, assertions, and a small engine. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <sentinel/sentinel.h>

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts unless `condition` holds, which libFuzzer reports like a crash. */
#define require(condition)                                                                         \
    ((condition) ? (void)0 : fail_requirement(#condition, __FILE__, __LINE__))
[[noreturn]] void fail_requirement(const char *condition, const char *file, int line);

/* Requires `error` to have a code other than SEN_ERROR_MEMORY, and a NUL-terminated message. */
void require_valid_error(const sen_error_t *error);

/*
 * Returns a small engine, whose clock only call_rule_resources advances. Its log messages must be
 * single lines.
 */
sen_engine_t *create_fuzz_engine(void);

/* Calls the resources of the first few active rules, with varied arguments and times. */
void call_rule_resources(sen_engine_t *engine);

/* Returns the active rules as JSON, for the caller to free. */
char *write_active_rules(sen_engine_t *engine);

/* Like strsep, with a multi-character `separator`. */
char *split_text(char **text, const char *separator);

#endif
