/*
 * A gRPC client that guards its calls with sen_guard_call. It queries each ITEM in order, and
 * Ctrl-C cancels the remaining calls.
 * Usage: grpc-client RULES ADDRESS ORIGIN DEADLINE-MS ITEM...
 */
#include <deque>
#include <thread>

#include "interceptors.h"
#include "program.h"
#include "warehouse.grpc.pb.h"

namespace
{

void query_item(shop::Warehouse::Stub &stub, guarded::Call &call, const char *name,
                std::chrono::milliseconds timeout)
{
    shop::Item item;
    shop::Stock stock;

    item.set_name(name);
    grpc::Status status =
        call.run(std::chrono::system_clock::now() + timeout,
                 [&](grpc::ClientContext &context) { return stub.Count(&context, item, &stock); });

    std::cout << name << ": ";
    if (status.ok())
        std::cout << stock.count() << " in stock";
    else
        std::cout << "status " << status.error_code() << ", " << status.error_message();
    std::cout << " (attempts: " << call.get_attempt_count() << ")" << std::endl;
}

} // namespace

int main(int argc, char **argv)
{
    char *end = nullptr;
    std::chrono::milliseconds timeout(argc >= 6 ? std::strtol(argv[4], &end, 10) : 0);

    if (timeout.count() <= 0 || timeout > std::chrono::hours(24) || *end)
        errx(2, "usage: grpc-client RULES ADDRESS ORIGIN DEADLINE-MS ITEM...");
    StopSignal stop;
    Engine engine = create_engine(argv[1]);
    sen_resource_t *count_resource = sen_resource(engine.get(), count_method);
    auto stub =
        shop::Warehouse::NewStub(grpc::CreateChannel(argv[2], grpc::InsecureChannelCredentials()));

    std::deque<guarded::Call> calls;
    for (int i = 5; i < argc; i++)
        calls.emplace_back(count_resource, argv[3]);
    std::thread canceller([&] {
        stop.wait();
        for (guarded::Call &call : calls)
            call.cancel();
    });

    char **name = argv + 5;
    for (guarded::Call &call : calls)
        query_item(*stub, call, *name++, timeout);

    pthread_kill(canceller.native_handle(), SIGINT); /* makes stop.wait() return */
    canceller.join();
    print_stats(engine, SEN_BY_RESOURCE);
}
