/* Starting threads that receive none of the application's signals. */
#ifndef SEN_IO_THREAD_H
#define SEN_IO_THREAD_H

#include <errno.h>
#include <pthread.h>
#include <signal.h>

/* Blocks every signal on this thread, and so on those it creates. Returns the previous mask. */
static inline sigset_t sen_block_all_signals(void)
{
    sigset_t all_signals;
    sigset_t previous_mask;

    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    return previous_mask;
}

/* Creates a joinable thread with every signal blocked. Returns false with errno set. */
static inline bool sen_start_thread(pthread_t *thread, void *(*run)(void *user), void *user)
{
    const sigset_t previous_mask = sen_block_all_signals();
    const int status = pthread_create(thread, nullptr, run, user);

    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    errno = status;
    return status == 0;
}

#endif
