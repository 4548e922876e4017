/* Creating an engine with the default chain. */
#include "slots/default_chain.h"

#include "core/engine.h"

#define LIST_SLOT(slot) &(slot),
static const struct sen_slot_type *const slots[] = { SEN_DEFAULT_CHAIN(LIST_SLOT) };

enum { SLOT_COUNT = sizeof slots / sizeof *slots };
static_assert(SLOT_COUNT <= SEN_MAX_SLOT_COUNT);

sen_engine_t *sen_engine_new(const sen_config_t *config, sen_error_t *error)
{
    return sen_create_engine(config, (struct sen_slot_list){ slots, SLOT_COUNT }, error);
}
