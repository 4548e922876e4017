/* Parsing YAML into a tree from libyaml's events, with anchors, aliases and merge keys. */
#include "base/integer.h"
#include "document/tree.h"

#include <string.h>
#include <yaml.h>

/* These bound quadratic work: in libyaml on %TAG directives, and here on merged keys. */
enum { MAX_DIRECTIVES = 100, MAX_COMPARISONS = 50000000 };

/* An alias shares its anchor's children, and is charged as if it had copied them. */
struct yaml_anchor {
    const struct sen_element *element; /* NULL until it is complete, which rules out cycles */
    size_t value_count;
    size_t text_size;
    unsigned height; /* the levels of nesting inside it */
};

struct yaml_reader {
    struct sen_tree *tree;
    const char *text;
    size_t length;
    yaml_parser_t parser;
    yaml_event_t event;
    struct sen_name_table anchors; /* each value is a struct yaml_anchor */
    unsigned max_depth;            /* reached inside the value being read */
    size_t comparison_count;
    size_t end; /* of the last value that was read */
};

static uint32_t get_line(const struct yaml_reader *reader)
{
    return (uint32_t)reader->event.start_mark.line + 1;
}

#define REJECT(reader, line, ...)                                                                  \
    sen_report_problem((reader)->tree->diagnostics, SEN_ERROR_INVALID, line, nullptr,              \
                       "invalid YAML: " __VA_ARGS__)

static bool read_event(struct yaml_reader *reader)
{
    yaml_parser_t *parser = &reader->parser;
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(parser, &reader->event))
        return true;

    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return sen_report_out_of_memory(reader->tree->diagnostics);
    uint32_t line = (uint32_t)parser->problem_mark.line + 1;
    if (parser->error == YAML_READER_ERROR) {
        line = 1;
        for (size_t i = 0; i < parser->problem_offset; i++)
            line += reader->text[i] == '\n';
        return REJECT(reader, line, "%s; save it as UTF-8 text", parser->problem);
    }
    if (parser->buffer.pointer && *parser->buffer.pointer == '\t')
        return REJECT(reader, line, "indent with spaces, not tabs");
    if (memmem(reader->text, reader->length, ":\xC2\xA0", 3))
        return REJECT(reader, line, "a colon is followed by a no-break space; retype the space");
    if (!parser->context)
        return REJECT(reader, line, "%s", parser->problem);
    return REJECT(reader, line, "%s %s from line %zu", parser->problem, parser->context,
                  parser->context_mark.line + 1);
}

/* Defines `name`, replacing any earlier anchor. The counts start as the tree's totals. */
static struct yaml_anchor *define_anchor(struct yaml_reader *reader, const char *name)
{
    struct sen_tree *tree = reader->tree;
    name = sen_tree_charge(tree, 2, 0, get_line(reader))
               ? sen_tree_copy_text(tree, name, strlen(name), get_line(reader))
               : nullptr;
    struct yaml_anchor *anchor = name ? sen_tree_allocate(tree, sizeof *anchor) : nullptr;
    struct sen_name_entry *entry =
        anchor ? sen_name_table_get_or_create(&reader->anchors, name, tree->diagnostics) : nullptr;
    if (!entry)
        return nullptr;
    *anchor =
        (struct yaml_anchor){ .value_count = tree->value_count, .text_size = tree->text_size };
    entry->value = anchor;
    return anchor;
}

static bool check_container(struct yaml_reader *reader, unsigned depth, size_t child_count)
{
    reader->max_depth = (unsigned)sen_max(reader->max_depth, depth);
    return sen_tree_check_container(reader->tree, depth, child_count, get_line(reader));
}

static bool read_alias(struct yaml_reader *reader, struct sen_element *element, unsigned depth)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    const struct sen_name_entry *entry =
        sen_name_table_get_or_create(&reader->anchors, name, reader->tree->diagnostics);
    if (!entry)
        return false;
    const struct yaml_anchor *anchor = entry->value;
    if (!anchor || !anchor->element)
        return REJECT(reader, element->line, "no complete anchor &%.60s comes before this alias",
                      name);
    element->type = anchor->element->type;
    element->first = anchor->element->first;
    element->is_quoted = anchor->element->is_quoted;
    return check_container(reader, depth + anchor->height, 0) &&
           sen_tree_charge(reader->tree, anchor->value_count, anchor->text_size, element->line);
}

