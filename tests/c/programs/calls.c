/* Every call, used as intended. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stddef.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static firmlog *open_with_small_segments(const char *dir) {
    firmlog_options options = {.size = sizeof options, .segment_bytes = 64 << 10};
    firmlog *log;
    OK(firmlog_open(dir, &options, &log));
    return log;
}

static void modes(const char *dir) {
    firmlog *other;
    CHECK(firmlog_last_error()[0] == 0 && last_failure().status == FIRMLOG_OK);
    firmlog_options options = {.size = sizeof options, .flags = FIRMLOG_OPEN_EXISTING};
    GIVES(FIRMLOG_NOT_FOUND, firmlog_open(dir, &options, &other));
    CHECK(strcmp(last_failure().path, dir) == 0);
    GIVES(FIRMLOG_IO, firmlog_open("/dev/null/log", NULL, &other));
    CHECK(last_failure().error_number == ENOTDIR);

    firmlog *log = open_log(dir);
    fill(log, 3, 10);
    GIVES(FIRMLOG_LOCKED, firmlog_open(dir, NULL, &other));
    CHECK(last_failure().holder_pid == (uint32_t)getpid());
    for (options.mode = FIRMLOG_MODE_MAINTAIN; options.mode <= FIRMLOG_MODE_READ; options.mode++) {
        OK(firmlog_open(dir, &options, &other));
        CHECK(next_position(other) == 3);
        INVALID("cannot append", firmlog_append(other, "x", 1, NULL));
        GIVES(options.mode == FIRMLOG_MODE_READ ? FIRMLOG_INVALID_ARGUMENT : FIRMLOG_OK, firmlog_trim(other, 1, 0, NULL));
        OK(firmlog_close(other));
    }
    OK(firmlog_close(log));
}

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t ms_until_locked(const char *dir, const firmlog_options *options) {
    firmlog *log;
    int64_t started = now_ms();
    GIVES(FIRMLOG_LOCKED, firmlog_open(dir, options, &log));
    return now_ms() - started;
}

static void *close_after_the_default_wait(void *log) {
    poll(NULL, 0, 500);
    OK(firmlog_close(log));
    return NULL;
}

static uint64_t writer_alive(const char *dir) {
    firmlog *guest;
    firmlog_info *info;
    OK(firmlog_open(dir, WITH(firmlog_options, .mode = FIRMLOG_MODE_READ), &guest));
    OK(firmlog_get_info(guest, &info));
    uint64_t alive = info->writer_alive;
    firmlog_info_free(info);
    OK(firmlog_close(guest));
    return alive;
}

static void waiting_for_the_lock(const char *dir) {
    firmlog *log = open_log(dir);
    INVALID("lock_timeout_ms is -2", firmlog_open(dir, WITH(firmlog_options, .lock_timeout_ms = -2), &log));
    CHECK(ms_until_locked(dir, WITH(firmlog_options, .lock_timeout_ms = 500)) >= 500);
    CHECK(ms_until_locked(dir, WITH(firmlog_options, .lock_timeout_ms = 0)) >= 300);
    /* An older program's struct ends before the field, so what lies there does not count. */
    firmlog_options older = {.size = offsetof(firmlog_options, lock_timeout_ms), .lock_timeout_ms = -2};
    CHECK(ms_until_locked(dir, &older) >= 300);

    pthread_t closer;
    CHECK(pthread_create(&closer, NULL, close_after_the_default_wait, log) == 0);
    OK(firmlog_open(dir, WITH(firmlog_options, .lock_timeout_ms = FIRMLOG_FOREVER), &log));
    pthread_join(closer, NULL);
    CHECK(writer_alive(dir) == 1);
    OK(firmlog_close(log));
    CHECK(writer_alive(dir) == 0);
}

