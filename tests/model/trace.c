/* The functions that gcc and clang call from instrumented code. All atomics are seq_cst. */
#include "trace.h"

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): required names
// NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter): required signatures
#pragma GCC diagnostic ignored "-Wunused-parameter"

__extension__ typedef unsigned __int128 uint128_t;

#define DEFINE_NO_OP(name, ...)                                                                    \
    void __tsan_##name(__VA_ARGS__)                                                                \
    {                                                                                              \
    }

DEFINE_NO_OP(init, void)
DEFINE_NO_OP(func_entry, void *caller)
DEFINE_NO_OP(func_exit, void)
DEFINE_NO_OP(atomic_signal_fence, int order)

void __tsan_atomic_thread_fence(int order)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

#define DEFINE_PLAIN_ACCESS(name, size, is_write, ...)                                             \
    void __tsan_##name(__VA_ARGS__)                                                                \
    {                                                                                              \
        trace_plain_access((uintptr_t)address, size, is_write);                                    \
    }

#define DEFINE_PLAIN_ACCESSES(size)                                                                \
    DEFINE_PLAIN_ACCESS(read##size, size, false, void *address)                                    \
    DEFINE_PLAIN_ACCESS(write##size, size, true, void *address)                                    \
    DEFINE_PLAIN_ACCESS(unaligned_read##size, size, false, void *address)                          \
    DEFINE_PLAIN_ACCESS(unaligned_write##size, size, true, void *address)

DEFINE_PLAIN_ACCESSES(1)
DEFINE_PLAIN_ACCESSES(2)
DEFINE_PLAIN_ACCESSES(4)
DEFINE_PLAIN_ACCESSES(8)
DEFINE_PLAIN_ACCESSES(16)
DEFINE_PLAIN_ACCESS(read_range, size, false, void *address, size_t size)
DEFINE_PLAIN_ACCESS(write_range, size, true, void *address, size_t size)

#define DEFINE_MEMORY_FUNCTION(name, source_type, reads_source)                                    \
    void *__tsan_##name(void *destination, source_type source, size_t size)                        \
    {                                                                                              \
        if (reads_source)                                                                          \
            trace_plain_access((uintptr_t)source, size, false);                                    \
        trace_plain_access((uintptr_t)destination, size, true);                                    \
        return __builtin_##name(destination, source, size);                                        \
    }

DEFINE_MEMORY_FUNCTION(memcpy, const void *, true)
DEFINE_MEMORY_FUNCTION(memmove, const void *, true)
DEFINE_MEMORY_FUNCTION(memset, int, false)

#define TRACE_ATOMIC(is_write)                                                                     \
    trace_atomic_access((uintptr_t)address, sizeof *address, is_write,                             \
                        (uintptr_t)__builtin_return_address(0))

#define DEFINE_COMPARE_EXCHANGES(bits, type)                                                       \
    type __tsan_atomic##bits##_compare_exchange_val(type *address, type expected, type desired,    \
                                                    int success_order, int failure_order)          \
    {                                                                                              \
        TRACE_ATOMIC(true);                                                                        \
        return __sync_val_compare_and_swap(address, expected, desired);                            \
    }                                                                                              \
    DEFINE_COMPARE_EXCHANGE(bits, type, strong)                                                    \
    DEFINE_COMPARE_EXCHANGE(bits, type, weak)

#define DEFINE_COMPARE_EXCHANGE(bits, type, strength)                                              \
    int __tsan_atomic##bits##_compare_exchange_##strength(                                         \
        type *address, type *expected, type desired, int success_order, int failure_order)         \
    {                                                                                              \
        TRACE_ATOMIC(true);                                                                        \
        const type expected_value = *expected;                                                     \
        *expected = __sync_val_compare_and_swap(address, expected_value, desired);                 \
        return *expected == expected_value;                                                        \
    }

#define DEFINE_UPDATE(bits, type, name, builtin)                                                   \
    type __tsan_atomic##bits##_##name(type *address, type value, int order)                        \
    {                                                                                              \
        TRACE_ATOMIC(true);                                                                        \
        return builtin(address, value, __ATOMIC_SEQ_CST);                                          \
    }

#define DEFINE_ATOMICS(bits, type)                                                                 \
    type __tsan_atomic##bits##_load(const type *address, int order)                                \
    {                                                                                              \
        TRACE_ATOMIC(false);                                                                       \
        return __atomic_load_n(address, __ATOMIC_SEQ_CST);                                         \
    }                                                                                              \
    void __tsan_atomic##bits##_store(type *address, type value, int order)                         \
    {                                                                                              \
        TRACE_ATOMIC(true);                                                                        \
        __atomic_store_n(address, value, __ATOMIC_SEQ_CST);                                        \
    }                                                                                              \
    DEFINE_UPDATE(bits, type, exchange, __atomic_exchange_n)                                       \
    DEFINE_UPDATE(bits, type, fetch_add, __atomic_fetch_add)                                       \
    DEFINE_UPDATE(bits, type, fetch_sub, __atomic_fetch_sub)                                       \
    DEFINE_UPDATE(bits, type, fetch_and, __atomic_fetch_and)                                       \
    DEFINE_UPDATE(bits, type, fetch_or, __atomic_fetch_or)                                         \
    DEFINE_COMPARE_EXCHANGES(bits, type)

DEFINE_ATOMICS(8, uint8_t)
DEFINE_ATOMICS(16, uint16_t)
DEFINE_ATOMICS(32, uint32_t)
DEFINE_ATOMICS(64, uint64_t)
DEFINE_COMPARE_EXCHANGES(128, uint128_t)

// NOLINTEND(misc-unused-parameters,readability-non-const-parameter)
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)
