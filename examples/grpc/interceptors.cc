/* Converts origins, deadlines, status codes and verdicts between gRPC and libsentinel. */
#include "interceptors.h"

#include <algorithm>
#include <charconv>

namespace guarded
{
namespace
{

using std::chrono::milliseconds;
using std::chrono::system_clock;

/* Any client can claim any origin here. Across a trust boundary, use its TLS identity. */
constexpr char origin_key[] = "x-origin";
/* gRPC's own retry policies also honour this trailer. A negative value means: do not retry. */
constexpr char pushback_key[] = "grpc-retry-pushback-ms";
constexpr int max_attempts = 3;
constexpr milliseconds first_backoff{ 50 };

grpc::string_ref find_metadata(const std::multimap<grpc::string_ref, grpc::string_ref> &metadata,
                               const char *key)
{
    auto found = metadata.find(key);
    return found == metadata.end() ? grpc::string_ref() : found->second;
}

/* Sets max_wait_ns, so that a call that would still be queued at `deadline` is blocked at once. */
sen_call_t make_call(Deadline deadline)
{
    std::chrono::nanoseconds remaining = deadline - system_clock::now();
    sen_call_t call{};

    /* At least 1, because 0 means no limit. */
    call.max_wait_ns = static_cast<uint64_t>(std::max<int64_t>(remaining.count(), 1));
    return call;
}

/* Only server faults count as failures in a breaker. An invalid request does not. */
sen_outcome_t classify_status(grpc::StatusCode code)
{
    switch (code) {
    case grpc::CANCELLED:
        return SEN_CANCELLED;
    case grpc::UNKNOWN:
    case grpc::DEADLINE_EXCEEDED:
    case grpc::INTERNAL:
    case grpc::UNAVAILABLE:
    case grpc::DATA_LOSS:
        return SEN_FAILURE;
    default:
        return SEN_SUCCESS;
    }
}

grpc::Status make_blocked_status(sen_verdict_t verdict, const std::string &side)
{
    std::string message = "blocked by the " + side + ": " + sen_verdict_name(verdict);

    if (verdict == SEN_BLOCK_AUTHORITY)
        return { grpc::PERMISSION_DENIED, message };
    if (verdict == SEN_BLOCK_FLOW || verdict == SEN_BLOCK_PARAM)
        return { grpc::RESOURCE_EXHAUSTED, message };
    return { grpc::UNAVAILABLE, message };
}

} // namespace

grpc::Status serve_call(sen_resource_t *method, grpc::ServerContext &context,
                        const std::function<grpc::Status(const sen_entry_t &)> &handler)
{
    grpc::string_ref origin = find_metadata(context.client_metadata(), origin_key);
    sen_call_t call = make_call(context.deadline());

    call.inbound = true;
    call.origin = origin.empty() ? nullptr : origin.data(); /* not NUL-terminated */
    call.origin_length = origin.size();

    SEN_GUARD(guard, method, &call);
    if (guard.verdict != SEN_PASS) {
        uint32_t ms = guard.entry.retry_after_ms;
        context.AddTrailingMetadata(pushback_key,
                                    ms == SEN_RETRY_NEVER ? "-1" : std::to_string(ms));
        return make_blocked_status(guard.verdict, "server");
    }
    grpc::Status status = handler(guard.entry);
    guard.outcome = context.IsCancelled() ? SEN_CANCELLED : classify_status(status.error_code());
    return status;
}

Call::Call(sen_resource_t *method, std::string origin) : method_(method), origin_(std::move(origin))
{
}

grpc::Status Call::run(Deadline deadline,
                       const std::function<grpc::Status(grpc::ClientContext &)> &invoke)
{
    sen_handlers_t handlers{};

    handlers.user = this;
    handlers.work = [](void *self, const sen_entry_t *) {
        return static_cast<Call *>(self)->run_attempt();
    };
    handlers.classify = [](void *, int code) {
        return classify_status(static_cast<grpc::StatusCode>(code));
    };
    handlers.on_block = [](void *self, sen_verdict_t verdict, const sen_entry_t *) {
        static_cast<Call *>(self)->status_ = make_blocked_status(verdict, "client");
        return SEN_REFUSED;
    };

    deadline_ = deadline;
    invoke_ = invoke;
    for (;;) {
        sen_call_t call = make_call(deadline_);
        int code = sen_guard_call(method_, &call, &handlers);

        /* A call that the client's own rules block is not retried, so a breaker stops retries. */
        if ((code != grpc::UNAVAILABLE && code != grpc::RESOURCE_EXHAUSTED) || !wait_before_retry())
            return status_;
    }
}

int Call::run_attempt()
{
    {
        std::lock_guard lock(mutex_);
        context_ = std::make_unique<grpc::ClientContext>();
        context_->set_deadline(deadline_);
        context_->AddMetadata(origin_key, origin_);
        if (cancelled_)
            context_->TryCancel();
    }
    status_ = invoke_(*context_);

    grpc::string_ref pushback = find_metadata(context_->GetServerTrailingMetadata(), pushback_key);
    int64_t ms = first_backoff.count() << attempt_count_++;
    std::from_chars(pushback.begin(), pushback.end(), ms);
    retry_delay_ = milliseconds(ms);
    return status_.error_code();
}

bool Call::wait_before_retry()
{
    auto remaining = std::chrono::duration_cast<milliseconds>(deadline_ - system_clock::now());

    if (attempt_count_ == max_attempts || retry_delay_.count() < 0 || retry_delay_ >= remaining)
        return false;

    std::unique_lock lock(mutex_);
    if (!cancellation_.wait_for(lock, retry_delay_, [this] { return cancelled_; }))
        return true;
    status_ = grpc::Status::CANCELLED;
    return false;
}

void Call::cancel()
{
    std::lock_guard lock(mutex_);

    cancelled_ = true;
    if (context_)
        context_->TryCancel();
    cancellation_.notify_all();
}

int Call::get_attempt_count() const
{
    return attempt_count_;
}

} // namespace guarded
