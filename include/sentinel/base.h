/*
 * Declarations that all headers use: the version, the export macro and errors.
 *
 * Unless its contract says otherwise, a function may be called from any thread, and borrows its
 * pointer arguments only for the duration of the call. It returns 0 on success. On failure it
 * returns -1 and changes nothing.
 *
 * Initialize option structs with designated initializers. A member that is zero has its default
 * value, and `reserved` must stay zero.
 */
#ifndef SENTINEL_BASE_H
#define SENTINEL_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SEN_VERSION "0.2.0"

#define SEN_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define SEN_BEGIN_DECLS extern "C" {
#define SEN_END_DECLS }
#else
#define SEN_BEGIN_DECLS
#define SEN_END_DECLS
#endif

SEN_BEGIN_DECLS

/* The maximum length of a resource, origin, entrance or switch name, in bytes. */
#define SEN_NAME_MAX 1024

typedef struct sen_engine sen_engine_t;
typedef struct sen_resource sen_resource_t;

typedef enum sen_error_code {
    SEN_OK,
    SEN_ERROR_INVALID,   /* the input or an argument is invalid */
    SEN_ERROR_LIMIT,     /* the input exceeds a documented limit */
    SEN_ERROR_MEMORY,    /* an allocation failed */
    SEN_ERROR_IO,        /* a file, socket or server failed */
    SEN_ERROR_NOT_FOUND, /* the rule, resource or breaker does not exist */
    SEN_ERROR_CONFLICT,  /* a write would overwrite a concurrent change */
    SEN_ERROR_READ_ONLY  /* no writable source contains these rules */
} sen_error_code_t;

/* Describes why a function failed. The caller owns it, and may always pass NULL instead. */
typedef struct sen_error {
    sen_error_code_t code;
    uint32_t line;      /* the line in the document, from 1; 0 if there is none */
    char field[96];     /* the invalid rule field, such as "count"; may be empty */
    char message[1024]; /* "rules.yaml:12: flow[2].count: must be >= 0, got -5" */
    uint64_t reserved[4];
} sen_error_t;

/* Returns the version of the library that is loaded at run time, as a static string. */
SEN_API const char *sen_version(void);

/* Fills in `error`, which may be NULL, and returns -1. For custom sources and backends. */
SEN_API int sen_error_set(sen_error_t *error, sen_error_code_t code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

SEN_END_DECLS

#endif
