/* FIRMLOG_OPEN_SHARED, beside a host in another process. */
#define _DEFAULT_SOURCE
#include <pthread.h>

#include "host.h"

enum { THREADS = 8, ROUNDS = 100 };

static firmlog *open_shared(const char *dir, int64_t timeout_ms) {
    firmlog *log = NULL;
    OK(firmlog_open(dir, WITH(firmlog_options, .flags = FIRMLOG_OPEN_SHARED, .timeout_ms = timeout_ms), &log));
    return log;
}

static pid_t host_of(firmlog *log) {
    firmlog_info *info;
    OK(firmlog_get_info(log, &info));
    pid_t pid = (pid_t)info->writer_pid;
    firmlog_info_free(info);
    return pid;
}

/* Waits as an event loop does. */
static void await_news(firmlog *log) {
    int fd;
    uint64_t count;
    OK(firmlog_fd(log, &fd));
    CHECK(readable(fd, PATIENCE_MS) && read(fd, &count, sizeof count) == sizeof count);
}

static void check_every_call(firmlog *log) {
    uint64_t position, mark;
    bool is_repeat, found;
    struct iovec records[] = {{"b", 1}, {"c", 1}}, keys[] = {{"ada", 3}, {NULL, 0}};
    int64_t timestamps[] = {5, FIRMLOG_NO_TIMESTAMP};
    firmlog_batch_options *all = WITH(firmlog_batch_options, .timestamps_ns = timestamps, .keys = keys, .key_count = 2,
                                      .id = "i", .id_len = 1, .is_repeat = &is_repeat, .mark_source = "orders", .mark_value = 7);
    OK(firmlog_append(log, NULL, 0, &position));
    CHECK(position == 0);
    OK(firmlog_append_batch(log, records, 2, all, &position));
    CHECK(position == 1 && !is_repeat);
    OK(firmlog_submit_batch(log, records, 2, all, &position));
    CHECK(position == 1 && is_repeat);
    GIVES(FIRMLOG_CONFLICT, firmlog_append_batch(log, records, 2, WITH(firmlog_batch_options, .mark_source = "orders", .mark_value = 7), NULL));
    CHECK(last_failure().has_stored && last_failure().stored == 7);
    OK(firmlog_submit(log, "d", 1, &position));
    OK(firmlog_wait(log, position, FIRMLOG_FOREVER));
    INVALID("position 4", firmlog_wait(log, 4, 0));
    OK(firmlog_submit_batch(log, NULL, 0, WITH(firmlog_batch_options, .mark_source = "orders", .mark_value = 8), NULL));
    OK(firmlog_sync(log));
    OK(firmlog_mark(log, "orders", &mark, &found));
    CHECK(found && mark == 8 && next_position(log) == 4);
    OK(firmlog_delete_mark(log, "orders", &found));
    CHECK(found);

    char bytes[8];
    firmlog_record_info record = {.size = sizeof record};
    OK(firmlog_get_keyed(log, 1, bytes, sizeof bytes, &record));
    CHECK(record.timestamp_ns == 5 && record.key_len == 3 && memcmp(bytes, "bada", 4) == 0);
    OK(firmlog_shutdown(log));
    GIVES(FIRMLOG_CLOSED, firmlog_append(log, "e", 1, NULL));
    OK(firmlog_wait(log, 3, 0));
    OK(firmlog_close(log));
}

static void calls_of_the_host(const char *dir) {
    firmlog *log = open_shared(dir, 0);
    CHECK(host_of(log) == getpid());
    check_every_call(log);
}

static void calls_of_a_guest(const char *dir) {
    pid_t host = start_host(dir);
    firmlog *log = open_shared(dir, FIRMLOG_FOREVER);
    CHECK(host_of(log) == host);
    check_every_call(log);
    kill_host(host);
}

static void refusals(const char *dir) {
    firmlog *log = open_log(dir), *other = NULL;
    firmlog_options options = {.size = sizeof options, .flags = FIRMLOG_OPEN_SHARED, .lock_timeout_ms = 1};
    REFUSED(FIRMLOG_LOCKED, "does not share", firmlog_open(dir, &options, &other));
    OK(firmlog_close(log));
    log = open_shared(dir, 0);
    REFUSED(FIRMLOG_LOCKED, "shared handles", firmlog_open(dir, WITH(firmlog_options, .lock_timeout_ms = 1), &other));
    options.timeout_ms = -2;
    INVALID("timeout_ms", firmlog_open(dir, &options, &other));
    CHECK(other == NULL);
    OK(firmlog_close(log));
}

