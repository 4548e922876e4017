/*
 * Running jansson on an arena, to bound the memory that untrusted input takes. It is for programs
 * only: an embedded library must not replace the allocator of its host's jansson.
 */
#ifndef SEN_DOCUMENT_JSON_ARENA_H
#define SEN_DOCUMENT_JSON_ARENA_H

#include "base/arena.h"

/* Replaces jansson's allocator. Call it before any other thread uses jansson. */
void sen_json_install_arena_allocator(void);

/*
 * Calls `callback`, during which jansson allocates from `arena` on this thread. It does not nest.
 *
 * Ownership: the values belong to `arena`. After the call, do not change them or call json_decref.
 * Failure:   returns false if the arena ran out. `callback` was then abandoned by longjmp.
 */
bool sen_json_run_in_arena(struct sen_arena *arena, void (*callback)(void *user), void *user);

#endif
