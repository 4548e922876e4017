/*
 * The slots of every engine, in the order in which a call passes through them. The application's
 * own slots (custom.c) run between the checking slots.
 */
#ifndef SEN_SLOTS_DEFAULT_CHAIN_H
#define SEN_SLOTS_DEFAULT_CHAIN_H

#include "core/chain/slot.h"

#define SEN_DEFAULT_CHAIN(SLOT)                                                                    \
    SLOT(sen_node_selector_slot)                                                                   \
    SLOT(sen_cluster_builder_slot)                                                                 \
    SLOT(sen_statistic_slot)                                                                       \
    SLOT(sen_authority_slot)                                                                       \
    SLOT(sen_system_slot)                                                                          \
    SLOT(sen_param_flow_slot)                                                                      \
    SLOT(sen_flow_slot)                                                                            \
    SLOT(sen_degrade_slot)

#define SEN_DECLARE_SLOT(slot) extern const struct sen_slot_type slot;
SEN_DEFAULT_CHAIN(SEN_DECLARE_SLOT)

#endif
