/* A pre-forking server in miniature: four workers append to one log, and one that dies is replaced.
 *
 *     cc prefork.c $(pkg-config --cflags --libs firmlog) -o prefork && ./prefork orders 1000
 *
 * Kill any worker meanwhile, also the host that `firmlog status orders` shows as the writer. The others
 * only pause, and in the end the log has each order once.
 */
#define _POSIX_C_SOURCE 200809L
#include <firmlog.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 4 };

static void check(firmlog_status status) {
    if (status != FIRMLOG_OK) {
        fprintf(stderr, "%s: %s\n", firmlog_status_name(status), firmlog_last_error());
        exit(1);
    }
}

static void work(const char *dir, int worker, int orders) {
    /* A handle does not survive fork, so each worker opens its own. */
    firmlog *log;
    firmlog_options options = {.size = sizeof options, .flags = FIRMLOG_OPEN_SHARED};
    check(firmlog_open(dir, &options, &log));

    for (int order = worker; order < orders; order += WORKERS) {
        char text[32];
        snprintf(text, sizeof text, "order %d", order);
        struct iovec record = {text, strlen(text)};
        /* A replacement starts from the first order again. The id keeps it from writing any twice. */
        firmlog_batch_options once = {.size = sizeof once, .id = text, .id_len = strlen(text)};
        check(firmlog_append_batch(log, &record, 1, &once, NULL));
    }
    check(firmlog_close(log)); /* If this worker is the host, another takes over. */
}

static pid_t start_worker(const char *dir, int worker, int orders) {
    pid_t pid = fork();
    if (pid < 0) {
        perror("fork");
        exit(1);
    }
    if (pid == 0) {
        work(dir, worker, orders);
        exit(0);
    }
    return pid;
}

int main(int argc, char **argv) {
    int orders = argc == 3 ? atoi(argv[2]) : 0;
    if (orders <= 0) {
        fprintf(stderr, "usage: %s LOG_FOLDER ORDERS\n", argv[0]);
        return 2;
    }
    pid_t workers[WORKERS], ended;
    for (int worker = 0; worker < WORKERS; worker++) workers[worker] = start_worker(argv[1], worker, orders);

    int status, exit_status = 0;
    while ((ended = wait(&status)) > 0) {
        if (WIFEXITED(status) && WEXITSTATUS(status) != 0) exit_status = 1;
        for (int worker = 0; worker < WORKERS; worker++) {
            if (workers[worker] != ended || !WIFSIGNALED(status)) continue;
            fprintf(stderr, "replacing worker %d\n", worker);
            workers[worker] = start_worker(argv[1], worker, orders);
        }
    }
    return exit_status;
}
