/* The rows of a replay's summary, and printing them as a table. */
#include "cli/summary.h"

#include "base/hash.h"
#include "base/hash_table.h"
#include "base/integer.h"
#include "cli/command.h"

#include <ctype.h>
#include <inttypes.h>

/* Further resources share one row. */
enum { MAX_ROWS = 100000 };

/* Column BLOCKED + v counts the calls with blocking verdict v. */
enum {
    CALLS,
    PASSED,
    WAITED,
    MAX_WAIT,
    BLOCKED,
    SHADOW = BLOCKED + SEN_VERDICT_COUNT,
    COLUMN_COUNT
};

struct summary_row {
    uint64_t hash;
    char *name;
    uint64_t cells[COLUMN_COUNT];
};

struct sen_summary {
    struct sen_hash_secret secret;
    struct sen_hash_table index; /* of the used `rows`, by name */
    struct summary_row total, others, rows[MAX_ROWS];
};

struct sen_summary *sen_summary_new(void)
{
    struct sen_summary *summary = sen_cli_check_alloc(calloc(1, sizeof *summary));
    /* If this fails, the zeroed secret can only make lookups slower. */
    sen_init_hash_secret(&summary->secret);
    summary->total.name = "(total)";
    summary->others.name = "(other resources)";
    return summary;
}

void sen_summary_free(struct sen_summary *summary)
{
    if (!summary)
        return;
    for (size_t i = 0; i < summary->index.count; i++)
        free(summary->rows[i].name);
    sen_hash_table_clear(&summary->index);
    free(summary);
}

static bool has_name(const uint64_t *item, const void *name)
{
    return strcmp(sen_container_of(item, struct summary_row, hash)->name, name) == 0;
}

static struct summary_row *get_or_create_row(struct sen_summary *summary, const char *name)
{
    const uint64_t hash = sen_hash_bytes(&summary->secret, sen_arg_from_string(name));
    const uint64_t *item = sen_hash_table_find(&summary->index, hash, has_name, name);
    if (item)
        return sen_container_of(item, struct summary_row, hash);
    if (summary->index.count == MAX_ROWS)
        return &summary->others;

    struct summary_row *row = &summary->rows[summary->index.count];
    row->hash = hash;
    row->name = sen_cli_check_alloc(sen_hash_table_reserve(&summary->index, nullptr) ? strdup(name)
                                                                                     : nullptr);
    sen_hash_table_insert(&summary->index, &row->hash);
    return row;
}

static void add_to_cells(uint64_t *cells, sen_verdict_t verdict, uint64_t wait_ms,
                         bool is_shadow_block)
{
    cells[CALLS]++;
    cells[SHADOW] += is_shadow_block;
    if (verdict != SEN_PASS) {
        cells[BLOCKED]++;
        cells[BLOCKED + (int)verdict]++;
        return;
    }
    cells[PASSED]++;
    cells[WAITED] += wait_ms > 0;
    cells[MAX_WAIT] = sen_max(cells[MAX_WAIT], wait_ms);
}

void sen_summary_add_call(struct sen_summary *summary, const char *resource, sen_verdict_t verdict,
                          uint64_t wait_ms, bool is_shadow_block)
{
    add_to_cells(get_or_create_row(summary, resource)->cells, verdict, wait_ms, is_shadow_block);
    add_to_cells(summary->total.cells, verdict, wait_ms, is_shadow_block);
}

static int compare_busiest_first(const void *left, const void *right)
{
    const struct summary_row *a = left;
    const struct summary_row *b = right;

    if (a->cells[CALLS] != b->cells[CALLS])
        return a->cells[CALLS] > b->cells[CALLS] ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Returns the column's width, which `total` determines, or 0 if the column is omitted. */
static int print_title(int column, uint64_t total)
{
    static const char *const titles[COLUMN_COUNT] = {
        "calls", "passed", "waited", "max_wait_ms", "blocked", [SHADOW] = "shadow"
    };
    if (total == 0 && column != CALLS && column != PASSED && column != BLOCKED)
        return 0;
    const char *title =
        titles[column] ? titles[column] : sen_verdict_name((sen_verdict_t)(column - BLOCKED));
    const int digit_count = snprintf(nullptr, 0, "%" PRIu64, total);
    int width = (int)strlen(title);
    for (; width < digit_count; width++)
        putchar(' ');
    for (; *title; title++)
        putchar(toupper(*title));
    fputs("  ", stdout);
    return width;
}

/* The name is last, so that its display width cannot misalign the columns. */
static void print_row(const struct summary_row *row, const int *widths)
{
    for (int column = 0; column < COLUMN_COUNT; column++) {
        if (widths[column])
            printf("%*" PRIu64 "  ", widths[column], row->cells[column]);
    }
    sen_cli_print_escaped(stdout, row->name);
    putchar('\n');
}

void sen_summary_print(struct sen_summary *summary)
{
    const size_t row_count = summary->index.count;
    int widths[COLUMN_COUNT];

    for (int column = 0; column < COLUMN_COUNT; column++)
        widths[column] = print_title(column, summary->total.cells[column]);
    puts("RESOURCE");

    qsort(summary->rows, row_count, sizeof summary->rows[0], compare_busiest_first);
    for (size_t i = 0; i < row_count; i++)
        print_row(&summary->rows[i], widths);
    if (summary->others.cells[CALLS])
        print_row(&summary->others, widths);
    if (row_count != 1)
        print_row(&summary->total, widths);
}
