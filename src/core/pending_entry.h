/*
 * Pending entries: the continuation of a call whose verdict depends on a backend's server.
 *
 * A check queues a backend request and returns SEN_CHECK_PENDING. If no rule blocks the call, it
 * leaves the read section and sends its requests. Once they are answered or have timed out, it runs
 * the chain again, and each check finds its response. Granted permits that no check used are
 * refunded. A synchronous call sleeps meanwhile; an asynchronous one continues in a callback.
 */
#ifndef SEN_CORE_PENDING_ENTRY_H
#define SEN_CORE_PENDING_ENTRY_H

#include "core/slow_path.h"

struct sen_backend_response {
    sen_token_result_t result;
    sen_token_answer_t answer;
    bool is_used; /* a check has acquired the permits that it grants */
};

/* Returns SEN_CHECK_PENDING. `fallback_answer` is used, as SEN_TOKEN_UNAVAILABLE, on a timeout. */
enum sen_check_result sen_queue_backend_request(struct sen_entry_context *context,
                                                const sen_backend_t *backend,
                                                const sen_token_request_t *request,
                                                const sen_token_answer_t *fallback_answer);

/* Returns an earlier attempt's response to `request`, or NULL. `pending` may be NULL. */
struct sen_backend_response *sen_find_backend_response(const struct sen_pending_entry *pending,
                                                       const sen_token_request_t *request);

/* Returns whether the call has used up the backend's timeout. `pending` may be NULL. */
bool sen_has_timed_out(const struct sen_pending_entry *pending);

/* Refunds the permits, or releases the concurrency unit, that `request` got with `answer`. */
void sen_refund_to_backend(const sen_backend_t *backend, const sen_token_request_t *request,
                           const sen_token_answer_t *answer);

/*
 * Call it when the chain has returned SEN_VERDICT_PENDING. A synchronous call waits, and gets its
 * verdict. An asynchronous call normally gets SEN_VERDICT_PENDING, with `entry->pending_entry` set.
 */
sen_verdict_t sen_suspend_entry(struct sen_entry_context *context);

/* Sends an asynchronous call's requests. The arguments and result are as in sen_entry_async. */
bool sen_continue_async_entry(struct sen_pending_entry *pending, sen_verdict_t *verdict,
                              sen_entry_done_t *done, void *user);

/* From outside a read section: runs the chain, and sen_suspend_entry if need be. */
sen_verdict_t sen_decide_request(const struct sen_entry_request *request,
                                 struct sen_entry_impl *entry);

/* As sen_decide_request, but also runs the engine's custom slots if it has any. */
sen_verdict_t sen_decide_with_custom_slots(const struct sen_entry_request *request,
                                           struct sen_entry_impl *entry);

#endif
