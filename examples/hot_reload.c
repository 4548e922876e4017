/*
 * Hot reload: makes about 100 calls a second under the rules in a file, and prints how many pass.
 * Edit the file while it runs. If the file becomes invalid, the last valid rules stay active.
 *
 *   hot-reload rules.yaml
 */
#include <sentinel/sentinel.h>

#include <stdio.h>
#include <unistd.h>

static void print_message(void *user, sen_log_level_t level, const char *message)
{
    (void)user;
    (void)level;
    printf("%s\n", message);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s RULES\n", argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);

    sen_error_t error;
    sen_engine_t *engine = sen_engine_new(&(sen_config_t){ .log = print_message }, &error);
    sen_source_t *source = engine ? sen_rules_watch_file(engine, argv[1], &error) : NULL;
    if (!source) {
        fprintf(stderr, "%s\n", error.message);
        sen_engine_free(engine);
        return 1;
    }

    sen_resource_t *orders = sen_resource(engine, "orders");
    for (;;) {
        int pass_count = 0;
        for (int i = 0; i < 100; i++) {
            sen_entry_t entry;
            pass_count += sen_entry(orders, NULL, &entry) == SEN_PASS;
            sen_exit(&entry, SEN_SUCCESS);
            usleep(10000);
        }
        sen_source_status_t status;
        sen_source_status(source, &status);
        printf("%d of 100 passed; the source is %s\n", pass_count,
               sen_source_state_name(status.state));
    }
}
