/* Compiling and matching resource patterns with PCRE2. */
#include "rules/pattern.h"

#include "base/error.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

/* PCRE2 restarts its step count at each start offset, and a partial match tries every offset. */
enum { MAX_STEPS = 200000, MAX_PARTIAL_STEPS = 10000, MAX_DEPTH = 10000, MAX_HEAP_KIB = 2048 };

struct sen_pattern {
    pcre2_code *code;
    pcre2_match_context *limits;
};

struct sen_pattern *sen_pattern_new(const sen_rule_t *rule, sen_error_t *error)
{
    /* PCRE2 would read this as literal characters, and match different names than Java does. */
    if (strstr(rule->resource, "&&[")) {
        sen_error_set(error, SEN_ERROR_INVALID,
                      "Java's class intersection, &&, is not implemented");
        return nullptr;
    }
    /* A dot matches a line break too; otherwise a caller could add one to evade the rule. */
    uint32_t options = PCRE2_UTF | PCRE2_DOTALL | PCRE2_NEVER_BACKSLASH_C |
                       (rule->partial_match ? 0 : PCRE2_ANCHORED | PCRE2_ENDANCHORED);
    int status = PCRE2_ERROR_HEAP_FAILED;
    PCRE2_SIZE offset = 0;
    struct sen_pattern *pattern = calloc(1, sizeof *pattern);
    if (pattern)
        pattern->limits = pcre2_match_context_create(nullptr);
    if (pattern && pattern->limits)
        pattern->code = pcre2_compile((PCRE2_SPTR)rule->resource, PCRE2_ZERO_TERMINATED, options,
                                      &status, &offset, nullptr);
    if (pattern && pattern->code) {
        pcre2_set_match_limit(pattern->limits, rule->partial_match ? MAX_PARTIAL_STEPS : MAX_STEPS);
        pcre2_set_depth_limit(pattern->limits, MAX_DEPTH);
        pcre2_set_heap_limit(pattern->limits, MAX_HEAP_KIB);
        return pattern;
    }

    sen_pattern_free(pattern);
    if (status == PCRE2_ERROR_HEAP_FAILED) {
        sen_set_out_of_memory(error);
        return nullptr;
    }
    PCRE2_UCHAR cause[128] = "";
    pcre2_get_error_message(status, cause, sizeof cause);
    sen_error_set(error, SEN_ERROR_INVALID, "is not a valid pattern: %s, at offset %zu",
                  (const char *)cause, offset);
    return nullptr;
}

void sen_pattern_free(struct sen_pattern *pattern)
{
    if (!pattern)
        return;
    pcre2_code_free(pattern->code);
    pcre2_match_context_free(pattern->limits);
    free(pattern);
}

size_t sen_pattern_get_size(const struct sen_pattern *pattern)
{
    size_t size = 0;
    pcre2_pattern_info(pattern->code, PCRE2_INFO_SIZE, &size);
    return size;
}

static bool is_utf8_error(int status)
{
    return status <= PCRE2_ERROR_UTF8_ERR1 && status >= PCRE2_ERROR_UTF8_ERR21;
}

bool sen_pattern_matches(const struct sen_pattern *pattern, const char *name, size_t length,
                         bool *out_of_memory)
{
    pcre2_match_data *data = pcre2_match_data_create(1, nullptr);
    *out_of_memory |= !data;
    if (!data)
        return true;
    int status = pcre2_match(pattern->code, (PCRE2_SPTR)(name ? name : ""), length, 0, 0, data,
                             pattern->limits);

    /* Each byte that is not UTF-8 is replaced with one SUB character. In PCRE2's own mode for
     * invalid subjects, not even a dot matches such a byte. */
    if (is_utf8_error(status) && name && length <= SEN_NAME_MAX) {
        PCRE2_UCHAR sanitized[SEN_NAME_MAX];
        memcpy(sanitized, name, length);
        while (is_utf8_error(status)) {
            sanitized[pcre2_get_startchar(data)] = '\x1A';
            status = pcre2_match(pattern->code, sanitized, length, 0, 0, data, pattern->limits);
        }
    }
    pcre2_match_data_free(data);
    *out_of_memory |= status == PCRE2_ERROR_NOMEMORY;
    return status != PCRE2_ERROR_NOMATCH;
}
