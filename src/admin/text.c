/* Formatting numbers and text, and escaping bytes that are not printable UTF-8. */
#include "admin/text.h"

#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <wchar.h>

#define ESCAPE_PREFIX "\xEF\xBF\xBD"
#define ESCAPE_PREFIX_SIZE (sizeof ESCAPE_PREFIX - 1)
#define HEX_DIGITS "0123456789ABCDEF"

/* A scrape writes about 100,000 numbers, and printf would take most of its time. */
void sen_append_uint(struct sen_buffer *text, uint64_t number)
{
    char digits[20];
    size_t start = sizeof digits;

    do {
        digits[--start] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    sen_buffer_append(text, digits + start, sizeof digits - start);
}

void sen_append_format(struct sen_buffer *text, const char *format, ...)
{
    char *formatted = nullptr;
    va_list args;

    va_start(args);
    int size = vasprintf(&formatted, format, args);
    va_end(args);
    if (size < 0) {
        text->failed = true;
        return;
    }
    sen_buffer_append(text, formatted, (size_t)size);
    free(formatted);
}

void sen_text_free(struct sen_buffer *text)
{
    free(text->data);
    *text = (struct sen_buffer){ 0 };
}

static locale_t utf8_locale;

static void create_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Returns the size of the printable non-ASCII character at the start of `bytes`, or 0. */
static size_t measure_multibyte_character(const char *bytes, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    wchar_t code = 0;

    pthread_once(&once, create_utf8_locale);
    locale_t host_locale = uselocale(utf8_locale);
    size_t length = mbrtowc(&code, bytes, size, &(mbstate_t){ 0 });
    uselocale(host_locale);
    return length <= size && code >= 0xA0 && code <= 0x10FFFF && code != 0xFFFD ? length : 0;
}

static bool is_delimiter(char c, enum sen_escape_style style)
{
    if (style == SEN_ESCAPE_QUOTED)
        return c == '"' || c == '\\';
    return style != SEN_ESCAPE_PLAIN &&
           (c == '|' || (c == ',' && style == SEN_ESCAPE_PIPES_AND_COMMAS));
}

void sen_append_escaped(struct sen_buffer *text, sen_arg_t name, enum sen_escape_style style)
{
    const char *bytes = name.size > 0 ? name.data : "";
    size_t copied_size = 0;

    for (size_t i = 0; i < name.size;) {
        unsigned char c = (unsigned char)bytes[i];
        size_t length =
            c >= ' ' && c <= '~' ? 1 : measure_multibyte_character(bytes + i, name.size - i);
        if (length > 0 && !is_delimiter(bytes[i], style)) {
            i += length;
            continue;
        }

        sen_buffer_append(text, bytes + copied_size, i - copied_size);
        if (length == 0) {
            sen_buffer_append_string(text, ESCAPE_PREFIX);
            sen_buffer_append(text, (char[]){ HEX_DIGITS[c >> 4], HEX_DIGITS[c & 15] }, 2);
        } else if (style == SEN_ESCAPE_QUOTED) {
            sen_buffer_append(text, (char[]){ '\\', bytes[i] }, 2);
        } else {
            sen_buffer_append_string(text, "_");
        }
        copied_size = ++i;
    }
    sen_buffer_append(text, bytes + copied_size, name.size - copied_size);
}

sen_arg_t sen_unescape_name(struct sen_arena *arena, const char *escaped)
{
    char *name = sen_arena_alloc(arena, strlen(escaped) + 1);
    char *end = name;
    if (!name)
        return (sen_arg_t){ 0 };

    for (const char *prefix; (prefix = strstr(escaped, ESCAPE_PREFIX)) &&
                             strspn(prefix + ESCAPE_PREFIX_SIZE, HEX_DIGITS) >= 2;) {
        const char digits[] = { prefix[ESCAPE_PREFIX_SIZE], prefix[ESCAPE_PREFIX_SIZE + 1], '\0' };
        end = mempcpy(end, escaped, (size_t)(prefix - escaped));
        *end++ = (char)strtol(digits, nullptr, 16);
        escaped = prefix + ESCAPE_PREFIX_SIZE + 2;
    }
    return (sen_arg_t){ name, (size_t)(stpcpy(end, escaped) - name) };
}

static int to_ascii_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool sen_name_contains(sen_arg_t name, const char *substring)
{
    const char *bytes = name.data;
    const size_t size = substring ? strlen(substring) : 0;

    for (size_t start = 0; start + size <= name.size; start++) {
        size_t i = 0;
        while (i < size && to_ascii_lower(bytes[start + i]) == to_ascii_lower(substring[i]))
            i++;
        if (i == size)
            return true;
    }
    return false;
}
