"""Reading rule files, and reloading them when they change."""

import shutil
import time

from rls.harness import Server, make_descriptor, run_rls
from support.files import create_temp_directory, write_text_file
from support.runner import assert_equal, run_tests


def make_rules(count, domain="shop", key="user"):
    return (
        f"domain: {domain}\ndescriptors:\n"
        f"  - key: {key}\n    rate_limit: {{unit: year, requests_per_unit: {count}}}\n"
    )


def check_rules(text):
    return run_rls("--check", write_text_file(create_temp_directory() / "r.yaml", text))


def test_a_reload_keeps_the_counters_and_the_statistics():
    server = Server(make_rules(5))
    assert_equal(server.get_remaining("user=a", hitsAddend=3), [2])
    with server.expect_reload("loaded 1 rule in 1 domain"):
        server.rules.write_text(make_rules(10))
    assert_equal(server.get_remaining("user=a"), [6])
    assert_equal(
        server.get_metric(
            'ratelimit_service_rate_limit_total_hits{domain="shop",key1="user",key2="",rule="user"}'
        ),
        4,
    )


def test_the_old_rules_survive_invalid_empty_and_missing_files():
    server = Server(make_rules(5))
    for index, break_file in enumerate(
        [
            lambda: write_text_file(server.rules, make_rules(-1)),
            lambda: write_text_file(server.rules, ""),
            server.rules.unlink,
        ]
    ):
        with server.expect_reload("the last valid rules stay"):
            break_file()
        assert_equal(server.get_remaining("user=a"), [4 - index])
    assert "rules.yaml:4: requests_per_unit: must be a whole number" in server.read_log()
    assert_equal(server.get_metric("ratelimit_service_config_load_error"), 3)
    with server.expect_reload():
        write_text_file(server.rules, "domain: shop\ndescriptors: []\n")
    assert_equal(server.get_remaining("user=a"), [None])


NESTED = (
    "domain: shop\ndescriptors:\n  - key: user\n    descriptors:\n      - key: path\n"
    "        rate_limit:\n          unit: year\n          requests_per_unit: 5\n"
)
TRUNCATED_FILES = [
    (NESTED[: NESTED.index(end)] + end, location, fix)
    for end, location, fix in [
        ("shop\n", "1: descriptors", "write descriptors: []"),
        ("\ndescriptors:\n", "1: descriptors", "write descriptors: []"),
        (" descriptors:\n", "4: descriptors", "remove this line"),
        ("rate_limit:\n", "6: rate_limit", "remove this line"),
        ("year\n", "6: requests_per_unit", "write requests_per_unit: 0"),
        ("per_unit:", "6: requests_per_unit", "write requests_per_unit: 0"),
    ]
]


def test_a_truncated_file_loses_no_limit():
    server = Server(NESTED)
    for text, location, fix in TRUNCATED_FILES:
        log_size = len(server.read_log())
        with server.expect_reload("the last valid rules stay"):
            write_text_file(server.rules, text)
        new_log = server.read_log()[log_size:]
        assert (
            f"rules.yaml:{location}: is missing, and the file ends" in new_log and fix in new_log
        ), new_log
    with server.expect_reload("the last valid rules stay"):
        write_text_file(server.rules, make_rules(7) + "    descriptors:\n")
    assert_equal(server.get_remaining(make_descriptor("user=a", "path=b")), [4])


def test_omissions_of_templates_and_generators_load_as_in_ratelimit():
    for text, location, _ in TRUNCATED_FILES:
        status, output = check_rules(text)
        assert status == 0 and f"r.yaml:{location}: is missing, so" in output, (text, output)

    server = Server(make_rules(5))
    zero = "domain: shop\ndescriptors:\n  - key: user\n    rate_limit: {unit: year}\n"
    for text, remaining in [
        (zero + "  - key: path\n    rate_limit:\n", 0),
        (zero, 0),
        (zero + "---\ndomain: unused\n", 0),
        ("domain: shop\n---\ndomain: unused\n", None),
    ]:
        with server.expect_reload():
            write_text_file(server.rules, text)
        assert_equal(server.get_remaining("user=a"), [remaining])


def test_a_file_is_not_read_while_it_is_being_written():
    server = Server(make_rules(5))
    with server.expect_reload(), server.rules.open("w") as file:
        file.write("domain: shop\n")
        file.flush()
        time.sleep(1)
        assert_equal(server.get_remaining("user=a"), [4])
        file.write(make_rules(9).split("\n", 1)[1])
    assert_equal(server.get_remaining("user=a"), [7])


