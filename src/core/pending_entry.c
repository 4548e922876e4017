/* Sending a call's backend requests, and deciding the call again when they are answered. */
#include "core/pending_entry.h"

/* It is created in the entry context's arena, and copied to the heap if the call is suspended. */
struct sen_backend_request {
    struct sen_backend_request *next;
    const sen_backend_t *backend;
    struct sen_pending_entry *pending;
    enum { UNSENT, SENT, ANSWERED, ABANDONED } status; /* once sent, under the entry's lock */
    struct sen_backend_response response;
    sen_token_request_t request;
    char bytes[]; /* the counter's name, a NUL, and its value */
};

/* It outlives a call that times out, until the last answer has arrived. */
struct sen_pending_entry {
    pthread_mutex_t lock;
    pthread_cond_t all_answered;
    size_t unanswered_count; /* under `lock`; the sender adds 1 while it sends */
    _Atomic size_t reference_count;
    uint64_t deadline_ns;
    struct sen_backend_request *requests; /* newest first */

    /* For an asynchronous call only. */
    struct sen_entry_request request;
    sen_call_t call;
    struct sen_arena arena; /* holds what `request` and `call` point to */
    struct sen_entry_impl *entry;
    sen_entry_done_t *done;
    void *user;
};

static size_t get_request_size(const sen_token_request_t *request)
{
    return sizeof(struct sen_backend_request) + request->counter.name_length + 1 +
           request->counter.value.size;
}

/* Makes `target`, a copy of another request, point to its own copy of the name and the value. */
static void copy_counter(struct sen_backend_request *target)
{
    sen_token_counter_t *counter = &target->request.counter;
    counter->memo = nullptr;
    counter->name = memcpy(target->bytes, counter->name, counter->name_length + 1);
    if (counter->value.data)
        counter->value.data = memcpy(target->bytes + counter->name_length + 1, counter->value.data,
                                     counter->value.size);
}

enum sen_check_result sen_queue_backend_request(struct sen_entry_context *context,
                                                const sen_backend_t *backend,
                                                const sen_token_request_t *request,
                                                const sen_token_answer_t *fallback_answer)
{
    struct sen_backend_request *queued = sen_alloc_for_call(context, get_request_size(request));
    if (queued) {
        *queued = (struct sen_backend_request){
            .next = context->backend_requests,
            .backend = backend,
            .response = { .result = SEN_TOKEN_UNAVAILABLE, .answer = *fallback_answer },
            .request = *request,
        };
        copy_counter(queued);
        context->backend_requests = queued;
    }
    return SEN_CHECK_PENDING;
}

struct sen_backend_response *sen_find_backend_response(const struct sen_pending_entry *pending,
                                                       const sen_token_request_t *request)
{
    const sen_arg_t name = { request->counter.name, request->counter.name_length };
    for (struct sen_backend_request *sent = pending ? pending->requests : nullptr; sent;
         sent = sent->next)
        if (sent->request.mode == request->mode &&
            sen_bytes_equal(name, sent->request.counter.name, sent->request.counter.name_length))
            return &sent->response;
    return nullptr;
}

bool sen_has_timed_out(const struct sen_pending_entry *pending)
{
    return pending && sen_read_clock_ns(CLOCK_MONOTONIC) >= pending->deadline_ns;
}

void sen_refund_to_backend(const sen_backend_t *backend, const sen_token_request_t *request,
                           const sen_token_answer_t *answer)
{
    if (request->limit.shape == SEN_SHAPE_CONCURRENCY) {
        backend->release(backend->self, answer->receipt[0]);
    } else if (!backend->no_refund) {
        sen_token_request_t refund = *request;
        refund.mode = SEN_TOKEN_REFUND;
        refund.no_wait = true;
        memcpy(refund.receipt, answer->receipt, sizeof refund.receipt);
        backend->decide(backend->self, &refund, &(sen_token_answer_t){ 0 });
    }
}

static void refund_if_unused(const struct sen_backend_request *sent,
                             const struct sen_backend_response *response)
{
    if (response->result == SEN_TOKEN_GRANTED && sent->request.mode == SEN_TOKEN_TAKE &&
        !response->is_used)
        sen_refund_to_backend(sent->backend, &sent->request, &response->answer);
}

