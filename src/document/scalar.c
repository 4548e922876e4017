/* Converting scalars to and from text. */
#include "document/scalar.h"

#include "document/key_normalization.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DIGITS_SIZE = 64, NS_PER_SEC = 1000000000 };

/* Above this, a double cannot represent every integer. */
#define MAX_EXACT_INTEGER 0x1p53

/* Copies the number at the start of `text` without YAML's underscores. Returns the rest. */
static const char *copy_digits(const char *text, char digits[DIGITS_SIZE])
{
    size_t length = 0;
    for (text += strspn(text, SEN_WHITESPACE); *text && length < DIGITS_SIZE - 1; text++) {
        if (isdigit((unsigned char)*text) || strchr("+-.eE", *text))
            digits[length++] = *text;
        else if (*text != '_' || length == 0 || !isdigit((unsigned char)text[1]))
            break;
    }
    digits[length] = '\0';
    return text + strspn(text, SEN_WHITESPACE);
}

static bool parse_integer(const char *digits, int64_t *integer)
{
    char *end = nullptr;
    errno = 0;
    *integer = strtoll(digits, &end, 10);
    return end != digits && *end == '\0' && errno == 0;
}

static bool parse_double(const char *digits, double *number)
{
    int64_t integer = 0;
    if (parse_integer(digits, &integer)) {
        *number = (double)integer;
        return true;
    }
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!c_locale)
        return false;
    char *end = nullptr;
    *number = strtod_l(digits, &end, c_locale);
    freelocale(c_locale);
    return end != digits && *end == '\0' && isfinite(*number);
}

bool sen_scalar_parse_number(const char *text, double *number)
{
    char digits[DIGITS_SIZE];
    return *copy_digits(text, digits) == '\0' && parse_double(digits, number);
}

bool sen_scalar_parse_integer(const char *text, int64_t *integer)
{
    char digits[DIGITS_SIZE];
    if (*copy_digits(text, digits) != '\0')
        return false;
    if (parse_integer(digits, integer))
        return true;
    double number = 0;
    if (!parse_double(digits, &number) || number != trunc(number) ||
        fabs(number) > MAX_EXACT_INTEGER)
        return false;
    *integer = (int64_t)number;
    return true;
}

bool sen_scalar_parse_bool(const char *text, int64_t *value)
{
    if (sen_scalar_parse_integer(text, value))
        return *value == 0 || *value == 1;
    *value = sen_key_matches_any(text, "true yes on");
    return *value || sen_key_matches_any(text, "false no off");
}

bool sen_scalar_parse_duration(const char *text, int64_t *ns)
{
    static const struct {
        const char *names;
        int64_t ns;
    } units[] = {
        { "ns", 1 },
        { "us", 1000 },
        { "ms", 1000000 },
        { "s sec second seconds", NS_PER_SEC },
        { "m min minute minutes", 60LL * NS_PER_SEC },
        { "h hour hours", 3600LL * NS_PER_SEC },
        { "d day days", 86400LL * NS_PER_SEC },
    };
    char digits[DIGITS_SIZE];
    const char *unit = copy_digits(text, digits);
    double number = 0;
    if (!parse_double(digits, &number))
        return false;

    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        double scale = (double)units[i].ns;
        if (!sen_key_matches_any(unit, units[i].names) || fabs(number) * scale > 0x1p62)
            continue;
        /* The fraction is parsed separately: a double cannot hold a year in nanoseconds. */
        const char *point = strchr(digits, '.');
        double fraction = 0;
        if (number < 1 || !point || strpbrk(digits, "eE") || !parse_double(point, &fraction))
            *ns = llround(number * scale);
        else
            *ns = strtoll(digits, nullptr, 10) * units[i].ns + llround(fraction * scale);
        return true;
    }
    return false;
}

const char *sen_scalar_format_number(double number, char buffer[SEN_FIELD_TEXT_SIZE])
{
    if (number == trunc(number) && fabs(number) <= MAX_EXACT_INTEGER) {
        (void)snprintf(buffer, SEN_FIELD_TEXT_SIZE, "%" PRId64, (int64_t)number);
        return buffer;
    }
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t previous_locale = uselocale(c_locale);
    for (int digits = 15; digits <= 17; digits++) {
        (void)snprintf(buffer, SEN_FIELD_TEXT_SIZE, "%.*g", digits, number);
        if (strtod(buffer, nullptr) == number)
            break;
    }
    uselocale(previous_locale);
    if (c_locale)
        freelocale(c_locale);
    return buffer;
}

const char *sen_scalar_format_duration(int64_t ns, char buffer[SEN_FIELD_TEXT_SIZE])
{
    int end = snprintf(buffer, SEN_FIELD_TEXT_SIZE, "%s%" PRId64 ".%09" PRId64, ns < 0 ? "-" : "",
                       imaxabs(ns / NS_PER_SEC), imaxabs(ns % NS_PER_SEC));
    while (buffer[end - 1] == '0')
        end--;
    if (buffer[end - 1] == '.')
        end--;
    memcpy(buffer + end, "s", sizeof "s");
    return buffer;
}
