/* The environment variables of envoyproxy/ratelimit that do not map directly to one setting. */
#ifndef SEN_RLS_CONFIG_ENVIRONMENT_H
#define SEN_RLS_CONFIG_ENVIRONMENT_H

#include "rls/config/settings.h"

/* Returns `default_value` if the variable is unset or empty. */
const char *sen_rls_get_variable(const char *name, const char *default_value);

/* Accepts true/false, on/off, yes/no, 1/0 and t/f. Returns false for any other `text`. */
bool sen_rls_parse_boolean(const char *text, bool *value);

/* An unset variable is false. */
int sen_rls_get_boolean_variable(const char *name, bool *value, sen_error_t *error);

/* Returns whether RUNTIME_ROOT or RUNTIME_SUBDIRECTORY is set, as for envoyproxy/ratelimit. */
bool sen_rls_has_runtime_variables(void);

/* These fill in what the command line omitted of `rules_path`, `redis_url` and `tls`. */
int sen_rls_read_runtime_variables(struct rls_settings *settings, sen_error_t *error);
int sen_rls_read_redis_variables(struct rls_settings *settings, sen_error_t *error);
int sen_rls_read_tls_variables(struct rls_settings *settings, sen_error_t *error);

/* Logs a warning for each variable that enables a feature that this server lacks. */
void sen_rls_log_unsupported_variables(sen_engine_t *engine);

#endif
