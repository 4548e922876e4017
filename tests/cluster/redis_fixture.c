/* Starting Redis servers in each topology, and attaching engines to them. */
#include "redis_fixture.h"

#define MAX_MEMBERS 32

struct redis_deployment deployment;

static sen_engine_t *member_engines[MAX_MEMBERS];

int set_up_deployment(void **state)
{
    deployment = (struct redis_deployment){ .options.timeout_ms = 30000 };
    return set_up(state);
}

int tear_down_deployment(void **state)
{
    for (int i = 0; i < MAX_SERVERS; i++)
        kill_process(&deployment.servers[i]);
    for (int i = 0; i < MAX_MEMBERS; i++)
        free_member(member_engines[i]);
    return tear_down(state);
}

void start_server(int index, const char *arguments)
{
    kill_process(&deployment.servers[index]);
    if (!deployment.ports[index])
        deployment.ports[index] = reserve_port();
    deployment.servers[index] = start_server_process(deployment.ports[index], "redis.log",
                                                     "redis-server %s --bind 127.0.0.1 --port %d",
                                                     arguments, deployment.ports[index]);
    if (!deployment.url[0])
        set_url("redis://127.0.0.1:%d", deployment.ports[index]);
}

const char *run_cli(int index, const char *format, ...)
{
    char command[1024];
    va_list args;

    va_start(args);
    vsnprintf(command, sizeof command, format, args);
    va_end(args);
    const struct command_result result =
        run_command("redis-cli -p %d %s", deployment.ports[index], command);
    if (result.status != 0)
        fail_msg("redis-cli %s: exit status %d: %s", command, result.status, result.stderr_text);
    return result.stdout_text;
}

void start_sentinel(const char *sentinel_settings)
{
    char text[512];

    start_server(0, "--repl-diskless-sync-delay 0");
    snprintf(text, sizeof text, "--replicaof 127.0.0.1 %d", deployment.ports[0]);
    start_server(1, text);
    wait_until(cli_output_contains("master_link_status:up", 1, "INFO replication"));
    snprintf(text, sizeof text,
             "sentinel monitor main 127.0.0.1 %d 1\nsentinel down-after-milliseconds main 1000\n"
             "sentinel failover-timeout main 3000\n%s\n",
             deployment.ports[0], sentinel_settings);
    write_text_file("sentinel.conf", text);
    start_server(2, "sentinel.conf --sentinel");
    /* Nothing listens on the first port. */
    set_url("redis+sentinel://127.0.0.1:%d,127.0.0.1:%d/main", reserve_port(), deployment.ports[2]);
}

void start_cluster(bool has_replicas)
{
    const int count = has_replicas ? 6 : 3;
    int bus_ports[6];
    char text[256];

    for (int i = 0; i < count; i++) {
        bus_ports[i] = reserve_port();
        snprintf(text, sizeof text,
                 "--cluster-enabled yes --cluster-config-file nodes%d.conf --cluster-port %d "
                 "--cluster-node-timeout %d --cluster-require-full-coverage no "
                 "--repl-diskless-sync-delay 0 --dbfilename %d.rdb",
                 i, bus_ports[i], has_replicas ? 1000 : 15000, i);
        start_server(i, text);
        run_cli(i, "CLUSTER SET-CONFIG-EPOCH %d", i + 1);
        if (i < 3)
            run_cli(i, "CLUSTER ADDSLOTSRANGE %d %d", i * 16384 / 3, (i + 1) * 16384 / 3 - 1);
        for (int other = 0; other < i; other++)
            run_cli(i, "CLUSTER MEET 127.0.0.1 %d %d", deployment.ports[other], bus_ports[other]);
    }
    for (int i = 3; i < count; i++) {
        snprintf(text, sizeof text, "%.40s", run_cli(i - 3, "CLUSTER MYID"));
        wait_until(cli_output_contains("OK", i, "CLUSTER REPLICATE %s", text));
        wait_until(cli_output_contains("master_link_status:up", i, "INFO replication"));
    }
    for (int i = 0; i < count; i++)
        wait_until(cli_output_contains("cluster_state:ok\r\ncluster_slots_assigned:16384", i,
                                       "CLUSTER INFO"));
    set_url("redis+cluster://127.0.0.1:%d,127.0.0.1:%d", deployment.ports[0], deployment.ports[1]);
}

void load_rules(sen_engine_t *member, const char *rules)
{
    assert_ok(sen_rules_load_text(member, rules, strlen(rules), SEN_YAML, &error));
}

sen_engine_t *add_member(const char *rules)
{
    sen_engine_t **member = member_engines;

    while (*member)
        assert_true(++member < member_engines + MAX_MEMBERS);
    *member = create_logging_engine("shop");
    load_rules(*member, rules);
    assert_ok(sen_cluster_use_redis_with(*member, deployment.url, &deployment.options, &error));
    return *member;
}

void free_member(sen_engine_t *member)
{
    for (int i = 0; i < MAX_MEMBERS; i++)
        if (member_engines[i] == member)
            member_engines[i] = nullptr;
    sen_engine_free(member);
}

void add_members(sen_engine_t **members, unsigned count, const char *rules)
{
    for (unsigned i = 0; i < count; i++)
        members[i] = add_member(rules);
    for (unsigned i = 0; i < count; i++)
        wait_until(get_cluster_status(members[i]).members == count &&
                   !get_cluster_status(members[i]).degraded);
}

sen_cluster_status_t get_cluster_status(sen_engine_t *member)
{
    sen_cluster_status_t status;
    sen_cluster_status(member, &status);
    return status;
}

unsigned count_passes(sen_engine_t *member, const sen_call_t *call, unsigned call_count)
{
    sen_resource_t *api = sen_resource(member, "api");
    unsigned passed = 0;

    while (call_count-- > 0) {
        sen_entry_t entry;
        passed += sen_entry(api, call, &entry) == SEN_PASS;
        sen_exit(&entry, SEN_SUCCESS);
    }
    return passed;
}

unsigned count_round_robin_passes(sen_engine_t **members, unsigned count, unsigned call_count)
{
    unsigned passed = 0;

    for (unsigned i = 0; i < call_count * count; i++)
        passed += count_passes(members[i % count], nullptr, 1);
    return passed;
}
