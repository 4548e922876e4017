/* Normalizing keys, and measuring the edit distance between them. */
#include "document/key_normalization.h"

#include "base/integer.h"

#include <stdio.h>

enum { NORMALIZED_KEY_SIZE = 64 };

static bool is_separator(char c)
{
    return c == '-' || c == '_' || c == ' ';
}

static bool is_word_end(char c)
{
    return c == '\0' || c == ' ' || c == '.';
}

/* Reads one character, converting the full-width forms of East Asian keyboards to ASCII. */
static char read_narrow_character(const char **text)
{
    const unsigned char *bytes = (const unsigned char *)*text;
    const bool has_three_bytes = (bytes[0] & 0xF0) == 0xE0 && bytes[1] && bytes[2];
    const int code_point =
        has_three_bytes ? (bytes[0] & 0x0F) << 12 | (bytes[1] & 0x3F) << 6 | (bytes[2] & 0x3F) : 0;
    if (code_point != 0x3000 && (code_point < 0xFF01 || code_point > 0xFF5E))
        return *(*text)++;
    *text += 3;
    return (char)(code_point == 0x3000 ? ' ' : code_point - 0xFF01 + '!');
}

/* Returns the next character of `*key` that is not a separator, in lower case; NUL at the end. */
static inline char read_normalized_character(const char **key)
{
    while (**key) {
        const char c = read_narrow_character(key);
        if (!is_separator(c))
            return sen_to_ascii_lower(c);
    }
    return '\0';
}

bool sen_key_matches(const char *key, const char *word)
{
    for (char c; (c = read_normalized_character(&key)); word++)
        if (is_word_end(*word) || c != sen_to_ascii_lower(*word))
            return false;
    return is_word_end(*word);
}

bool sen_are_keys_equivalent(const char *a, const char *b)
{
    for (char c; (c = read_normalized_character(&a)) == read_normalized_character(&b);)
        if (c == '\0')
            return true;
    return false;
}

char sen_get_key_initial(const char *key)
{
    const char initial = read_normalized_character(&key);
    return (char)(initial ? initial : '_');
}

bool sen_key_matches_any(const char *key, const char *words)
{
    for (; words && *words; words = sen_get_next_word(words))
        if (sen_key_matches(key, words))
            return true;
    return false;
}

size_t sen_compute_edit_distance(const char *a, const char *b, size_t max_distance)
{
    const size_t height = strlen(a);
    const size_t width = strlen(b);
    if (height > width + max_distance || width > height + max_distance || height > SEN_NAME_MAX ||
        width > SEN_NAME_MAX)
        return max_distance + 1;

    uint16_t rows[3][SEN_NAME_MAX + 1];
    for (size_t j = 0; j <= width; j++)
        rows[0][j] = (uint16_t)j;
    for (size_t i = 1; i <= height; i++) {
        uint16_t *row = rows[i % 3];
        const uint16_t *above = rows[(i + 2) % 3];
        const uint16_t *two_above = rows[(i + 1) % 3];
        size_t min_cost = row[0] = (uint16_t)i;
        for (size_t j = 1; j <= width; j++) {
            const char from = sen_to_ascii_lower(a[i - 1]);
            const char to = sen_to_ascii_lower(b[j - 1]);
            size_t cost =
                sen_min(sen_min(above[j], row[j - 1]) + 1, above[j - 1] + (from != to ? 1U : 0));
            if (i > 1 && j > 1 && from == sen_to_ascii_lower(b[j - 2]) &&
                to == sen_to_ascii_lower(a[i - 2]))
                cost = sen_min(cost, two_above[j - 2] + 1U);
            row[j] = (uint16_t)cost;
            min_cost = sen_min(min_cost, cost);
        }
        if (min_cost > max_distance)
            return max_distance + 1;
    }
    return rows[height % 3][width];
}

/* Removes case, separators and a unit suffix, so that warmUpPeriod suggests warmUpPeriodSec. */
static size_t compute_stem(const char *key, size_t key_length, char stem[NORMALIZED_KEY_SIZE])
{
    static const char *const units[] = { "inseconds", "seconds", "insec", "sec",
                                         "millis",    "inms",    "ms" };
    size_t length = 0;
    for (size_t i = 0; i < key_length && length < NORMALIZED_KEY_SIZE - 1; i++)
        if (!is_separator(key[i]))
            stem[length++] = sen_to_ascii_lower(key[i]);
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        const size_t size = strlen(units[i]);
        if (length >= size + 5 && memcmp(stem + length - size, units[i], size) == 0) {
            length -= size;
            break;
        }
    }
    stem[length] = '\0';
    return length;
}

void sen_update_suggestion(struct sen_suggestion *suggestion, const char *key, const char *words)
{
    char key_stem[NORMALIZED_KEY_SIZE];
    compute_stem(key, strlen(key), key_stem);
    for (; words && *words; words = sen_get_next_word(words)) {
        char word_stem[NORMALIZED_KEY_SIZE];
        const size_t length = strcspn(words, " .");
        const size_t stem_length = compute_stem(words, length, word_stem);
        /* A short word is close to too many others. */
        const size_t max_distance = stem_length >= 8 ? 2 : (size_t)(stem_length >= 3);
        const size_t distance = sen_compute_edit_distance(key_stem, word_stem, max_distance);
        if (distance <= max_distance && (!suggestion->word[0] || distance < suggestion->distance)) {
            (void)snprintf(suggestion->word, sizeof suggestion->word, "%.*s", (int)length, words);
            suggestion->distance = distance;
        }
    }
}

static bool is_whitespace(char c)
{
    return c != '\0' && strchr(SEN_WHITESPACE, c);
}

size_t sen_trim_whitespace(const char **text, size_t length)
{
    for (; length > 0 && is_whitespace(**text); length--)
        ++*text;
    while (length > 0 && is_whitespace((*text)[length - 1]))
        length--;
    return length;
}
