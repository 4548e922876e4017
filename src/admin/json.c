/* Building JSON values, and choosing the precision of their numbers. */
#include "admin/json.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#define MAX_EXACT_INTEGER 0x1p53

json_t *sen_json_from_name(sen_arg_t name)
{
    struct sen_buffer text = { 0 };

    sen_append_escaped(&text, name, SEN_ESCAPE_PLAIN);
    json_t *string = text.failed ? nullptr : json_stringn_nocheck(text.data, text.size);
    sen_text_free(&text);
    return string;
}

json_t *sen_json_from_string(const char *string)
{
    return sen_json_from_name(sen_arg_from_string(string));
}

json_t *sen_json_from_number(double number)
{
    const bool is_integer = number == floor(number) && fabs(number) <= MAX_EXACT_INTEGER;
    return is_integer ? json_integer((json_int_t)number) : json_real(number);
}

void sen_json_push(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) != 0) {
        json_decref(*array);
        *array = nullptr;
    }
}

json_t *sen_json_merge(json_t *object, json_t *fields)
{
    if (json_object_update_new(object, fields) == 0)
        return object;
    json_decref(object);
    return nullptr;
}

/* snprintf and strtod use the same locale, so the result does not depend on it. */
static bool is_exact_at_short_precision(json_t *value)
{
    if (json_is_real(value)) {
        char digits[40];
        (void)snprintf(digits, sizeof digits, "%.*g", DBL_DIG, json_real_value(value));
        return strtod(digits, nullptr) == json_real_value(value);
    }
    bool is_exact = true;
    for (size_t i = 0; is_exact && i < json_array_size(value); i++)
        is_exact = is_exact_at_short_precision(json_array_get(value, i));
    for (void *it = json_object_iter(value); is_exact && it; it = json_object_iter_next(value, it))
        is_exact = is_exact_at_short_precision(json_object_iter_value(it));
    return is_exact;
}

/* DBL_DIG digits reproduce a decimal as it was typed; DBL_DECIMAL_DIG reproduce any double. */
void sen_append_exact_json(struct sen_buffer *text, json_t *value)
{
    size_t digits = is_exact_at_short_precision(value) ? DBL_DIG : DBL_DECIMAL_DIG;

    sen_json_append(text, value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
    json_decref(value);
}