static void unref_pending_entry(struct sen_pending_entry *pending)
{
    if (atomic_fetch_sub(&pending->reference_count, 1) != 1)
        return;
    for (struct sen_backend_request *next; pending->requests; pending->requests = next) {
        next = pending->requests->next;
        free(pending->requests);
    }
    sen_arena_free(&pending->arena);
    pthread_cond_destroy(&pending->all_answered);
    pthread_mutex_destroy(&pending->lock);
    free(pending);
}

/* Call it once the call has its verdict. */
static void finish_pending_entry(struct sen_pending_entry *pending)
{
    for (const struct sen_backend_request *sent = pending->requests; sent; sent = sent->next)
        refund_if_unused(sent, &sent->response);
    unref_pending_entry(pending);
}

static bool copy_arg(struct sen_arena *arena, sen_arg_t *arg)
{
    return !arg->data || (arg->data = sen_arena_copy(arena, *arg));
}

/* Copies all that the call points to, for attempts that run after sen_entry_async has returned. */
static bool copy_async_call(struct sen_pending_entry *pending,
                            const struct sen_entry_context *context)
{
    struct sen_entry_request *request = &pending->request;
    sen_call_t *call = &pending->call;
    *request = context->request;
    *call = *request->call;
    request->call = call;
    pending->entry = context->entry;
    pending->entry->pending_entry = pending;

    const size_t arg_count = call->args ? call->arg_count : 0;
    sen_arg_t *args = sen_arena_alloc(&pending->arena, arg_count * sizeof *args);
    bool is_copied = args && copy_arg(&pending->arena, &request->resource_name);
    for (size_t type = 0; type < SEN_NAMED_NODE_TYPE_COUNT; type++)
        is_copied = is_copied && copy_arg(&pending->arena, &request->key.names[type]);
    for (size_t i = 0; is_copied && i < arg_count; i++) {
        args[i] = call->args[i];
        is_copied = copy_arg(&pending->arena, &args[i]);
    }
    call->args = args;
    call->arg_count = arg_count;
    call->origin = call->entrance = nullptr; /* the request's key has them */
    call->parent = nullptr;
    return is_copied;
}

/* Sets `request.pending_entry` if it can. Returns false if memory ran out. */
static bool create_pending_entry(struct sen_entry_context *context)
{
    struct sen_pending_entry *pending = context->request.pending_entry = calloc(1, sizeof *pending);
    if (!pending)
        return false;
    pthread_mutex_init(&pending->lock, nullptr);
    pthread_cond_init(&pending->all_answered, nullptr);
    pending->reference_count = 1;
    pending->deadline_ns = sen_read_clock_ns(CLOCK_MONOTONIC) +
                           context->backend_requests->backend->timeout_ms * SEN_NS_PER_MS;
    return !context->request.is_async || copy_async_call(pending, context);
}

static bool copy_requests_to_heap(const struct sen_entry_context *context)
{
    struct sen_pending_entry *pending = context->request.pending_entry;
    for (const struct sen_backend_request *queued = context->backend_requests; queued;
         queued = queued->next) {
        struct sen_backend_request *copy = malloc(get_request_size(&queued->request));
        if (!copy)
            return false;
        *copy = *queued;
        copy_counter(copy);
        copy->pending = pending;
        copy->next = pending->requests;
        pending->requests = copy;
    }
    return true;
}

/* Returns SEN_VERDICT_PENDING or, if memory ran out, the verdict that blocks the call. */
static sen_verdict_t save_requests(struct sen_entry_context *context)
{
    const bool is_saved = (context->request.pending_entry || create_pending_entry(context)) &&
                          copy_requests_to_heap(context);
    sen_event_queue_clear(&context->events);
    if (is_saved)
        return SEN_VERDICT_PENDING;
    context->request.partial_check = &sen_out_of_memory_block;
    return sen_restart_chain(context);
}

static void resume_async_entry(struct sen_pending_entry *pending);

