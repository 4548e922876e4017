/* The process's list of engines, and what happens to them when a thread ends or at fork(). */
#ifndef SEN_CORE_PROCESS_H
#define SEN_CORE_PROCESS_H

#include "core/engine_impl.h"

void sen_init_engine_locks(sen_engine_t *engine);

/* Returns false if the process has run out of thread keys or memory. */
bool sen_register_engine(sen_engine_t *engine);
void sen_unregister_engine(sen_engine_t *engine);

/* The out-of-line part of sen_recover_from_fork. */
void sen_reset_in_flight_counts(sen_engine_t *engine);

/*
 * In a read section. In a forked child, discards the parent's calls in flight. That is deferred
 * until the child uses the engine, because most children only call exec.
 */
SEN_INLINE void sen_recover_from_fork(sen_engine_t *engine)
{
    if (sen_unlikely(sen_load_acquire(&engine->needs_fork_recovery)))
        sen_reset_in_flight_counts(engine);
}

#endif
