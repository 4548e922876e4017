/* The service of sentinel-rls, on rule files in memory and with no port. */
#include "rls.h"

#include "fuzz.h"
#include "rls/config/options.h"

static const sen_file_t *rule_files;
static size_t rule_file_count;

int __wrap_sen_files_poll(sen_files_t *files, sen_files_fn *callback, void *user,
                          sen_error_t *error);

int __wrap_sen_files_poll(sen_files_t *, sen_files_fn *callback, void *user, sen_error_t *error)
{
    return callback(user, rule_files, rule_file_count, error);
}

bool open_service(struct rls_service *service, const sen_file_t *files, size_t count)
{
    static struct rls_settings settings;
    sen_error_t error = { 0 };

    if (!settings.rules_path) {
        require(sen_rls_parse_options(&settings, (char *[]){ "--rules", "rules", nullptr },
                                      nullptr) == 0);
        settings.max_keys = 64;
        settings.dynamic_metadata = settings.response_headers = true;
    }
    settings.merge_domains = count % 2 == 0;
    rule_files = files;
    rule_file_count = count;
    *service = (struct rls_service){ .is_healthy = true };
    if (sen_rls_service_open(service, create_fuzz_engine(), &settings, &error) == 0)
        return true;
    require_valid_error(&error);
    return false;
}

void close_service(struct rls_service *service)
{
    sen_rls_service_close(service);
    sen_engine_free(service->engine);
}
