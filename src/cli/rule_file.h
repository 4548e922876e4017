/* Reading a rule file that is named on the command line. */
#ifndef SEN_CLI_RULE_FILE_H
#define SEN_CLI_RULE_FILE_H

#include "cli/command.h"

#include <sentinel/document.h>

/*
 * Prints every error and warning, and returns NULL after an error. A `path` of "-" is standard
 * input. On success a non-NULL `items` receives the document's tree, for sen_items_free.
 */
sen_rules_t *sen_cli_read_rules(const char *path, sen_kind_t kind, sen_items_t **items);

#endif
