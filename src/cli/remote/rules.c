/* sentinelctl rules get and set: the rules of a running service, as a rule file. */
#include "cli/remote/client.h"
#include "cli/rule_file.h"
#include "document/json_text.h"

struct rules_options {
    struct sen_rest_client client;
    sen_kind_t kind;
    sen_format_t format;
    const char *source; /* or NULL */
    bool force;
};

/* `get` writes these keys so that `set` can detect a conflict. Rule parsers ignore "x-" keys. */
#define REVISION_KEY "x-revision"
#define SOURCE_KEY "x-source"

/* Returns the response of /rules, or prints an error and returns NULL. */
static json_t *request_rules(const struct rules_options *options, const char *method,
                             const char *body)
{
    const char *source = options->source && *options->source ? options->source : nullptr;
    const struct sen_rest_request rest_request = {
        method, "rules", { { "limit", body ? "0" : nullptr }, { "source", source } }, body
    };
    return sen_rest_send_request(&options->client, &rest_request);
}

/* Prints the rules of `kind` as one member of the document. */
static void print_kind(const struct rules_options *options, const sen_rules_t *rules,
                       sen_kind_t kind)
{
    char *text = sen_cli_check_alloc(sen_rules_write(rules, kind, options->format, nullptr));
    const char *name = sen_kind_name(kind);

    if (options->format == SEN_YAML) {
        printf("%s:%c%s", name, *text == '[' ? ' ' : '\n', text);
    } else {
        const char *separator = "";
        char *rest = nullptr;
        printf(",\n  \"%s\": ", name);
        for (char *line = strtok_r(text, "\n", &rest); line;
             line = strtok_r(nullptr, "\n", &rest)) {
            printf("%s%s", separator, line);
            separator = "\n  ";
        }
    }
    free(text);
}

static void print_document(const struct rules_options *options, const sen_rules_t *rules,
                           json_int_t revision)
{
    bool is_json = options->format == SEN_JSON;

    printf(is_json ? "{\n  \"%s\": %" JSON_INTEGER_FORMAT : "%s: %" JSON_INTEGER_FORMAT "\n",
           REVISION_KEY, revision);
    json_t *source = options->source ? json_string(options->source) : nullptr;
    if (source) {
        printf(is_json ? ",\n  \"%s\": " : "%s: ", SOURCE_KEY);
        json_dumpf(source, stdout, JSON_ENCODE_ANY);
        fputs(is_json ? "" : "\n", stdout);
    }
    json_decref(source);
    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        if (options->kind == SEN_KIND_ANY || options->kind == kind)
            print_kind(options, rules, kind);
    }
    fputs(is_json ? "\n}\n" : "", stdout);
}

/* Returns the rules of `listing` as a rule document, without the keys that the service adds. */
static json_t *convert_to_document(const json_t *listing)
{
    static const char *const added_keys[] = { "revision", "writable", "unmatched" };
    const json_t *rules = json_object_get(listing, "rules");
    json_t *document = sen_cli_check_alloc(json_object());

    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++)
        json_object_set_new(document, sen_kind_name(kind), sen_cli_check_alloc(json_array()));
    for (size_t i = 0; i < json_array_size(rules); i++) {
        json_t *rule = json_array_get(rules, i);
        const char *kind = json_string_value(json_object_get(rule, "kind"));
        json_array_append(json_object_get(document, kind ? kind : ""), rule);
        for (size_t j = 0; j < sizeof added_keys / sizeof *added_keys; j++)
            json_object_del(rule, added_keys[j]);
    }
    return document;
}

static enum sen_cli_status get_rules(const struct rules_options *options)
{
    json_t *listing = request_rules(options, "GET", nullptr);
    if (!listing)
        return SEN_CLI_FAILED;

    json_t *document = convert_to_document(listing);
    char *json = sen_cli_check_alloc(sen_json_print(document, JSON_COMPACT));
    sen_error_t error;
    sen_rules_t *rules = sen_rules_parse(json, strlen(json), SEN_JSON, nullptr, &error);
    enum sen_cli_status status = rules ? SEN_CLI_OK : SEN_CLI_FAILED;
    if (rules)
        print_document(options, rules, json_integer_value(json_object_get(listing, "revision")));
    else
        sen_cli_print_error("sentinelctl: the service's rules: %s", error.message);

    sen_rules_free(rules);
    free(json);
    json_decref(document);
    json_decref(listing);
    return status;
}

/* Returns the text of the top-level scalar `key`, or NULL. */
static const char *get_annotation(const sen_items_t *items, const char *key)
{
    sen_item_t item = sen_item_first(sen_items_first(items));

    while (item.key && strcmp(item.key, key) != 0)
        item = sen_item_next(item);
    return item.key && item.type == SEN_ITEM_SCALAR ? item.text : nullptr;
}

