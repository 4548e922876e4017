/* Reporting a helper's failure. */
#include "support/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* Weak, because the benchmarks do not link cmocka. */
[[gnu::weak]] void fail_cmocka_test(const char *file, int line) __asm__("_fail");

void fail_test_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;

    fflush(stdout);
    fprintf(stderr, "%s:%d: ", file, line);
    va_start(arguments);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    if (fail_cmocka_test && gettid() == getpid())
        fail_cmocka_test(file, line);
    _exit(1);
}
