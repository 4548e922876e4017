/* Reading the settings from the environment and from the command line, which takes precedence. */
#ifndef SEN_RLS_CONFIG_OPTIONS_H
#define SEN_RLS_CONFIG_OPTIONS_H

#include "rls/config/settings.h"

/* `settings` borrows `argv`, which excludes the program name. Free `strings` even on failure. */
int sen_rls_parse_options(struct rls_settings *settings, char **argv, sen_error_t *error);

void sen_rls_print_usage(FILE *stream);

#endif