def test_a_directory_holds_many_domains_in_both_formats():
    directory = create_temp_directory()
    write_text_file(directory / "a.yaml", make_rules(5) + "---\n" + make_rules(6, "second"))
    write_text_file(
        directory / "team/b",
        "domain: old\ndescriptors: [{resources: [{key: k, value: v}], count: 8}]",
    )
    for ignored in (".a.yaml.swp", "a.yaml~"):
        write_text_file(directory / ignored, "not: [rules")
    server = Server(directory)
    assert_equal(
        [
            server.get_remaining("user=a"),
            server.get_remaining("user=a", domain="second"),
            server.get_remaining("k=v", domain="old"),
        ],
        [[4], [5], [7]],
    )
    with server.expect_reload():
        write_text_file(
            directory / "c.json",
            '{"domain": "new", "descriptors": [{"key": "k", "rate_limit": '
            '{"unit": "year", "requests_per_unit": 2}}]}',
        )
    assert_equal(server.get_remaining("k=v", domain="new"), [1])
    with server.expect_reload():
        (directory / "a.yaml").unlink()
    assert_equal(server.get_remaining("user=a"), [None])


def test_a_config_map_is_followed_through_its_links():
    root = create_temp_directory()
    directory = root / "ratelimit/config"
    write_text_file(directory / "..first/r.yaml", make_rules(5))
    (directory / "..data").symlink_to("..first")
    (directory / "r.yaml").symlink_to("..data/r.yaml")
    server = Server(None, RUNTIME_ROOT=root, RUNTIME_SUBDIRECTORY="ratelimit", DEBUG_PORT=0)
    assert_equal(server.get_remaining("user=a"), [4])
    with server.expect_reload():
        write_text_file(directory / "..second/r.yaml", make_rules(50))
        (directory / "..new").symlink_to("..second")
        (directory / "..new").rename(directory / "..data")
        shutil.rmtree(directory / "..first")
    assert_equal(server.get_remaining("user=a"), [48])


def test_an_empty_directory_may_be_filled_but_not_emptied():
    directory = create_temp_directory()
    assert_equal(run_rls("--check", directory)[0], 1)
    server = Server(directory, HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED="true")
    assert_equal(server.get_health(), "NOT_SERVING")
    write_text_file(directory / "r.yaml", make_rules(5))
    server.wait_until(lambda: server.get_health() == "SERVING")
    with server.expect_reload("holds no rule file"):
        (directory / "r.yaml").unlink()
    assert_equal(server.get_remaining("user=a"), [4])


def test_files_share_a_domain_only_with_merge_domain_config():
    directory = create_temp_directory()
    write_text_file(directory / "a.yaml", make_rules(5))
    write_text_file(directory / "b.yaml", make_rules(7, key="ip"))
    status, output = run_rls("--check", directory)
    assert (
        status == 1 and f'b.yaml:1: domain: "shop" is also defined at {directory}/a.yaml' in output
    )
    assert_equal(
        Server(directory, MERGE_DOMAIN_CONFIG="true").get_remaining("user=a", "ip=b"), [4, 6]
    )


