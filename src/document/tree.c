/* Allocating a document's tree, and enforcing the limits that JSON and YAML share. */
#include "document/tree.h"

#include "base/hash.h"
#include "document/key_normalization.h"

enum { MAX_VALUES = 3500000, MAX_CHILDREN = 200000 };
enum { MAX_SHORT_TEXT_SIZE = 256, TEXT_BLOCK_SIZE = 4096, MAX_RETAINED_KEYS = 1024 };

void *sen_tree_allocate(struct sen_tree *tree, size_t size)
{
    void *memory = sen_arena_alloc(&tree->arena, size);
    if (!memory)
        sen_report_out_of_memory(tree->diagnostics);
    return memory;
}

void sen_tree_free(struct sen_tree *tree)
{
    sen_arena_free(&tree->arena);
    sen_name_table_clear(&tree->keys);
}

bool sen_tree_charge(struct sen_tree *tree, size_t value_count, size_t text_size, uint32_t line)
{
    tree->value_count += value_count;
    tree->text_size += text_size;
    if (tree->value_count > MAX_VALUES)
        return sen_report_problem(tree->diagnostics, SEN_ERROR_LIMIT, line, nullptr,
                                  "more than %d values, with any aliases expanded", MAX_VALUES);
    if (tree->text_size > SEN_DOCUMENT_MAX)
        return sen_report_problem(tree->diagnostics, SEN_ERROR_LIMIT, line, nullptr,
                                  "more than %zu MiB of text, with any aliases expanded",
                                  SEN_DOCUMENT_MAX >> 20);
    return true;
}

bool sen_tree_check_container(struct sen_tree *tree, unsigned depth, size_t child_count,
                              uint32_t line)
{
    if (depth > SEN_MAX_DEPTH)
        return sen_report_problem(tree->diagnostics, SEN_ERROR_LIMIT, line, nullptr,
                                  "nested more than %d levels deep", SEN_MAX_DEPTH);
    if (child_count > MAX_CHILDREN)
        return sen_report_problem(tree->diagnostics, SEN_ERROR_LIMIT, line, nullptr,
                                  "more than %d entries in one list or object", MAX_CHILDREN);
    return true;
}

bool sen_tree_check_text_size(struct sen_tree *tree, size_t size, uint32_t line)
{
    return size <= SEN_MAX_TEXT_SIZE ||
           sen_report_problem(tree->diagnostics, SEN_ERROR_LIMIT, line, nullptr,
                              "a key or value is longer than %zu MiB", SEN_MAX_TEXT_SIZE >> 20);
}

struct sen_element *sen_tree_new_element(struct sen_tree *tree, sen_item_type_t type, uint32_t line)
{
    const size_t size =
        sizeof(struct sen_element) + (tree->has_spans ? sizeof(struct sen_source_span) : 0);
    struct sen_element *element =
        sen_tree_charge(tree, 1, 0, line) ? sen_tree_allocate(tree, size) : nullptr;
    if (element) {
        *element = (struct sen_element){ .line = line, .type = (uint8_t)type };
        sen_tree_set_span(tree, element, 0, 0);
    }
    return element;
}

void sen_tree_set_span(const struct sen_tree *tree, struct sen_element *element, size_t start,
                       size_t end)
{
    if (tree->has_spans)
        *(struct sen_source_span *)(element + 1) =
            (struct sen_source_span){ (uint32_t)start, (uint32_t)end };
}

static char *allocate_text(struct sen_tree *tree, size_t size)
{
    if (size > MAX_SHORT_TEXT_SIZE)
        return sen_tree_allocate(tree, size);
    if (size > tree->text_block_available) {
        char *block = sen_tree_allocate(tree, TEXT_BLOCK_SIZE);
        if (!block)
            return nullptr;
        tree->text_block = block;
        tree->text_block_available = TEXT_BLOCK_SIZE;
    }
    tree->text_block_available -= size;
    return tree->text_block + tree->text_block_available;
}

