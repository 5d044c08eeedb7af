/* Two threads share a log, which is allowed, and a counter without a lock, which is a race. */
#include <pthread.h>

#include "check.h"

static volatile int unguarded;

static void *append_and_count(void *log) {
    OK(firmlog_append(log, "x", 1, NULL));
    unguarded = 1;
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    firmlog *log = open_log(argv[1]);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, append_and_count, log) == 0);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    return firmlog_close(log);
}
