/* A process that hosts a shared log and does nothing else. */
#ifndef HOST_H
#define HOST_H

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* Call it before this process has threads. The host does not outlive a case that fails. */
static inline pid_t start_host(const char *dir) {
    int ready[2];
    char byte;
    CHECK(pipe(ready) == 0);
    pid_t host = fork();
    if (host == 0) {
        firmlog *log;
        firmlog_options options;
        memset(&options, 0, sizeof options);
        options.size = sizeof options, options.flags = FIRMLOG_OPEN_SHARED;
        CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
        OK(firmlog_open(dir, &options, &log));
        CHECK(write(ready[1], "", 1) == 1);
        for (;;) pause();
    }
    close(ready[1]);
    CHECK(read(ready[0], &byte, 1) == 1);
    close(ready[0]);
    return host;
}

static inline void pause_host(pid_t host) { CHECK(kill(host, SIGSTOP) == 0 && waitpid(host, NULL, WUNTRACED) == host); }

static inline void kill_host(pid_t host) { CHECK(kill(host, SIGKILL) == 0 && waitpid(host, NULL, 0) == host); }

#endif
