/* Forcing and releasing breakers on behalf of other processes. */
#ifndef SEN_SLOTS_BREAKER_CONTROL_H
#define SEN_SLOTS_BREAKER_CONTROL_H

#include "core/chain/slot.h"

/* The degrade slot's apply_control hook. */
void sen_apply_breaker_control(sen_engine_t *engine, const struct sen_control *control);

#endif