static void marks(const char *dir) {
    firmlog *log = open_log(dir);
    struct iovec records[] = {{"a", 1}, {NULL, 0}};
    uint64_t first = 9, value;
    bool found;
    OK(firmlog_mark(log, "orders", &value, &found));
    CHECK(!found);

    firmlog_batch_options expecting = {.size = sizeof expecting, .expect_mark_source = "orders"};
    GIVES(FIRMLOG_CONFLICT, firmlog_append_batch(log, records, 2, &expecting, &first));
    CHECK(first == 9 && !last_failure().has_stored);
    firmlog_batch_options marking = expecting;
    marking.flags = FIRMLOG_EXPECT_NO_MARK, marking.mark_source = "orders", marking.mark_value = 812;
    OK(firmlog_append_batch(log, records, 2, &marking, &first));
    CHECK(first == 0);
    GIVES(FIRMLOG_CONFLICT, firmlog_submit_batch(log, records, 2, &marking, NULL));
    CHECK(last_failure().has_stored && last_failure().stored == 812);
    expecting.expect_mark_value = 812;
    OK(firmlog_append_batch(log, NULL, 0, &expecting, NULL));
    OK(firmlog_mark(log, "orders", &value, &found));
    CHECK(found && value == 812);

    firmlog_batch_options placed = {.size = sizeof placed, .flags = FIRMLOG_EXPECT_POSITION};
    GIVES(FIRMLOG_CONFLICT, firmlog_append_batch(log, records, 1, &placed, NULL));
    placed.expect_position = last_failure().stored;
    OK(firmlog_append_batch(log, records, 1, &placed, &first));
    CHECK(first == 2);
    OK(firmlog_close(log));
}

static void deleting_marks(const char *dir) {
    firmlog *log = open_log(dir), *other;
    const firmlog_batch_options *marking = WITH(firmlog_batch_options, .mark_source = "orders", .mark_value = 812);
    bool deleted = false;
    OK(firmlog_submit_batch(log, NULL, 0, marking, NULL));
    OK(firmlog_delete_mark(log, "orders", &deleted));
    CHECK(deleted);
    OK(firmlog_delete_mark(log, "orders", &deleted));
    CHECK(!deleted);
    OK(firmlog_append_batch(log, NULL, 0, marking, NULL));

    OK(firmlog_open(dir, WITH(firmlog_options, .mode = FIRMLOG_MODE_MAINTAIN), &other));
    INVALID("mode a", firmlog_delete_mark(other, "orders", NULL));
    OK(firmlog_delete_mark(log, "orders", NULL));
    uint64_t value;
    bool found = true;
    OK(firmlog_mark(other, "orders", &value, &found));
    CHECK(!found);
    OK(firmlog_close(other));
    OK(firmlog_close(log));
}

static void times(const char *dir) {
    firmlog *log = open_log(dir);
    struct iovec records[] = {{"a", 1}, {NULL, 0}, {"c", 1}};
    int64_t timestamps[] = {100, 200, FIRMLOG_NO_TIMESTAMP};
    firmlog_batch_options options = {.size = sizeof options, .timestamps_ns = timestamps};
    OK(firmlog_append_batch(log, records, 3, &options, NULL));

    firmlog_reader *reader = read_from(log, FIRMLOG_EARLIEST);
    firmlog_record record;
    for (int i = 0; i < 3; i++) {
        OK(firmlog_reader_next(reader, 0, &record));
        CHECK(record.timestamp_ns == timestamps[i] && record.len == records[i].iov_len && record.data != NULL);
    }
    GIVES(FIRMLOG_END, firmlog_reader_next(reader, 5, &record));
    firmlog_reader_close(reader);

    uint64_t by_writer, by_arrival, later;
    OK(firmlog_position_at(log, 150, FIRMLOG_CLOCK_WRITER, &by_writer));
    OK(firmlog_position_at(log, 150, FIRMLOG_CLOCK_ARRIVAL, &by_arrival));
    OK(firmlog_position_at(log, record.arrival_ns + 1, FIRMLOG_CLOCK_ARRIVAL, &later));
    CHECK(by_writer == 1 && by_arrival == 0 && later == 3);
    OK(firmlog_close(log));
}

static void batched_reads(const char *dir) {
    firmlog *log = open_with_small_segments(dir);
    fill(log, 3000, 100), fill(log, 3, 300000), fill(log, 100, 5000);
    static firmlog_record records[5000];
    for (size_t capacity = 1; capacity <= 5000; capacity *= 70) {
        firmlog_reader *reader;
        OK(firmlog_read_range(log, 5, 3100, &reader));
        uint64_t position = 5;
        size_t count, largest = 0;
        firmlog_status status;
        while ((status = firmlog_reader_next_batch(reader, -1, records, capacity, &count)) == FIRMLOG_OK) {
            for (size_t i = 0; i < count; i++) check_filled(&records[i], position++);
            if (count > largest) largest = count;
        }
        CHECK(status == FIRMLOG_END && position == 3100);
        CHECK(capacity < 1000 ? largest == capacity : largest > 1000);
        firmlog_reader_close(reader);
    }
    OK(firmlog_close(log));
}

