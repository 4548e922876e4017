/*
 * A gRPC server on loopback that guards its handler with SEN_GUARD.
 * Usage: grpc-server RULES PORT (0 selects a free port)
 */
#include <thread>

#include "interceptors.h"
#include "program.h"
#include "warehouse.grpc.pb.h"

namespace
{

grpc::Status count_stock(const grpc::ServerContext &context, const shop::Item &item,
                         shop::Stock &stock)
{
    if (item.name() == "broken")
        return { grpc::UNAVAILABLE, "the shelf is broken" };
    if (item.name() == "slow") {
        std::cout << "searching" << std::endl;
        while (!context.IsCancelled())
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
        return grpc::Status::CANCELLED;
    }
    stock.set_count(42);
    return grpc::Status::OK;
}

class Warehouse final : public shop::Warehouse::Service
{
  public:
    explicit Warehouse(sen_engine_t *engine) : count_resource_(sen_resource(engine, count_method))
    {
    }

    grpc::Status Count(grpc::ServerContext *context, const shop::Item *item,
                       shop::Stock *stock) override
    {
        return guarded::serve_call(count_resource_, *context, [&](const sen_entry_t &) {
            return count_stock(*context, *item, *stock);
        });
    }

  private:
    sen_resource_t *count_resource_;
};

} // namespace

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: grpc-server RULES PORT");
    StopSignal stop;
    Engine engine = create_engine(argv[1]);
    Warehouse warehouse(engine.get());
    grpc::ServerBuilder builder;
    int port = 0;

    builder.AddListeningPort(std::string("127.0.0.1:") + argv[2], grpc::InsecureServerCredentials(),
                             &port);
    builder.RegisterService(&warehouse);
    std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
    if (!server)
        errx(1, "cannot listen on port %s", argv[2]);
    std::cout << "listening on 127.0.0.1:" << port << std::endl;

    stop.wait();
    server->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
    server->Wait();
    print_stats(engine, SEN_BY_ORIGIN);
}
