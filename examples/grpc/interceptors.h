/*
 * Unary interceptors for gRPC servers and clients. They wrap a handler or a stub's call, because
 * grpc::experimental::Interceptor cannot block a call on a server or retry one on a client.
 */
#ifndef EXAMPLES_GRPC_INTERCEPTORS_H
#define EXAMPLES_GRPC_INTERCEPTORS_H

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>

#include <grpcpp/grpcpp.h>
#include <sentinel/sentinel.h>

namespace guarded
{

using Deadline = std::chrono::system_clock::time_point;

/* Runs `handler` if the call passes. Its argument can be the parent of nested calls. */
grpc::Status serve_call(sen_resource_t *method, grpc::ServerContext &context,
                        const std::function<grpc::Status(const sen_entry_t &)> &handler);

/* One call from a client, with its retries. */
class Call
{
  public:
    Call(sen_resource_t *method, std::string origin);

    /* Makes up to three attempts, each guarded and each with a new context for `invoke`. */
    grpc::Status run(Deadline deadline,
                     const std::function<grpc::Status(grpc::ClientContext &)> &invoke);

    /* Cancels the attempt in flight, the delay before a retry, or a later run(). Thread-safe. */
    void cancel();

    int get_attempt_count() const;

  private:
    int run_attempt();
    bool wait_before_retry();

    sen_resource_t *const method_;
    const std::string origin_;
    Deadline deadline_;
    std::function<grpc::Status(grpc::ClientContext &)> invoke_;
    grpc::Status status_;
    int attempt_count_ = 0;
    std::chrono::milliseconds retry_delay_{}; /* negative: do not retry */

    std::mutex mutex_; /* protects cancelled_ and context_ */
    std::condition_variable cancellation_;
    bool cancelled_ = false;
    std::unique_ptr<grpc::ClientContext> context_;
};

} // namespace guarded

#endif
