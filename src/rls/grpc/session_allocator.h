/*
 * An allocator for one thread's nghttp2 sessions, which allocate a dozen small blocks per call.
 * An arena would grow for as long as a connection lasts, because the blocks are freed one by one.
 */
#ifndef SEN_RLS_GRPC_SESSION_ALLOCATOR_H
#define SEN_RLS_GRPC_SESSION_ALLOCATOR_H

#include <nghttp2/nghttp2.h>

enum { RLS_SIZE_CLASS_COUNT = 8 };

/* A zeroed allocator is empty. */
struct rls_session_allocator {
    union rls_block *free_lists[RLS_SIZE_CLASS_COUNT];
    unsigned free_counts[RLS_SIZE_CLASS_COUNT];
    void *reserve;
};

nghttp2_mem sen_rls_allocator_get_callbacks(struct rls_session_allocator *allocator);

/*
 * Ensures that a session's stream queue can grow once, or returns false. If that allocation fails
 * while a body is submitted, nghttp2 1.52 frees the body's frame twice.
 */
bool sen_rls_allocator_reserve(struct rls_session_allocator *allocator);

/* Frees the cached blocks. */
void sen_rls_allocator_free(struct rls_session_allocator *allocator);

#endif