const char *sen_tree_copy_text(struct sen_tree *tree, const char *text, size_t length,
                               uint32_t line)
{
    if (!sen_tree_check_text_size(tree, length, line))
        return nullptr;
    if (memchr(text, '\0', length)) {
        sen_report_problem(tree->diagnostics, SEN_ERROR_INVALID, line, nullptr,
                           "text may not hold a NUL");
        return nullptr;
    }
    if (!sen_tree_charge(tree, 0, length, line))
        return nullptr;

    const size_t cache_size = sizeof tree->text_cache / sizeof *tree->text_cache;
    const char **cached = &tree->text_cache[XXH3_64bits(text, length) % cache_size];
    if (*cached && strncmp(*cached, text, length) == 0 && (*cached)[length] == '\0')
        return *cached;
    char *copy = allocate_text(tree, length + 1);
    if (!copy)
        return nullptr;
    memcpy(copy, text, length);
    copy[length] = '\0';
    return *cached = copy;
}

static bool has_name(const uint64_t *item, const void *name)
{
    return strcmp(sen_container_of(item, struct sen_name_entry, hash)->name, name) == 0;
}

struct sen_name_entry *sen_name_table_get_or_create(struct sen_name_table *table, const char *name,
                                                    struct sen_diagnostics *diagnostics)
{
    /* The address is a seed that the document's author does not know. */
    const uint64_t hash = XXH3_64bits_withSeed(name, strlen(name), (uintptr_t)table);
    uint64_t *item = sen_hash_table_find(&table->entries, hash, has_name, name);
    if (item)
        return sen_container_of(item, struct sen_name_entry, hash);

    struct sen_name_entry *entry = sen_arena_alloc(&table->arena, sizeof *entry);
    if (!entry || !sen_hash_table_reserve(&table->entries, nullptr)) {
        sen_report_out_of_memory(diagnostics);
        return nullptr;
    }
    *entry = (struct sen_name_entry){ .hash = hash, .name = name };
    sen_hash_table_insert(&table->entries, &entry->hash);
    return entry;
}

void sen_name_table_clear(struct sen_name_table *table)
{
    sen_hash_table_clear(&table->entries);
    sen_arena_free(&table->arena);
}

bool sen_tree_check_duplicate_keys(struct sen_tree *tree, struct sen_element *map)
{
    for (struct sen_element *member = map->first; member; member = member->next) {
        struct sen_name_entry *entry =
            sen_name_table_get_or_create(&tree->keys, member->key, tree->diagnostics);
        if (!entry)
            return false;
        if (entry->map != map) {
            entry->map = map;
            entry->value = member;
        } else if (strcmp(member->key, "<<") != 0) {
            sen_report_duplicate_key(tree->diagnostics, member, entry->value);
            member->is_inherited = true; /* so that it is not reported a second time */
        }
    }
    /* Most maps repeat the keys of earlier ones, so a small table is reused. */
    if (tree->keys.entries.count > MAX_RETAINED_KEYS)
        sen_name_table_clear(&tree->keys);
    return !tree->diagnostics->stopped;
}

void sen_report_duplicate_key(struct sen_diagnostics *diagnostics, const struct sen_element *member,
                              const struct sen_element *first)
{
    sen_report_problem(diagnostics, SEN_ERROR_INVALID, member->line, member->key,
                       "%.80s: duplicate key, also on line %u", member->key, first->line);
}

size_t sen_element_count_children(const struct sen_element *element)
{
    size_t count = 0;
    for (element = sen_element_get_first(element); element; element = element->next)
        count++;
    return count;
}

const struct sen_element *sen_element_find_member(const struct sen_element *map, const char *words)
{
    const struct sen_element *member = sen_element_is(map, SEN_ITEM_MAP) ? map->first : nullptr;
    while (member && !sen_key_matches_any(member->key, words))
        member = member->next;
    return member;
}
