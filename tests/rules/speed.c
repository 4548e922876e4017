/* Times the parsing and writing of rule documents at two sizes: `make bench-rules`. */
#include "platform/clock.h"

#include <sentinel/rules.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double read_clock_ms(void)
{
    return (double)sen_read_clock_ns(CLOCK_MONOTONIC) / 1e6;
}

/* Returns `count` flow rules with the seven fields that Sentinel's tutorials use. */
static char *make_document(sen_format_t format, size_t count)
{
    char *text = malloc(count * 200);
    if (!text)
        exit(1);
    char *end = stpcpy(text, format == SEN_JSON ? "[" : "");
    for (size_t i = 0; i < count; i++)
        end += sprintf(end,
                       format == SEN_JSON
                           ? "{\"resource\": \"/api/item/%zu\", \"limitApp\": \"default\", "
                             "\"grade\": 1, \"count\": %zu.0, \"strategy\": 0, "
                             "\"controlBehavior\": 0, \"clusterMode\": false},\n"
                           : "- resource: /api/item/%zu\n  limitApp: default\n  grade: 1\n"
                             "  count: %zu.0\n  strategy: 0\n  controlBehavior: 0\n"
                             "  clusterMode: false\n",
                       i, i % 997);
    stpcpy(end, format == SEN_JSON ? "]" : "");
    return text;
}

static void measure_format(sen_format_t format, size_t count)
{
    char *text = make_document(format, count);
    double read_ms = 1e9;
    double write_ms = 1e9;
    for (int round = 0; round < 5; round++) {
        double start = read_clock_ms();
        sen_rules_t *rules = sen_rules_parse(text, strlen(text), format, nullptr, nullptr);
        double parsed_at = read_clock_ms();
        char *written = sen_rules_write(rules, SEN_KIND_ANY, format, nullptr);
        double end = read_clock_ms();
        if (sen_rules_count(rules) != count || !written)
            exit(1);
        read_ms = parsed_at - start < read_ms ? parsed_at - start : read_ms;
        write_ms = end - parsed_at < write_ms ? end - parsed_at : write_ms;
        free(written);
        sen_rules_free(rules);
    }
    printf("%s %6zu rules: read %6.1f ms, write %6.1f ms\n", format == SEN_JSON ? "JSON" : "YAML",
           count, read_ms, write_ms);
    free(text);
}

int main(void)
{
    for (sen_format_t format = SEN_JSON; format <= SEN_YAML; format++) {
        measure_format(format, 10000);
        measure_format(format, 100000);
    }
    return 0;
}
