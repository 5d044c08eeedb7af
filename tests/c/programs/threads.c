/* Many threads on one handle. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <semaphore.h>

#include "check.h"

enum { THREADS = 64, ROUNDS = 40 };

static firmlog *shared;
static sem_t started;
static pthread_t threads[THREADS];
static uint64_t positions[THREADS][ROUNDS];

static void start_all(void *(*work)(void *)) {
    sem_init(&started, 0, 0);
    for (uintptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
}

static void join_all(void) {
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void *append_and_read_back(void *argument) {
    uint64_t thread = (uintptr_t)argument;
    firmlog_reader *reader;
    GIVES(FIRMLOG_INVALID_ARGUMENT, firmlog_read(shared, 1000000 + thread, &reader));
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t data[16] = {thread, round}, *position = &positions[thread][round];
        struct iovec batch = {data, sizeof data};
        switch ((thread + round) % 3) {
        case 0: OK(firmlog_append(shared, data, sizeof data, position)); break;
        case 1: OK(firmlog_append_batch(shared, &batch, 1, NULL, position)); break;
        default:
            OK(firmlog_submit(shared, data, sizeof data, position));
            OK(firmlog_wait(shared, *position, FIRMLOG_FOREVER));
        }
        if (round % 10 != 0) continue;
        firmlog_record record;
        reader = read_from(shared, *position);
        OK(firmlog_reader_next(reader, 0, &record));
        CHECK(record.len == sizeof data && memcmp(record.data, data, sizeof data) == 0);
        firmlog_reader_close(reader);
    }
    char own[32];
    sprintf(own, "position %d ", (int)(1000000 + thread));
    CHECK(strstr(firmlog_last_error(), own) != NULL);
    return NULL;
}

static void appending(const char *dir) {
    firmlog_options options = {.size = sizeof options, .segment_bytes = 64 << 10};
    OK(firmlog_open(dir, &options, &shared));
    firmlog_reader *follower = read_from(shared, 0);
    start_all(append_and_read_back);
    static uint64_t seen[THREADS][ROUNDS];
    for (int i = 0; i < THREADS * ROUNDS; i++) {
        firmlog_record record;
        uint64_t data[2];
        OK(firmlog_reader_next(follower, PATIENCE_MS, &record));
        memcpy(data, record.data, sizeof data);
        seen[data[0]][data[1]] = record.position;
    }
    join_all();
    CHECK(memcmp(seen, positions, sizeof seen) == 0 && next_position(shared) == THREADS * ROUNDS);
    firmlog_reader_close(follower);
    OK(firmlog_close(shared));
}

static void *append_until_closed(void *argument) {
    uint64_t *acknowledged = &positions[(uintptr_t)argument][0];
    firmlog_status status;
    while ((status = firmlog_append(shared, "x", 1, NULL)) == FIRMLOG_OK) {
        if (++*acknowledged == 1) sem_post(&started);
    }
    GIVES(FIRMLOG_CLOSED, status);
    return NULL;
}

static void shutdown_under_appends(const char *dir) {
    shared = open_log(dir);
    start_all(append_until_closed);
    for (int i = 0; i < THREADS; i++) sem_wait(&started);
    OK(firmlog_shutdown(shared));
    join_all();
    OK(firmlog_close(shared));

    uint64_t acknowledged = 0;
    for (int i = 0; i < THREADS; i++) acknowledged += positions[i][0];
    shared = open_log(dir);
    CHECK(next_position(shared) == acknowledged);
    OK(firmlog_close(shared));
}

static int dawdle(void *first_time, uint64_t checked_records, uint64_t total_records) {
    (void)checked_records, (void)total_records;
    if (*(bool *)first_time) sem_post(&started);
    *(bool *)first_time = false;
    return 0;
}

/* One thread is certainly inside a call on the log, and the others use its readers. */
static void *wait_until_closed(void *argument) {
    if (argument == NULL) {
        bool first_time = true;
        firmlog_scrub_options slow = {sizeof slow, 1, dawdle, &first_time};
        firmlog_scrub_report *report;
        GIVES(FIRMLOG_CLOSED, firmlog_scrub(shared, &slow, &report));
        return NULL;
    }
    firmlog_reader *reader = read_from(shared, next_position(shared));
    firmlog_record record;
    sem_post(&started);
    GIVES(FIRMLOG_CLOSED, firmlog_reader_next(reader, FIRMLOG_FOREVER, &record));
    firmlog_reader_close(reader);
    return NULL;
}

static void close_under_waits(const char *dir) {
    shared = open_log(dir);
    fill(shared, 100, 10000);
    start_all(wait_until_closed);
    for (int i = 0; i < THREADS; i++) sem_wait(&started);
    OK(firmlog_close(shared));
    join_all();
}

int main(int argc, char **argv) {
    CASE(appending);
    CASE(shutdown_under_appends);
    CASE(close_under_waits);
    return 2;
}
