/*
 * Counting a replay's calls by resource. The engine's statistics cannot replace this: they count
 * permits, do not record waits, and drop evicted resources.
 */
#ifndef SEN_CLI_SUMMARY_H
#define SEN_CLI_SUMMARY_H

#include <sentinel/sentinel.h>

struct sen_summary *sen_summary_new(void);
void sen_summary_free(struct sen_summary *summary);

/* `is_shadow_block` means that a shadow rule would have blocked the call. */
void sen_summary_add_call(struct sen_summary *summary, const char *resource, sen_verdict_t verdict,
                          uint64_t wait_ms, bool is_shadow_block);

/* Prints a table, busiest resource first. No call may be added afterwards. */
void sen_summary_print(struct sen_summary *summary);

#endif