static bool read_scalar(struct yaml_reader *reader, struct sen_element *element)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    element->text =
        sen_tree_copy_text(reader->tree, text, reader->event.data.scalar.length, element->line);
    const char *tag = (const char *)reader->event.data.scalar.tag;
    bool is_null = tag ? strcmp(tag, YAML_NULL_TAG) == 0
                       : reader->event.data.scalar.plain_implicit &&
                             (!*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0 ||
                              strcmp(text, "Null") == 0 || strcmp(text, "NULL") == 0);
    element->type = is_null ? SEN_ITEM_NULL : SEN_ITEM_SCALAR;
    element->is_quoted =
        tag ? strcmp(tag, YAML_STR_TAG) == 0 : !reader->event.data.scalar.plain_implicit;
    return element->text != nullptr;
}

/* Appends at `*tail` the members of `source` whose keys `target` lacks. */
static bool inherit_members(struct yaml_reader *reader, const struct sen_element *target,
                            const struct sen_element *source, struct sen_element ***tail)
{
    if (source->type != SEN_ITEM_MAP)
        return REJECT(reader, source->line, "<< takes a mapping or a list of mappings");
    for (const struct sen_element *member = source->first; member; member = member->next) {
        const struct sen_element *existing = target->first;
        for (; existing && strcmp(existing->key, member->key) != 0; existing = existing->next)
            reader->comparison_count++;
        if (reader->comparison_count > MAX_COMPARISONS)
            return sen_report_problem(reader->tree->diagnostics, SEN_ERROR_LIMIT, source->line,
                                      nullptr, "too many keys are merged with <<");
        if (existing)
            continue;
        struct sen_element *copy = sen_tree_new_element(reader->tree, SEN_ITEM_NULL, source->line);
        if (!copy)
            return false;
        *copy = *member;
        if (reader->tree->has_spans)
            sen_tree_set_span(reader->tree, copy, sen_element_get_span(member).start,
                              sen_element_get_span(member).end);
        copy->is_inherited = true;
        copy->next = nullptr;
        **tail = copy;
        *tail = &copy->next;
    }
    return true;
}

/* Replaces each << member of `target` with the members that it refers to. */
static bool expand_merge_keys(struct yaml_reader *reader, struct sen_element *target,
                              struct sen_element **tail)
{
    for (struct sen_element **link = &target->first; *link;) {
        struct sen_element *member = *link;
        if (strcmp(member->key, "<<") != 0) {
            link = &member->next;
            continue;
        }
        *link = member->next;
        if (!member->next)
            tail = link;
        for (const struct sen_element *source = nullptr;
             (source = sen_element_next_entry(member, source));)
            if (!inherit_members(reader, target, source, &tail))
                return false;
    }
    return true;
}

static struct sen_element *read_element(struct yaml_reader *reader, unsigned depth);

static struct sen_element *read_member(struct yaml_reader *reader, unsigned depth)
{
    const yaml_event_t *event = &reader->event;
    uint32_t line = get_line(reader);
    if (event->type != YAML_SCALAR_EVENT) {
        REJECT(reader, line, "a key must be plain text");
        return nullptr;
    }
    const char *key = sen_tree_copy_text(reader->tree, (const char *)event->data.scalar.value,
                                         event->data.scalar.length, line);
    /* In {}, YAML gives a key without a colon a null value, so {count: 1,000} would mean 1. */
    if (key && reader->parser.state == YAML_PARSE_FLOW_MAPPING_EMPTY_VALUE_STATE) {
        sen_report_problem(reader->tree->diagnostics, SEN_ERROR_INVALID, line, nullptr,
                           "\"%.60s\" has no value; %s", key,
                           strchr(key, ':')
                               ? "put a space after the colon"
                               : "inside {}, a comma ends a value unless that is in quotes");
        return nullptr;
    }
    struct sen_element *member = key && read_event(reader) ? read_element(reader, depth) : nullptr;
    if (member) {
        member->key = key;
        member->line = line;
    }
    return member;
}

