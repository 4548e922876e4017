"""Rule documents just past each limit, in the forms that are most expensive to parse.

Each generator takes the maximum size in bytes, and exceeds its limit as late as possible.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

MIB = 1 << 20
MAX_TEXT_SIZE = 64 * MIB
MAX_VALUES = 3_500_000
MAX_RULES = 200_000
MAX_AUTHORITY_SIZE = 16 * MIB

FIELDS = {
    "count": 1,
    "grade": 1,
    "limitApp": "default",
    "strategy": 0,
    "controlBehavior": 0,
    "warmUpPeriodSec": 10,
    "maxQueueingTimeMs": 500,
    "clusterMode": False,
}


class OversizedInput(NamedTuple):
    make: Callable[[int], str]
    error_pattern: str  # a regular expression for the error message


INPUTS = {}  # by file name


def register_input(error_pattern, suffixes=("json", "yaml")):
    """Registers a generator. Most serve both formats, because JSON is also valid YAML."""

    def register(make):
        INPUTS.update(
            {
                f"{make.__name__.removeprefix('make_')}.{suffix}": OversizedInput(
                    make, error_pattern
                )
                for suffix in suffixes
            }
        )
        return make

    return register


def format_array(items):
    return "[" + ",".join(items) + "]"


def format_rules(max_size, count=MAX_RULES - 1, **fields):
    """Returns up to `count` valid rules, with names padded so that they fill `max_size`."""
    tail = json.dumps({**FIELDS, **fields}, separators=(",", ":"))[1:]
    min_rule_size = len(tail) + 24
    count = min(
        count, (max_size - 65536) // min_rule_size, MAX_VALUES // (len(FIELDS) + len(fields) + 3)
    )
    padding = "x" * min(1000, (max_size - 65536) // count - min_rule_size)
    return [f'{{"resource":"{n:07}{padding}",{tail}' for n in range(count)]


def append_to_full_document(max_size, *last):
    rules = format_rules(max_size - sum(map(len, last)), MAX_RULES - len(last))
    return '{"flow":' + format_array([*rules, *last]) + "}"


def format_nested_array(value, count):
    whole, rest = divmod(count, MAX_RULES)
    return format_array(
        [format_array([value] * MAX_RULES)] * whole + [format_array([value] * rest)]
    )


@register_input("MiB|413")
def make_one_byte_too_many(max_size):
    return append_to_full_document(max_size).ljust(max_size + 1)


@register_input("values")
def make_tiny_numbers(max_size):
    return format_nested_array("0", MAX_VALUES)


@register_input("values")
def make_tiny_objects(max_size):
    return format_nested_array("{}", MAX_VALUES)


@register_input("values")
def make_values_nested_deep(max_size):
    return "[" * 62 + format_nested_array("0", MAX_VALUES) + "]" * 62


@register_input("values", ["yaml"])
def make_anchors(max_size):
    return "".join(
        "- " + format_array(f"&{n:x} 0" for n in range(start, start + MAX_RULES // 2)) + "\n"
        for start in range(0, MAX_VALUES // 3 + 1, MAX_RULES // 2)
    )


@register_input("values", ["yaml"])
def make_empty_documents(max_size):
    return "---\n" * (MAX_VALUES + 1)


@register_input("values", ["yaml"])
def make_aliases_of_aliases(max_size):
    return "- &a x\n" + "- &b [*a, *a, *a]\n- &a [*b, *b, *b]\n" * 20


@register_input("MiB of text", ["yaml"])
def make_aliases_of_text(max_size):
    return "- &a " + "x" * MIB + "\n" + "- *a\n" * (MAX_TEXT_SIZE // MIB)


@register_input("merged", ["yaml"])
def make_merged_keys(max_size):
    keys = ", ".join(f"{'k' * 200}{n:05}: 0" for n in range(10_100))
    return f"x-a: &a {{{keys}}}\nx-b: {{<<: *a}}\n"


@register_input("%TAG", ["yaml"])
def make_tag_lines(max_size):
    return "".join(f"%TAG !t{n}! tag:{n}\n" for n in range(101)) + "---\nflow: []\n"


@register_input(r"more than \d+ rules")
def make_one_rule_too_many(max_size):
    rules = format_rules(max_size - 2 * MIB)
    last_rule = '{"count":1,"resources":' + format_array(
        f'"{n}"' for n in range(MAX_RULES + 1 - len(rules))
    )
    return '{"flow":' + format_array([*rules, last_rule + "}"]) + "}"


@register_input(r"more than \d+ rules", ["yaml"])
def make_one_merged_rule_too_many(max_size):
    base = json.dumps({"count": 1, "limitApp": "web"})
    return (
        f"x-base: &b {base}\nflow:\n"
        + "".join(f"- <<: *b\n  resource: r{n}\n" for n in range(MAX_RULES))
        + "system: [{qps: 1}]\n"
    )


@register_input(r"more than \d+ rules")
def make_one_pattern_too_many(max_size):
    patterns = (
        f'{{"resource":"{n}(?:[a-z]+/\\\\d){{99}}","regex":true,"count":1}}'
        for n in range(MAX_RULES)
    )
    return '{"flow":' + format_array(patterns) + ',"system":[{"qps":1}]}'


@register_input("MiB of them")
def make_items_times_resources(max_size):
    items = format_array(f'{{"object":"{n}","count":1}}' for n in range(MAX_RULES // 2))
    return (
        '{"param":[{"paramIdx":0,"count":1,"paramFlowItemList":'
        + items
        + ',"resources":'
        + format_array(f'"{n}"' for n in range(1000))
        + "}]}"
    )


@register_input("entries")
def make_one_entry_too_many(max_size):
    return (
        append_to_full_document(max_size - MIB)[:-1]
        + ',"x-more":'
        + format_array(["0"] * (MAX_RULES + 1))
        + "}"
    )


@register_input("levels")
def make_one_level_too_many(max_size):
    return append_to_full_document(max_size, "[" * 63 + "]" * 63)


@register_input("128 keys")
def make_one_key_too_many(max_size):
    return append_to_full_document(max_size, json.dumps({f"zz{n}": 0 for n in range(129)}))


@register_input("256 unknown keys")
def make_one_unknown_key_too_many(max_size):
    return append_to_full_document(
        max_size, *(f'{{"resource":"a","count":1,"zz{n}":0}}' for n in range(257))
    )


@register_input("unknown keys around", ["json"])
def make_unknown_keys_around_the_rules(max_size):
    return json.dumps({f"{'z' * (max_size // 11_000)}{n}": 0 for n in range(10_001)})


@register_input("1025 bytes")
def make_a_name_too_long(max_size):
    return append_to_full_document(max_size, json.dumps({"resource": "x" * 1025, "count": 1}))


@register_input("16 MiB")
def make_a_name_of_the_maximum_text_size(max_size):
    return json.dumps({"flow": [{"resource": "x" * (max_size - 100), "count": 1}]})


@register_input("16 MiB|413")
def make_an_authority_list_too_long(max_size):
    return json.dumps(
        {"authority": [{"resource": "a", "limitApp": "a," * (MAX_AUTHORITY_SIZE // 2) + "a"}]}
    )


@register_input("must be|cannot tell|expected")
def make_many_objects_that_are_not_rules(max_size):
    return format_nested_array("{}", MAX_VALUES - 100)


@register_input("invalid JSON", ["json"])
def make_a_late_syntax_error(max_size):
    return append_to_full_document(max_size, "{1}")


def generate_inputs(names, suffix="", max_size=MAX_TEXT_SIZE):
    """Yields the file name, text and error pattern of each of `names` that ends in `suffix`."""
    return (
        (name, INPUTS[name].make(max_size), INPUTS[name].error_pattern)
        for name in names
        if name.endswith(suffix)
    )