static void paused_host(const char *dir) {
    pid_t host = start_host(dir);
    pause_host(host);
    firmlog *hasty = open_shared(dir, 20), *log = open_shared(dir, 0);
    GIVES(FIRMLOG_UNAVAILABLE, firmlog_append(hasty, "refused", 7, NULL));
    CHECK(last_failure().holder_pid == (uint32_t)host && strcmp(last_failure().path, dir) == 0);
    GIVES(FIRMLOG_UNAVAILABLE, firmlog_submit(hasty, "refused", 7, NULL));
    struct iovec record = {"kept", 4};
    for (int i = 0; i < 1000; i++) GIVES(FIRMLOG_AGAIN, firmlog_try_submit_batch(log, &record, 1, NULL, NULL));

    /* Only the descriptor says that the host is back. */
    int fd;
    uint64_t position;
    OK(firmlog_fd(log, &fd));
    while (readable(fd, 150)) await_news(log);
    kill(host, SIGCONT);
    firmlog_status status;
    do await_news(log);
    while ((status = firmlog_try_submit_batch(log, &record, 1, NULL, &position)) == FIRMLOG_AGAIN);
    OK(status);
    OK(firmlog_wait(log, position, FIRMLOG_FOREVER));
    OK(firmlog_close(hasty));
    CHECK(next_position(log) == 1);
    OK(firmlog_close(log));
    kill_host(host);
}

/* Nobody else appends, so even a batch that has died with the host gets its position again. */
static void event_loop_through_a_death(const char *dir) {
    enum { RECORDS = 600, BYTES = 3000 };
    pid_t host = start_host(dir);
    firmlog *log = open_shared(dir, 0);
    char bytes[BYTES];
    for (uint64_t submitted = 0, durable = 0; durable < RECORDS;) {
        firmlog_status status = FIRMLOG_OK;
        while (submitted < RECORDS && submitted < durable + 50 && status == FIRMLOG_OK) {
            uint64_t position;
            struct iovec record = {memset(bytes, (int)(submitted & 255), BYTES), BYTES};
            if ((status = firmlog_try_submit_batch(log, &record, 1, NULL, &position)) == FIRMLOG_AGAIN) break;
            OK(status);
            CHECK(position == submitted);
            if (++submitted == RECORDS / 2) kill_host(host);
        }
        await_news(log);
        while (durable < submitted && (status = firmlog_wait(log, durable, 0)) != FIRMLOG_TIMEOUT) OK(status), durable++;
    }
    firmlog_reader *reader = read_from(log, 0);
    firmlog_record record;
    for (uint64_t position = 0; position < RECORDS; position++) {
        OK(firmlog_reader_next(reader, 0, &record));
        check_filled(&record, position);
    }
    GIVES(FIRMLOG_END, firmlog_reader_next(reader, 0, &record));
    firmlog_reader_close(reader);
    OK(firmlog_close(log));
}

static firmlog *handles[2];
static uint64_t positions[THREADS][ROUNDS];

static void *append_rounds(void *argument) {
    uint64_t thread = (uintptr_t)argument;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t data[2] = {thread, round};
        OK(firmlog_append(handles[thread % 2], data, sizeof data, &positions[thread][round]));
    }
    return NULL;
}

static void threads_through_a_death(const char *dir) {
    pthread_t threads[THREADS];
    pid_t host = start_host(dir);
    for (int i = 0; i < 2; i++) handles[i] = open_shared(dir, 0);
    for (uintptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, append_rounds, (void *)i) == 0);
    /* A thread that appends would always kill the host between two commits. */
    while (next_position(handles[0]) < ROUNDS) usleep(1000);
    kill_host(host);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    uint64_t last;
    OK(firmlog_append(handles[0], NULL, 0, &last));
    CHECK(last == THREADS * ROUNDS && host_of(handles[0]) == getpid());
    for (uint64_t i = 0; i < THREADS * ROUNDS; i++) {
        uint64_t data[2];
        OK(firmlog_get(handles[1], i, data, sizeof data, WITH(firmlog_record_info, .len = 0)));
        CHECK(positions[data[0]][data[1]] == i);
    }
    for (int i = 0; i < 2; i++) OK(firmlog_close(handles[i]));
}

int main(int argc, char **argv) {
    CASE(calls_of_the_host);
    CASE(calls_of_a_guest);
    CASE(refusals);
    CASE(paused_host);
    CASE(event_loop_through_a_death);
    CASE(threads_through_a_death);
    return 2;
}
