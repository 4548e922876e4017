/* The main thread: it accepts connections, reloads files, and stops the workers on a signal. */
#ifndef SEN_RLS_SERVER_H
#define SEN_RLS_SERVER_H

#include "rls/service/service.h"

/* Serves until SIGTERM or SIGINT, and returns once every connection has drained. */
int sen_rls_run_server(struct rls_service *service, sen_error_t *error);

#endif