static void trims(const char *dir) {
    firmlog *log = open_log(dir);
    fill(log, 100, 10);
    uint64_t earliest;
    OK(firmlog_trim(log, 10, 0, &earliest));
    CHECK(earliest == 0);
    OK(firmlog_trim(log, 10, FIRMLOG_TRIM_EXACT, NULL));
    OK(firmlog_earliest_position(log, &earliest));
    CHECK(earliest == 10);
    firmlog_reader *reader;
    GIVES(FIRMLOG_TRIMMED, firmlog_read(log, 4, &reader));
    CHECK(last_failure().positions.start == 4 && last_failure().positions.end == 10);

    const uint32_t exact = FIRMLOG_TRIM_EXACT;
    struct { firmlog_trim_options options; uint64_t earliest, removed; const char *limited_by; } steps[] = {
        {{.bounds = FIRMLOG_BOUND_BEFORE, .before = 20}, 10, 0, "segment"},
        {{.flags = exact | FIRMLOG_TRIM_DRY_RUN, .bounds = FIRMLOG_BOUND_BEFORE, .before = 90}, 90, 80, ""},
        {{.flags = exact, .bounds = FIRMLOG_BOUND_MAX_RECORDS, .max_records = 70}, 30, 20, ""},
        {{.flags = exact, .bounds = FIRMLOG_BOUND_MAX_BYTES, .max_bytes = 500}, 50, 20, ""},
        {{.flags = exact, .bounds = FIRMLOG_BOUND_MAX_AGE, .max_age_ms = 3600000}, 50, 0, ""},
        {{.flags = exact, .bounds = FIRMLOG_BOUND_MAX_AGE}, 100, 50, ""},
    };
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        firmlog_trim_report report = {.size = sizeof report};
        steps[i].options.size = sizeof steps[i].options;
        OK(firmlog_trim_with(log, &steps[i].options, &report));
        CHECK(report.earliest_position == steps[i].earliest && report.removed_records == steps[i].removed);
        CHECK(strcmp(report.limited_by, steps[i].limited_by) == 0);
    }
    OK(firmlog_close(log));
}

static void info(const char *dir) {
    firmlog_options options = {.size = sizeof options, .io = FIRMLOG_IO_SYNC, .segment_bytes = 1 << 20};
    firmlog *log;
    OK(firmlog_open(dir, &options, &log));
    firmlog_batch_options marking = {.size = sizeof marking, .mark_source = "orders", .mark_value = 7};
    OK(firmlog_append_batch(log, (struct iovec[]){{"abc", 3}, {"de", 2}}, 2, &marking, NULL));
    firmlog_info *info;
    OK(firmlog_get_info(log, &info));
    OK(firmlog_close(log));

    CHECK(info->size == sizeof *info && strlen(info->id) == 32 && info->writer_pid == (uint32_t)getpid());
    CHECK(info->earliest_position == 0 && info->next_position == 2 && info->record_bytes == 5);
    CHECK(info->segments == 1 && info->segment_bytes == 1 << 20 && info->disk_bytes > 0 && info->commits > 0);
    CHECK(info->io == FIRMLOG_IO_SYNC && info->io_reason[0] != 0 && info->stopped == NULL);
    CHECK(info->oldest_arrival_ns > 0 && info->last_scrub_ns == FIRMLOG_NO_TIMESTAMP);
    CHECK(info->mark_count == 1 && strcmp(info->marks[0].source, "orders") == 0 && info->marks[0].value == 7);
    CHECK(info->damage_count == 0 && info->gap_count == 0);
    firmlog_info_free(info);
}

static void event_loop(const char *dir) {
    firmlog *log = open_with_small_segments(dir);
    firmlog_reader *reader = read_from(log, 0);
    int log_fd, reader_fd, turned_away = 0;
    OK(firmlog_fd(log, &log_fd));
    OK(firmlog_reader_fd(reader, &reader_fd));
    static char bytes[40000];
    struct iovec batch = {bytes, sizeof bytes};
    firmlog_record record;
    for (uint64_t i = 0, position, ignored; i < 10; i++) {
        GIVES(FIRMLOG_END, firmlog_reader_next(reader, 0, &record));
        firmlog_status status;
        while ((status = firmlog_try_submit_batch(log, &batch, 1, NULL, &position)) == FIRMLOG_AGAIN) {
            CHECK(readable(log_fd, PATIENCE_MS) && read(log_fd, &ignored, 8) == 8);
            turned_away++;
        }
        CHECK(status == FIRMLOG_OK && position == i);
        while ((status = firmlog_wait(log, position, 0)) == FIRMLOG_TIMEOUT) {
            CHECK(readable(log_fd, PATIENCE_MS) && read(log_fd, &ignored, 8) == 8);
        }
        CHECK(status == FIRMLOG_OK && readable(reader_fd, PATIENCE_MS));
        OK(firmlog_reader_next(reader, 0, &record));
        CHECK(record.position == i);
    }
    CHECK(turned_away > 0);
    firmlog_reader_close(reader);
    OK(firmlog_close(log));
    CHECK(fcntl(log_fd, F_GETFD) < 0 && fcntl(reader_fd, F_GETFD) < 0);
}

