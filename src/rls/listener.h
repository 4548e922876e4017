/* Opening listening sockets. */
#ifndef SEN_RLS_LISTENER_H
#define SEN_RLS_LISTENER_H

#include "rls/config/settings.h"

/* Returns a non-blocking socket and logs its address under `name`, or returns -1. */
int sen_rls_listen_tcp(sen_engine_t *engine, const char *name, struct rls_address address,
                       sen_error_t *error);

/* As sen_rls_listen_tcp, for a Unix socket. Replaces a stale socket file at `path`. */
int sen_rls_listen_unix(sen_engine_t *engine, const char *name, const char *path,
                        sen_error_t *error);

#endif
