/* Startup and shutdown code that the example server and client share. */
#ifndef EXAMPLES_GRPC_PROGRAM_H
#define EXAMPLES_GRPC_PROGRAM_H

#include <csignal>
#include <err.h>
#include <iostream>
#include <memory>

#include <sentinel/sentinel.h>

constexpr char count_method[] = "/shop.Warehouse/Count";

using Engine = std::unique_ptr<sen_engine_t, decltype(&sen_engine_free)>;

inline Engine create_engine(const char *path)
{
    sen_error_t error;
    Engine engine(sen_engine_new(nullptr, &error), sen_engine_free);

    if (!engine || sen_rules_load_file(engine.get(), path, &error) != 0)
        errx(1, "%s", error.message);
    return engine;
}

/* Blocks SIGINT and SIGTERM for wait(). Construct it before gRPC starts its threads. */
class StopSignal
{
  public:
    StopSignal()
    {
        sigemptyset(&signals_);
        sigaddset(&signals_, SIGINT);
        sigaddset(&signals_, SIGTERM);
        pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    }

    void wait() const
    {
        int signal_number;
        sigwait(&signals_, &signal_number);
    }

  private:
    sigset_t signals_{};
};

inline void print_stats(const Engine &engine, sen_scope_t scope)
{
    auto print = [](void *, const sen_stats_row_t *row) {
        const sen_stats_t &stats = row->stats;

        std::cout << (*row->origin ? row->origin : row->resource) << ": " << stats.passes
                  << " passed, " << stats.blocks << " blocked, " << stats.errors << " failed, "
                  << stats.passes - stats.completions - stats.in_flight << " cancelled\n";
    };
    sen_stats_each(engine.get(), scope, count_method, print, nullptr);
}

#endif
