/* The service of sentinel-rls, on rule files in memory and with no port. */
#ifndef TESTS_FUZZ_RLS_H
#define TESTS_FUZZ_RLS_H

#include "rls/service/service.h"

/* Returns whether `files` are valid. Close the service in either case. */
bool open_service(struct rls_service *service, const sen_file_t *files, size_t count);
void close_service(struct rls_service *service);

#endif
