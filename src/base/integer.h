/* Unsigned arithmetic that does not wrap. */
#ifndef SEN_BASE_INTEGER_H
#define SEN_BASE_INTEGER_H

#include <stdint.h>

__extension__ typedef unsigned __int128 sen_u128;
__extension__ typedef __int128 sen_i128;

static inline uint64_t sen_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t sen_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Returns a - b, or 0 if b is larger. */
static inline uint64_t sen_saturating_sub(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* Rounds down, and caps the quotient at 2^62 so that a time or a count can be added to it. */
static inline uint64_t sen_saturating_divide(sen_u128 dividend, uint64_t divisor)
{
    const uint64_t max_quotient = UINT64_C(1) << 62;
    sen_u128 quotient = dividend >> 64 ? dividend / divisor : (uint64_t)dividend / divisor;
    return quotient < max_quotient ? (uint64_t)quotient : max_quotient;
}

#endif
