/* Reporting a failed allocation. It is inline because error.c is only in libsentinel itself. */
#ifndef SEN_BASE_ERROR_H
#define SEN_BASE_ERROR_H

#include <sentinel/base.h>

/* Fills in `error` for a failed allocation, and returns -1. */
static inline int sen_set_out_of_memory(sen_error_t *error)
{
    sen_error_set(error, SEN_ERROR_MEMORY, "out of memory");
    return -1;
}

#endif