static void on_answer(void *user, sen_token_result_t result, const sen_token_answer_t *answer)
{
    struct sen_backend_request *sent = user;
    struct sen_pending_entry *pending = sent->pending;
    const struct sen_backend_response response = { result, *answer, false };
    pthread_mutex_lock(&pending->lock);
    const bool is_awaited = sent->status == SENT;
    if (is_awaited) {
        sent->status = ANSWERED;
        sent->response = response;
    }
    const bool is_last = is_awaited && --pending->unanswered_count == 0;
    pthread_mutex_unlock(&pending->lock);

    if (!is_awaited)
        refund_if_unused(sent, &response);
    else if (is_last && pending->request.is_async)
        resume_async_entry(pending);
    else if (is_last)
        pthread_cond_signal(&pending->all_answered);
    unref_pending_entry(pending);
}

/* Returns whether every request has already been answered. */
static bool send_requests(struct sen_pending_entry *pending)
{
    pthread_mutex_lock(&pending->lock);
    pending->unanswered_count = 1;
    for (struct sen_backend_request *next = pending->requests; next && next->status == UNSENT;
         next = next->next) {
        next->status = SENT;
        pending->unanswered_count++;
        atomic_fetch_add(&pending->reference_count, 1);
        pthread_mutex_unlock(&pending->lock);
        next->backend->ask(next->backend->self, &next->request, on_answer, next);
        pthread_mutex_lock(&pending->lock);
    }
    const bool is_complete = --pending->unanswered_count == 0;
    pthread_mutex_unlock(&pending->lock);
    return is_complete;
}

static void wait_for_answers(struct sen_pending_entry *pending)
{
    const struct timespec deadline = sen_make_timespec(pending->deadline_ns);
    pthread_mutex_lock(&pending->lock);
    while (pending->unanswered_count > 0 &&
           pthread_cond_clockwait(&pending->all_answered, &pending->lock, CLOCK_MONOTONIC,
                                  &deadline) == 0) {
    }
    for (struct sen_backend_request *sent = pending->requests; sent; sent = sent->next)
        if (sent->status == SENT)
            sent->status = ABANDONED;
    pthread_mutex_unlock(&pending->lock);
}

sen_verdict_t sen_suspend_entry(struct sen_entry_context *context)
{
    const bool is_first_attempt = !context->request.pending_entry;
    sen_verdict_t verdict = save_requests(context);
    struct sen_pending_entry *pending = context->request.pending_entry;
    while (verdict == SEN_VERDICT_PENDING && !context->request.is_async) {
        if (!send_requests(pending))
            wait_for_answers(pending);
        verdict = sen_restart_chain(context);
        if (verdict == SEN_VERDICT_PENDING)
            verdict = save_requests(context);
    }
    /* After the first attempt of an asynchronous call, run_async_attempts finishes `pending`. */
    if (verdict != SEN_VERDICT_PENDING && is_first_attempt && pending)
        finish_pending_entry(pending);
    return verdict;
}

sen_verdict_t sen_decide_request(const struct sen_entry_request *request,
                                 struct sen_entry_impl *entry)
{
    struct sen_entry_context context;
    context.request = *request;
    context.entry = entry;
    const sen_verdict_t verdict = sen_restart_chain(&context);
    return verdict == SEN_VERDICT_PENDING ? sen_suspend_entry(&context) : verdict;
}

sen_verdict_t sen_decide_with_custom_slots(const struct sen_entry_request *request,
                                           struct sen_entry_impl *entry)
{
    const struct sen_custom_slot_ops *ops = sen_load_acquire(&request->engine->custom_slots);
    return ops ? ops->run_entry(request, entry) : sen_decide_request(request, entry);
}

/* Runs attempts while their answers arrive at once. Returns whether one has set `*verdict`. */
static bool run_async_attempts(struct sen_pending_entry *pending, sen_verdict_t *verdict)
{
    do {
        const sen_verdict_t result =
            sen_decide_with_custom_slots(&pending->request, pending->entry);
        if (result != SEN_VERDICT_PENDING) {
            finish_pending_entry(pending);
            *verdict = result;
            return true;
        }
    } while (send_requests(pending));
    return false;
}

static void resume_async_entry(struct sen_pending_entry *pending)
{
    sen_entry_done_t *done = pending->done;
    void *user = pending->user;
    sen_verdict_t verdict;
    if (run_async_attempts(pending, &verdict))
        done(user, verdict);
}

bool sen_continue_async_entry(struct sen_pending_entry *pending, sen_verdict_t *verdict,
                              sen_entry_done_t *done, void *user)
{
    pending->done = done;
    pending->user = user;
    return send_requests(pending) && run_async_attempts(pending, verdict);
}
