// The first program in C++: it links only if the headers give the functions C linkage.
#include <sentinel/sentinel.h>

#include <cstdio>
#include <memory>

int main(int argc, char **argv)
{
    sen_error_t error = {};
    std::unique_ptr<sen_engine_t, void (*)(sen_engine_t *)> engine(sen_engine_new(nullptr, &error),
                                                                   sen_engine_free);
    if (argc != 2 || !engine || sen_rules_load_file(engine.get(), argv[1], &error) != 0) {
        std::fprintf(stderr, "%s\n", error.message);
        return 1;
    }

    sen_resource_t *orders = sen_resource(engine.get(), "orders");
    for (int call = 0; call < 100; call++) {
        sen_entry_t entry;
        std::puts(sen_entry(orders, nullptr, &entry) == SEN_PASS ? "passed" : "blocked");
        sen_exit(&entry, SEN_SUCCESS);
    }
}
