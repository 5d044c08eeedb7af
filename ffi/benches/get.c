/* How long firmlog_get takes from the cache, beside a reader that is made for one record: get DIR ROUNDS */
#include <firmlog.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { RECORD_BYTES = 256, BATCH_RECORDS = 1024, BATCHES = 128, MAX_ROUNDS = 1001 };
enum { RECORDS = BATCHES * BATCH_RECORDS, NEWEST = (4 << 20) / RECORD_BYTES, JUST_READ = 100 };

static void check(firmlog_status status) {
    if (status == FIRMLOG_OK) return;
    fprintf(stderr, "%s\n", firmlog_last_error());
    exit(1);
}

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static void get(firmlog *log, uint64_t position) {
    uint64_t data[RECORD_BYTES / 8];
    check(firmlog_get(log, position, data, sizeof data, &(firmlog_record_info){.size = sizeof(firmlog_record_info)}));
    if (data[0] != position) exit(1);
}

static void read_one(firmlog *log, uint64_t position) {
    firmlog_reader *reader;
    firmlog_record record;
    check(firmlog_read(log, position, &reader));
    check(firmlog_reader_next(reader, 0, &record));
    firmlog_reader_close(reader);
}

static uint64_t one_of_the_newest(void) { return RECORDS - 1 - rand() % NEWEST; }
static uint64_t one_just_read(void) { return (uint64_t)(rand() % JUST_READ) * (RECORDS / 2 / JUST_READ); }

/* One slice of a few milliseconds. Returns the mean time of a call. */
static double slice_us(firmlog *log, void (*call)(firmlog *, uint64_t), uint64_t (*choose)(void), int calls) {
    double started = now_us();
    for (int i = 0; i < calls; i++) call(log, choose());
    return (now_us() - started) / calls;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_spread(double *values, int count) {
    qsort(values, count, sizeof *values, ascending);
    printf(" %.2f (%.2f to %.2f) |", values[count / 2], values[0], values[count - 1]);
}

static void row(firmlog *log, const char *title, uint64_t (*choose)(void), int rounds) {
    static double gets[MAX_ROUNDS], readers[MAX_ROUNDS], ratios[MAX_ROUNDS];
    slice_us(log, get, choose, 20 * JUST_READ);
    for (int round = 0; round < rounds; round++) {
        gets[round] = slice_us(log, get, choose, 5000);
        readers[round] = slice_us(log, read_one, choose, 50);
        ratios[round] = readers[round] / gets[round];
    }
    printf("| %s |", title);
    print_spread(gets, rounds), print_spread(readers, rounds), print_spread(ratios, rounds);
    printf(" 2 us%s |\n", gets[rounds / 2] <= 2 ? "" : ", missed");
}

int main(int argc, char **argv) {
    if (argc != 3 || atoi(argv[2]) < 1) return 2;
    int rounds = atoi(argv[2]) < MAX_ROUNDS ? atoi(argv[2]) : MAX_ROUNDS;
    static uint64_t data[BATCH_RECORDS][RECORD_BYTES / 8];
    struct iovec batch[BATCH_RECORDS];
    firmlog *log;
    check(firmlog_open(argv[1], NULL, &log));
    for (uint64_t first = 0; first < RECORDS; first += BATCH_RECORDS) {
        for (int i = 0; i < BATCH_RECORDS; i++) data[i][0] = first + i, batch[i] = (struct iovec){data[i], RECORD_BYTES};
        check(firmlog_append_batch(log, batch, BATCH_RECORDS, NULL, NULL));
    }
    printf("| One record of %d B | `firmlog_get`, us | A new reader, us | Reader / get | Target |\n", RECORD_BYTES);
    printf("|---|---|---|---|---|\n");
    row(log, "One of the newest 4 MiB", one_of_the_newest, rounds);
    row(log, "One that was just read", one_just_read, rounds);
    check(firmlog_close(log));
    return 0;
}
