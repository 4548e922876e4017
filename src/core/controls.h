/* The controls that the core owns: the engine's enabled flag, and the runtime switches. */
#ifndef SEN_CORE_CONTROLS_H
#define SEN_CORE_CONTROLS_H

#include "core/shared_state.h"

/* Applies `control` in this process only. A control of another kind goes to the slots. */
void sen_apply_control(sen_engine_t *engine, const struct sen_control *control);

/* For a rule's runtime key. The switch lasts as long as the engine. NULL if memory ran out. */
struct sen_runtime_switch *sen_get_or_create_switch(sen_engine_t *engine, const char *key);

#endif
