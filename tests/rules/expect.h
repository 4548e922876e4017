/* Shared by the tests of rule documents: parsing a document, and asserting the result. */
#ifndef SEN_TESTS_RULES_EXPECT_H
#define SEN_TESTS_RULES_EXPECT_H

#include "support/test.h"

#include <sentinel/fields.h>

#include <stdio.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* The problems that one parse reported, one message per line. */
struct problem_report {
    char errors[8192];
    char warnings[8192];
    size_t error_count;
    size_t warning_count;
    sen_error_t first_error;
};

/* Clears `report`, and returns options that record problems in it. */
sen_parse_options_t make_reporting_options(struct problem_report *report);

/* Parses `text` in the format that sen_format_of detects. In JSON, ' stands for ". */
sen_rules_t *parse_text(const char *text, struct problem_report *report);

/*
 * Asserts the rules of a list, and frees it. `expected` is "kind field=value ...; kind ...", with
 * values as in a JSON document, and - for an unset field.
 */
void expect_list(sen_rules_t *rules, const char *expected);

/* Asserts that `text` parses as `expected`, with no warning. */
void expect_rules(const char *text, const char *expected);

/* Asserts that `text` is rejected, and that the first error contains `message`. */
void expect_error(const char *text, const char *message);

#endif
