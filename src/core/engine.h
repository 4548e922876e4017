/* Creating an engine. The core names no slot: its caller passes them in. */
#ifndef SEN_CORE_ENGINE_H
#define SEN_CORE_ENGINE_H

#include "core/chain/slot.h"

/* As sen_engine_new. `slots` must outlive the engine. */
sen_engine_t *sen_create_engine(const sen_config_t *config, struct sen_slot_list slots,
                                sen_error_t *error);

#endif
