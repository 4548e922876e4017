/* A first program: loads the rule file in argv[1], and guards five calls. */
#include <stdio.h>

#include <sentinel/sentinel.h>

int main(int argc, char **argv)
{
    sen_error_t error;
    sen_engine_t *engine = sen_engine_new(NULL, &error);

    if (!engine || sen_rules_load_file(engine, argc > 1 ? argv[1] : "first.yaml", &error) != 0) {
        fprintf(stderr, "%s\n", error.message);
        sen_engine_free(engine);
        return 1;
    }
    sen_resource_t *orders = sen_resource(engine, "orders");

    for (int i = 1; i <= 5; i++) {
        sen_entry_t entry;

        if (sen_entry(orders, NULL, &entry) == SEN_PASS) {
            printf("order %d: placed\n", i);
            sen_exit(&entry, SEN_SUCCESS);
        } else {
            printf("order %d: blocked, retry in %u ms\n", i, entry.retry_after_ms);
        }
    }
    sen_engine_free(engine);
    return 0;
}