def test_each_error_names_its_location_and_cause():
    limit = "{key: k, rate_limit: {%s}}"
    deep = "{resources: [%s], count: 1}" % ", ".join(["{key: k, value: v}"] * 33)
    for item, cause in [
        ("{value: v}", "key: is required"),
        ("{key: k}, {key: k}", 'key "k" with value "" is also at'),
        ("{key: k, ratelimit: {}}", "ratelimit: unknown key; did you mean rate_limit?"),
        ("{key: k, key: j}", "key: duplicate key"),
        ("{key: [k]}", "key: expected a single value, got a list"),
        ("{key: k, descriptors: {key: j}}", "descriptors: expected a list, got a mapping"),
        ("k", "expected a mapping, got a single value"),
        ("{key: k, value: v, share_threshold: true}", "share_threshold: needs a value with a *"),
        ("{key: k, value_to_metric: maybe}", "value_to_metric: must be true or false"),
        (limit % "unit: fortnight, requests_per_unit: 1", "unit: must be second, minute"),
        (limit % "unit: day, unlimited: true", "unit: cannot go with unlimited"),
        (limit % "unit: day, requests_per_unit: 1.5", "requests_per_unit: must be a whole"),
        (limit % "unit: day, requests_per_unit: 4294967296", "requests_per_unit: must be a whole"),
        (limit % "unlimited: true, replaces: [{name: ''}]", "name: is required in replaces"),
        (limit % "unlimited: true, name: a, replaces: [{name: a}]", "replaces: names its own"),
        ("{resources: [{key: k, value: v}]}", "count: is required"),
        ("{resources: [{key: k, value: v}], count: -1}", "count: must be a number >= 0, got -1"),
        ("{resources: [{key: k}], count: 1}", "value: is required"),
        ("{resources: [], count: 1}", "resources: must list at least one"),
        ("{resources: [{key: k, value: v}], count: 1}, {key: k}", "count: is required"),
        (deep, "a descriptor has at most 32 entries"),
    ]:
        status, output = check_rules(f"domain: d\ndescriptors: [{item}]\n")
        assert status == 1 and f"r.yaml:2: {cause}" in output, (item, output)
    for text, cause in [
        ("descriptors: []", "r.yaml:1: domain: is required"),
        ("# nothing\n", "r.yaml:1: is empty"),
        ("domain: d\n\tdescriptors:", "r.yaml:2: invalid YAML"),
        ("a: " + "[" * 1000, "nested more than"),
    ]:
        status, output = check_rules(text)
        assert status == 1 and cause in output, (text, output)


def test_a_limit_at_the_wrong_level_is_an_error():
    for text, key in [
        (
            "descriptors: [{key: k, rate_limit: , unit: day, requests_per_unit: 1}]",
            "requests_per_unit",
        ),
        ("rate_limit: {unit: day, requests_per_unit: 1}\ndescriptors: [{key: k}]", "rate_limit"),
        ("descriptors: [{key: k, rate_limit: {unlimited: true, descriptors: []}}]", "descriptors"),
    ]:
        status, output = check_rules(f"domain: d\n{text}\n")
        assert status == 1 and f"r.yaml:2: {key}: is at the wrong level" in output, output


def test_what_the_other_servers_ignore_is_a_warning():
    for item, cause in [
        (
            "{key: k, rate_limit: {unlimited: true, shadow_mode: true}}",
            "shadow_mode: is ignored here; it belongs in a descriptor",
        ),
        ("{resources: [{key: k, value: v}], count: 1, note: x}", "note: is ignored"),
        ("&a {resources: [{key: k, value: v}], count: 1}, *a", "resources: are those of an"),
    ]:
        status, output = check_rules(f"domain: d\ndescriptors: [{item}]\n")
        assert status == 0 and f"r.yaml:2: {cause}" in output and "1 rule" in output, output


def test_many_small_files_cannot_add_up_to_more_than_the_limit():
    nested = "[" + ", ".join(f"{{key: k{i}}}" for i in range(200)) + "]"
    for field, shared in [
        ("descriptors", nested),
        ("metadata", f"{{a: {nested}}}"),
        ("value", "v" * 100000),
    ]:
        directory = create_temp_directory()
        listed = [
            f"{{key: k{i}, rate_limit: {{unlimited: true}}, {field}: "
            f"{'*it' if i else '&it ' + shared}}}"
            for i in range(200)
        ]
        for name in "abcdefgh":
            write_text_file(directory / name, f"domain: {name}\ndescriptors: [{', '.join(listed)}]")
        assert_equal(run_rls("--check", directory / "a")[0], 0)
        status, output = run_rls("--check", directory)
        assert status == 1 and output.count("error") == 2, output
        assert ":2: the files hold more than 200000 descriptors" in output, output


def test_metadata_over_the_item_limit_is_invalid_and_is_not_retried():
    server = Server(make_rules(5))
    values = f"&values [{', '.join(['1'] * 1000)}]" + ", *values" * 200
    with server.expect_reload("the last valid rules stay"):
        write_text_file(server.rules, make_rules(7) + f"    metadata: {{a: [{values}]}}\n")
    time.sleep(1)  # four polls
    log = server.read_log()
    assert "the rules are invalid" in log and "out of memory" not in log, log
    assert_equal(log.count("the files hold more than 200000"), 1)


def test_invalid_rules_prevent_startup():
    status, output = run_rls("--rules", create_temp_directory() / "none.yaml")
    assert status == 1 and "none.yaml: No such file" in output, output


def test_the_examples_are_valid():
    assert_equal(run_rls("--check", "examples/envoy/rules.yaml")[0], 0)


run_tests(globals())
