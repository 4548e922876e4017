/*
 * gRPC calls to a worker of sentinel-rls. An input is a series of steps that the client encodes as
 * frames, because nghttp2 would reject most random bytes. A closed connection must leak nothing.
 */
#include "fuzz.h"
#include "grpc_client.h"
#include "rls.h"

static const char rules[] = "domain: shop\n"
                            "descriptors:\n"
                            "- {key: user, rate_limit: {unit: second, requests_per_unit: 3}}\n"
                            "- key: path\n"
                            "  value: /a/*\n"
                            "  detailed_metric: true\n"
                            "  metadata: {tags: [1, a]}\n"
                            "  rate_limit: {unit: day, requests_per_unit: 1000}\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct rls_service service;
    static struct rls_worker *worker;
    static struct grpc_client client;

    if (!worker) {
        require(open_service(&service, &(sen_file_t){ "shop.yaml", rules, strlen(rules) }, 1));
        worker = sen_rls_worker_start(&service, nullptr);
        require(worker);
    }
    encode_steps(&client, data, size);
    require(exchange_frames(worker, &client));
    return 0;
}
