/* Creating the engines, names and rules that the benchmark measures. */
#include "bench.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

sen_engine_t *create_default_engine(void)
{
    sen_error_t error;
    sen_engine_t *engine = sen_engine_new(nullptr, &error);

    if (!engine)
        errx(1, "%s", error.message);
    return engine;
}

struct name *create_names(const char *prefix, size_t count)
{
    struct name *names = calloc(count, sizeof *names);

    if (!names)
        err(1, "names");
    for (size_t i = 0; i < count; i++)
        names[i].length =
            (uint8_t)snprintf(names[i].text, sizeof names[i].text, "%s%u", prefix, (unsigned)i);
    return names;
}

void load_name_limits(sen_engine_t *engine, const struct name *names, size_t count)
{
    sen_rule_t *rules = calloc(count, sizeof *rules);
    sen_error_t error;

    if (!rules)
        err(1, "rules");
    for (size_t i = 0; i < count; i++)
        rules[i] = (sen_rule_t){ .resource = names[i].text, .count = 1e9 };
    if (sen_rules_load(engine, rules, count, &error) != 0)
        errx(1, "%s", error.message);
    free(rules);
}

void fixture_open(struct fixture *fixture, const struct scenario *scenario)
{
    const char *rules = scenario->rules;
    sen_error_t error;

    *fixture = (struct fixture){ .scenario = scenario, .engine = create_default_engine() };
    if (rules && sen_rules_load_text(fixture->engine, rules, strlen(rules), SEN_YAML, &error) != 0)
        errx(1, "%s: %s", scenario->name, error.message);
    fixture->resource = sen_resource(fixture->engine, "res");
    fixture->inner_resource = sen_resource(fixture->engine, "inner");
    if (scenario->prepare)
        scenario->prepare(fixture);
}

void fixture_close(struct fixture *fixture)
{
    sen_engine_free(fixture->engine);
    free(fixture->names);
}