static bool read_children(struct yaml_reader *reader, struct sen_element *parent, unsigned depth)
{
    bool is_map = reader->event.type == YAML_MAPPING_START_EVENT;
    parent->type = is_map ? SEN_ITEM_MAP : SEN_ITEM_LIST;
    struct sen_element **tail = &parent->first;
    for (size_t count = 0; check_container(reader, depth, count) && read_event(reader); count++) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return sen_tree_check_duplicate_keys(reader->tree, parent) &&
                   expand_merge_keys(reader, parent, tail);
        *tail = is_map ? read_member(reader, depth) : read_element(reader, depth);
        if (!*tail)
            return false;
        tail = &(*tail)->next;
    }
    return false;
}

static const char *get_anchor_name(const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return (const char *)event->data.scalar.anchor;
    case YAML_SEQUENCE_START_EVENT:
        return (const char *)event->data.sequence_start.anchor;
    case YAML_MAPPING_START_EVENT:
        return (const char *)event->data.mapping_start.anchor;
    default:
        return nullptr;
    }
}

/* Reads the value that starts at the current event. */
static struct sen_element *read_element(struct yaml_reader *reader, unsigned depth)
{
    struct sen_tree *tree = reader->tree;
    const char *name = get_anchor_name(&reader->event);
    struct yaml_anchor *anchor = name ? define_anchor(reader, name) : nullptr;
    struct sen_element *element =
        anchor || !name ? sen_tree_new_element(tree, SEN_ITEM_NULL, get_line(reader)) : nullptr;
    if (!element)
        return nullptr;

    const unsigned outer_max_depth = reader->max_depth;
    reader->max_depth = depth;
    const size_t start = reader->event.start_mark.index;
    bool is_valid = false;
    if (reader->event.type == YAML_ALIAS_EVENT)
        is_valid = read_alias(reader, element, depth);
    else if (reader->event.type == YAML_SCALAR_EVENT)
        is_valid = read_scalar(reader, element);
    else
        is_valid = read_children(reader, element, depth + 1);
    /* The end event of a block is empty, and is positioned after any comments that follow. */
    element->is_block = element->type >= SEN_ITEM_LIST &&
                        reader->event.start_mark.index == reader->event.end_mark.index;
    reader->end = element->is_block ? reader->end : reader->event.end_mark.index;
    sen_tree_set_span(tree, element, start, reader->end);
    if (anchor) {
        element->is_anchored = true;
        *anchor =
            (struct yaml_anchor){ element, tree->value_count - anchor->value_count,
                                  tree->text_size - anchor->text_size, reader->max_depth - depth };
    }
    reader->max_depth = (unsigned)sen_max(reader->max_depth, outer_max_depth);
    return is_valid ? element : nullptr;
}

static bool read_documents(struct yaml_reader *reader)
{
    struct sen_element **tail = &reader->tree->first;
    while (read_event(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        *tail = read_event(reader) ? read_element(reader, 0) : nullptr;
        if (!*tail)
            return false;
        tail = &(*tail)->next;
    }
    return false;
}

static bool has_too_many_directives(const char *text, size_t length)
{
    const char *end = text + length;
    for (int count = 0; (text = memmem(text, (size_t)(end - text), "%TAG", 4)); text++)
        if (++count > MAX_DIRECTIVES && (text[-1] == '\n' || text[-1] == '\r'))
            return true;
    return false;
}

bool sen_tree_parse_yaml(struct sen_tree *tree, const char *text, size_t length)
{
    if (has_too_many_directives(text, length))
        return sen_report_problem(tree->diagnostics, SEN_ERROR_LIMIT, 0, nullptr,
                                  "more than %d %%TAG lines", MAX_DIRECTIVES);
    struct yaml_reader reader = { .tree = tree, .text = text, .length = length };
    if (!yaml_parser_initialize(&reader.parser))
        return sen_report_out_of_memory(tree->diagnostics);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, length);
    bool is_valid = read_documents(&reader);
    sen_name_table_clear(&reader.anchors);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return is_valid;
}