static void mark_alone_in_an_event_loop(const char *dir) {
    firmlog *log = open_log(dir);
    int fd;
    OK(firmlog_fd(log, &fd));
    for (uint64_t value = 1, stored, ignored; value <= 20; value++) {
        firmlog_batch_options *marking = WITH(firmlog_batch_options, .mark_source = "orders", .mark_value = value);
        for (int repeats = 0; repeats < 2; repeats++) {
            firmlog_status status;
            while ((status = firmlog_try_submit_batch(log, NULL, 0, marking, NULL)) == FIRMLOG_AGAIN) {
                CHECK(readable(fd, PATIENCE_MS) && read(fd, &ignored, 8) == 8);
            }
            GIVES(repeats ? FIRMLOG_CONFLICT : FIRMLOG_OK, status);
        }
        bool found;
        OK(firmlog_mark(log, "orders", &stored, &found));
        CHECK(stored == value);
    }
    OK(firmlog_close(log));
}

static int give_up(void *context, uint64_t checked_records, uint64_t total_records) {
    CHECK(checked_records <= total_records);
    *(uint64_t *)context = total_records;
    return 1;
}

/* Reads in batches up to the first failure, which must be `expected`. Returns the next position. */
static uint64_t read_until(firmlog_reader *reader, uint64_t position, firmlog_status expected) {
    firmlog_record records[64];
    size_t count;
    firmlog_status status;
    while ((status = firmlog_reader_next_batch(reader, 0, records, 64, &count)) == FIRMLOG_OK) {
        for (size_t i = 0; i < count; i++) check_filled(&records[i], position++);
        uint64_t resumes_at;
        OK(firmlog_reader_position(reader, &resumes_at));
        CHECK(resumes_at == position);
    }
    GIVES(expected, status);
    return position;
}

/* The harness has made this log: 1000 records as `fill` makes them, with record 500 damaged. */
static void damage(const char *dir) {
    firmlog *log = open_log(dir);
    firmlog_reader *reader = read_from(log, 0);
    CHECK(read_until(reader, 0, FIRMLOG_CORRUPT) == 500 && last_failure().positions.end == 501);
    CHECK(access(last_failure().path, F_OK) == 0);

    uint64_t total = 0;
    firmlog_scrub_options options = {.size = sizeof options, .progress = give_up, .context = &total};
    firmlog_scrub_report *scrub;
    GIVES(FIRMLOG_INTERRUPTED, firmlog_scrub(log, &options, &scrub));
    OK(firmlog_scrub(log, NULL, &scrub));
    CHECK(total == 1000 && scrub->checked_records == 1000 && strstr(scrub->findings[0], "damaged") != NULL);
    CHECK(scrub->damaged_count == 1 && scrub->damaged[0].start == 500 && scrub->damaged[0].end == 501);
    firmlog_scrub_report_free(scrub);

    firmlog_repair_report *repair;
    OK(firmlog_accept_loss(log, 0, 1000, FIRMLOG_REPAIR_DRY_RUN, &repair));
    firmlog_repair_report_free(repair);
    firmlog_info *info;
    OK(firmlog_get_info(log, &info));
    CHECK(info->gap_count == 0 && info->damage_count == 1 && strstr(info->damage[0], "500") != NULL);
    firmlog_info_free(info);
    OK(firmlog_accept_loss(log, 0, 1000, 0, &repair));
    CHECK(repair->gap_count == 1 && repair->gaps[0].start == 500 && access(repair->kept[0], F_OK) == 0);
    firmlog_repair_report_free(repair);

    firmlog_reader_close(reader);
    reader = read_from(log, 0);
    CHECK(read_until(reader, 0, FIRMLOG_GAP) == 500 && last_failure().positions.end == 501);
    CHECK(read_until(reader, 501, FIRMLOG_END) == 1000);
    firmlog_reader_close(reader);
    OK(firmlog_close(log));
}

int main(int argc, char **argv) {
    CASE(modes);
    CASE(waiting_for_the_lock);
    CASE(marks);
    CASE(deleting_marks);
    CASE(times);
    CASE(batched_reads);
    CASE(trims);
    CASE(info);
    CASE(event_loop);
    CASE(mark_alone_in_an_event_loop);
    CASE(damage);
    return 2;
}
