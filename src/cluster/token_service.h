/* Finding an engine's token service. */
#ifndef SEN_CLUSTER_TOKEN_SERVICE_H
#define SEN_CLUSTER_TOKEN_SERVICE_H

#include "cluster/remote_limiter.h"

/* Returns NULL if the engine has no backend. Lock-free. */
struct sen_token_service *sen_find_token_service(sen_engine_t *engine);

#endif