/* Returns an object with an array for each kind that the file or --kind names. */
static json_t *build_request_body(const struct rules_options *options, const sen_rules_t *rules)
{
    json_t *body = sen_cli_check_alloc(json_object());

    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        if (kind != options->kind && !sen_rules_names_kind(rules, kind))
            continue;
        char *text = sen_cli_check_alloc(sen_rules_write(rules, kind, SEN_JSON, nullptr));
        json_object_set_new(body, sen_kind_name(kind),
                            sen_cli_check_alloc(sen_json_parse(text, strlen(text), 0, nullptr)));
        free(text);
    }
    return body;
}

static bool put_rules(const struct rules_options *options, json_t *body, const char *revision)
{
    if (revision)
        json_object_set_new(body, "revision", json_integer(strtoll(revision, nullptr, 10)));
    char *text = sen_cli_check_alloc(sen_json_print(body, JSON_COMPACT));
    json_t *response = request_rules(options, "PUT", text);
    json_int_t total = json_integer_value(json_object_get(response, "total"));
    bool stored = response != nullptr;

    if (stored)
        printf("%" JSON_INTEGER_FORMAT " rule%s active\n", total, total == 1 ? "" : "s");
    else if (revision)
        sen_cli_print_error(
            "sentinelctl: if the rules have changed since this file was made, get them "
            "again, or overwrite them with --force");
    json_decref(response);
    free(text);
    return stored;
}

static enum sen_cli_status set_rules(struct rules_options options, const char *path)
{
    sen_items_t *items;
    sen_rules_t *rules = sen_cli_read_rules(path, options.kind, &items);
    if (!rules)
        return SEN_CLI_FAILED;

    json_t *body = build_request_body(&options, rules);
    bool stored = false;
    const char *listed_source = get_annotation(items, SOURCE_KEY);
    options.source = options.source ? options.source : listed_source;
    if (listed_source && strcmp(listed_source, options.source) != 0 && !options.force)
        sen_cli_print_error(
            "sentinelctl: %s lists the rules of %s; to replace those of %s with it, give --force",
            path, listed_source, options.source);
    else if (json_object_size(body) == 0)
        sen_cli_print_error("sentinelctl: %s names no kind of rule; to clear one, give --kind",
                            path);
    else
        stored = put_rules(&options, body,
                           options.force ? nullptr : get_annotation(items, REVISION_KEY));
    json_decref(body);
    sen_items_free(items);
    sen_rules_free(rules);
    return stored ? SEN_CLI_OK : SEN_CLI_FAILED;
}

static enum sen_cli_status run_rules(int argc, char **argv)
{
    static const struct option long_options[] = { { "kind", required_argument, nullptr, 'k' },
                                                  { "source", required_argument, nullptr, 's' },
                                                  { "json", no_argument, nullptr, 'j' },
                                                  { "force", no_argument, nullptr, 'f' },
                                                  SEN_REST_OPTIONS,
                                                  { 0 } };
    const struct sen_cli_command *command = &sen_rules_command;
    struct rules_options options = { .format = SEN_YAML };

    for (int option; (option = sen_rest_next_option(&options.client, command, argc, argv,
                                                    long_options)) != -1;) {
        if (option == 'k')
            options.kind = sen_cli_parse_kind(command, optarg);
        else if (option == 's')
            options.source = optarg;
        else if (option == 'f')
            options.force = true;
        else
            options.format = SEN_JSON;
    }
    bool is_get = argc - optind == 1 && strcmp(argv[optind], "get") == 0;
    if (!is_get && (argc - optind != 2 || strcmp(argv[optind], "set") != 0))
        sen_cli_exit_with_usage(command, "expected \"get\", or \"set\" and a file");

    return is_get ? get_rules(&options) : set_rules(options, argv[optind + 1]);
}

const struct sen_cli_command sen_rules_command = {
    .name = "rules",
    .summary = "Get or set the rules of a running service",
    .arguments = "(get [--json] | set [--force] FILE) [--kind KIND] [--source NAME] [--url URL] "
                 "[--token TOKEN]",
    .help =
        "get prints the active rules as a rule file. set checks FILE (\"-\" is standard input)\n"
        "and then, for each kind that it names, replaces the rules of the service's writable\n"
        "source. Other kinds and other sources' rules stay as they are. A file that came\n"
        "from get is rejected if the rules have changed since.\n\n"
        "  --force        Overwrite such changes, or a source other than the file's\n"
        "  --json         Print JSON, not YAML\n"
        "  --kind KIND    Only the rules of that kind\n"
        "  --source NAME  Only the rules of that source\n" SEN_REST_HELP,
    .run = run_rules,
};
