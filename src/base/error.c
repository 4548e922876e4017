/* The functions of sentinel/base.h: the library version, and filling in an error. */
#include <sentinel/base.h>

#include <stdarg.h>
#include <stdio.h>

const char *sen_version(void)
{
    return SEN_VERSION;
}

int sen_error_set(sen_error_t *error, sen_error_code_t code, const char *format, ...)
{
    if (!error)
        return -1;

    /* Formatted in a copy, because an argument may be error->message. */
    sen_error_t formatted = { .code = code };
    va_list args;
    va_start(args);
    (void)vsnprintf(formatted.message, sizeof formatted.message, format, args);
    va_end(args);
    *error = formatted;
    return -1;
}
