/* Compiler attributes and hints. */
#ifndef SEN_BASE_COMPILER_H
#define SEN_BASE_COMPILER_H

#include <stddef.h>

#define SEN_CACHE_LINE_SIZE 64

#define SEN_INLINE static inline __attribute__((always_inline))
#define SEN_NOINLINE __attribute__((noinline))
#define sen_likely(condition) __builtin_expect(!!(condition), 1)
#define sen_unlikely(condition) __builtin_expect(!!(condition), 0)

/* Returns the object of `type` whose `member` is at `pointer`. */
#define sen_container_of(pointer, type, member)                                                    \
    ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

#endif
