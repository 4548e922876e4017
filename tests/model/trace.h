/*
 * Tracing of every memory access that the library makes.
 *
 * The library is compiled with -fsanitize=thread, and linked with trace.c instead of the
 * sanitizer's runtime. The program defines the two functions below, and must not itself be
 * instrumented.
 */
#ifndef TESTS_MODEL_TRACE_H
#define TESTS_MODEL_TRACE_H

#include <stddef.h>
#include <stdint.h>

/*
 * Both are called just before the access. A failed compare-and-swap counts as a write. `site` is
 * the address of the accessing code.
 */
void trace_plain_access(uintptr_t address, size_t size, bool is_write);
void trace_atomic_access(uintptr_t address, size_t size, bool is_write, uintptr_t site);

#endif
