/*
 * Comparing keys and enum names regardless of case, character width and separators, and suggesting
 * corrections. A parameter called `words` is NULL, or a list of words separated by single spaces.
 */
#ifndef SEN_DOCUMENT_KEY_NORMALIZATION_H
#define SEN_DOCUMENT_KEY_NORMALIZATION_H

#include <sentinel/base.h>

#include <string.h>

#define SEN_WHITESPACE " \t\r\n"

/* Replaces tolower, which depends on the locale. */
static inline char sen_to_ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

/*
 * Returns whether `key` normalizes to `word`, as limit-app and LIMIT_APP do to limitApp. `word`
 * ends at a NUL, a space or a dot, so it may point into a list of words or at a dotted field name.
 */
bool sen_key_matches(const char *key, const char *word);
bool sen_key_matches_any(const char *key, const char *words);

bool sen_are_keys_equivalent(const char *a, const char *b);

/* Returns the first character of the normalized `key`, which is never NUL. */
char sen_get_key_initial(const char *key);

/* Returns `words` without its first word, or NULL if that is the last. */
static inline const char *sen_get_next_word(const char *words)
{
    const char *space = strchr(words, ' ');
    return space ? space + 1 : nullptr;
}

/* The closest word to a misspelled key. It starts zeroed. */
struct sen_suggestion {
    char word[48]; /* empty if no word is close */
    size_t distance;
};

/* Replaces `suggestion` if one of `words` is closer to `key`. */
void sen_update_suggestion(struct sen_suggestion *suggestion, const char *key, const char *words);

/*
 * Returns the case-insensitive Damerau-Levenshtein distance. The result is only known to exceed
 * `max_distance` if the distance does, or if either string is longer than SEN_NAME_MAX.
 */
size_t sen_compute_edit_distance(const char *a, const char *b, size_t max_distance);

/* Orders an array of strings, for qsort and bsearch. */
static inline int sen_compare_string_pointers(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Advances `*text` past leading whitespace, and returns the length without trailing whitespace. */
size_t sen_trim_whitespace(const char **text, size_t length);

#endif
