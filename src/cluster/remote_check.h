/* The operations of a rule limiter that counts in the token backend. */
#ifndef SEN_CLUSTER_REMOTE_CHECK_H
#define SEN_CLUSTER_REMOTE_CHECK_H

#include "core/chain/limiter_binding.h"

extern const struct sen_limiter_ops sen_remote_limiter_ops;

#endif
