/* A tour of the C interface as released in 0.1. Run it in an empty folder; it prints "ok". */
#include <firmlog.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define GIVES(status, call) CHECK((call) == (status))
#define OK(call) GIVES(FIRMLOG_OK, call)
#define WITH(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#define NOON_NS 1772366400000000000

enum { HOUR_MS = 3600000 };

static firmlog_reader *reader;
static uint64_t number;

static void fail(int line, const char *condition) {
    fprintf(stderr, "line %d: %s (last error: %s)\n", line, condition, firmlog_last_error());
    _Exit(1);
}

static firmlog_failure failure(void) {
    firmlog_failure numbers = {.size = sizeof numbers};
    OK(firmlog_last_failure(&numbers));
    return numbers;
}

/* The reader has one record for each letter, and no more. Closes it. */
static void spells(const char *letters) {
    firmlog_record record;
    for (; *letters; letters++) {
        OK(firmlog_reader_next(reader, 0, &record));
        CHECK(record.len == 1 && record.data[0] == *letters && record.position == (uint64_t)(*letters - 'a'));
    }
    GIVES(FIRMLOG_END, firmlog_reader_next(reader, 0, &record));
    firmlog_reader_close(reader);
}

static void appending(firmlog *log) {
    const struct iovec two[] = {{"b", 1}, {"c", 1}}, four[] = {{"f", 1}, {"g", 1}, {"h", 1}, {"i", 1}};
    const int64_t timestamps[] = {NOON_NS, FIRMLOG_NO_TIMESTAMP};
    firmlog_batch_options marked = {.size = sizeof marked, .timestamps_ns = timestamps, .mark_source = "orders", .mark_value = 812};
    firmlog_batch_options expecting = {.size = sizeof expecting, .flags = FIRMLOG_EXPECT_POSITION, .expect_position = 3,
                                       .expect_mark_source = "orders", .expect_mark_value = 812};
    bool found;
    int fd;
    CHECK(!firmlog_append(log, "a", 1, &number) && number == 0);
    CHECK(!firmlog_append_batch(log, two, 2, &marked, &number) && number == 1);
    GIVES(FIRMLOG_CONFLICT, firmlog_append_batch(log, two, 2, &marked, NULL));
    CHECK(failure().has_stored && failure().stored == 812);
    CHECK(!firmlog_mark(log, "orders", &number, &found) && found && number == 812);
    OK(firmlog_append_batch(log, &(struct iovec){"d", 1}, 1, &expecting, NULL));
    OK(firmlog_submit(log, "e", 1, &number));
    OK(firmlog_wait(log, number, FIRMLOG_FOREVER));
    CHECK(!firmlog_submit_batch(log, four, 4, NULL, &number) && number == 5);
    firmlog_status queued;
    do queued = firmlog_try_submit_batch(log, &(struct iovec){"j", 1}, 1, NULL, &number);
    while (queued == FIRMLOG_AGAIN);
    CHECK(queued == FIRMLOG_OK && number == 9);
    OK(firmlog_sync(log));
    CHECK(!firmlog_fd(log, &fd) && fd >= 0);
}

static void reading(void) {
    firmlog *log;
    firmlog_record records[4];
    size_t count;
    OK(firmlog_open("log", WITH(firmlog_options, .mode = FIRMLOG_MODE_READ), &log));
    CHECK(!firmlog_earliest_position(log, &number) && number == 0);
    CHECK(!firmlog_next_position(log, &number) && number == 10);
    OK(firmlog_read(log, FIRMLOG_EARLIEST, &reader));
    spells("abcdefghij");
    OK(firmlog_read_range(log, 1, 3, &reader));
    OK(firmlog_reader_next_batch(reader, 0, records, 4, &count));
    CHECK(count == 2 && records[0].timestamp_ns == NOON_NS && records[1].timestamp_ns == FIRMLOG_NO_TIMESTAMP);
    CHECK(!firmlog_position_at(log, records[0].arrival_ns, FIRMLOG_CLOCK_ARRIVAL, &number) && number <= 1);
    CHECK(!firmlog_reader_position(reader, &number) && number == 3);
    spells("");
    OK(firmlog_close(log));
}

static void consuming(firmlog *log) {
    firmlog_consumer *billing;
    firmlog_lag lag = {.size = sizeof lag};
    OK(firmlog_consumer_open(log, "billing", WITH(firmlog_consumer_options, .flags = FIRMLOG_CONSUMER_HOLD), &billing));
    OK(firmlog_consumer_commit(billing, 4));
    OK(firmlog_consumer_read(billing, &reader));
    spells("efghij");
    OK(firmlog_consumer_seek(billing, 2));
    CHECK(!firmlog_consumer_position(billing, &number) && number == 2);
    OK(firmlog_consumer_lag(billing, &lag));
    CHECK(lag.records == 8 && lag.bytes == 8 && lag.lost_records == 0 && lag.until_loss_ms == FIRMLOG_NEVER);
    firmlog_consumer_close(billing);

    firmlog_group *mailers;
    firmlog_claims *claims;
    firmlog_pending *pending;
    uint64_t positions[] = {7, 8};
    size_t count;
    OK(firmlog_group_open(log, "mailers", WITH(firmlog_consumer_options, .flags = FIRMLOG_CONSUMER_START, .start = 7), &mailers));
    OK(firmlog_group_claim(mailers, "worker", 2, HOUR_MS, 0, &claims));
    CHECK(claims->count == 2 && claims->entries[1].record.data[0] == 'i' && claims->entries[1].deliveries == 1);
    firmlog_claims_free(claims);
    CHECK(!firmlog_group_ack(mailers, positions, 1, &count) && count == 1);
    CHECK(!firmlog_group_extend(mailers, "worker", positions, 2, HOUR_MS, positions, &count) && count == 1 && positions[0] == 8);
    OK(firmlog_group_pending(mailers, &pending));
    CHECK(pending->count == 1 && pending->entries[0].position == 8 && strcmp(pending->entries[0].worker, "worker") == 0);
    firmlog_pending_free(pending);
    CHECK(!firmlog_group_lag(mailers, &lag) && lag.records == 2);
    OK(firmlog_group_delete(mailers));
    firmlog_group_close(mailers);
}

static void trimming(firmlog *log) {
    firmlog_trim_report report = {.size = sizeof report};
    OK(firmlog_trim_with(log, WITH(firmlog_trim_options, .flags = FIRMLOG_TRIM_EXACT, .bounds = FIRMLOG_BOUND_BEFORE, .before = 3), &report));
    CHECK(report.earliest_position == 2 && report.removed_records == 2 && strcmp(report.limited_by, "consumer:billing") == 0);
    OK(firmlog_delete_consumer(log, "billing"));
    OK(firmlog_set_retention(log, WITH(firmlog_retention, .interval_ms = FIRMLOG_MANUAL, .flags = FIRMLOG_TRIM_EXACT,
                                       .bounds = FIRMLOG_BOUND_MAX_RECORDS, .max_records = 6)));
    CHECK(!firmlog_apply_retention(log, 0, &report) && report.earliest_position == 4);
    OK(firmlog_clear_retention(log));
    GIVES(FIRMLOG_TRIMMED, firmlog_read(log, 1, &reader));
    CHECK(failure().positions.start == 1 && failure().positions.end == 4);
}

static void archiving(firmlog *log) {
    firmlog_archive_report *verified;
    firmlog_prune_report pruned = {.size = sizeof pruned};
    firmlog_restore_report restored = {.size = sizeof restored};
    firmlog *drill;
    OK(firmlog_set_archive(log, "vault"));
    CHECK(!firmlog_archive(log, &number) && number == 10);
    OK(firmlog_start_archiver(log, HOUR_MS));
    OK(firmlog_append(log, "k", 1, &number));
    OK(firmlog_wait_archived(log, number, HOUR_MS));
    CHECK(!firmlog_archived_position(log, &number) && number == 11);
    CHECK(!firmlog_trim(log, 6, FIRMLOG_TRIM_EXACT, &number) && number == 6);
    OK(firmlog_read_archived(log, 4, 11, &reader));
    spells("efghijk");
    OK(firmlog_verify_archive(log, WITH(firmlog_progress_options, .progress = NULL), &verified));
    CHECK(verified->next_position == 11 && verified->finding_count == 0);
    firmlog_archive_report_free(verified);
    CHECK(!firmlog_prune_archive("vault", HOUR_MS, 0, &pruned) && pruned.earliest_position == 4 && pruned.removed_objects == 0);
    OK(firmlog_restore("vault", "drill", WITH(firmlog_restore_options, .flags = FIRMLOG_RESTORE_BEFORE, .before = 10), &restored));
    CHECK(restored.earliest_position == 4 && restored.next_position == 10);
    OK(firmlog_open("drill", WITH(firmlog_options, .mode = FIRMLOG_MODE_MAINTAIN), &drill));
    OK(firmlog_read(drill, FIRMLOG_EARLIEST, &reader));
    spells("efghij");
    OK(firmlog_close(drill));
}

static void inspecting(firmlog *log) {
    firmlog_scrub_report *scrub;
    firmlog_check_report *check;
    firmlog_info *info;
    OK(firmlog_scrub(log, WITH(firmlog_scrub_options, .max_bytes_per_second = 1 << 30), &scrub));
    CHECK(scrub->checked_bytes > 0 && scrub->finding_count == 0 && scrub->damaged_count == 0);
    firmlog_scrub_report_free(scrub);
    OK(firmlog_get_info(log, &info));
    CHECK(strlen(info->id) == 32 && info->earliest_position == 6 && info->next_position == 11 && info->segment_bytes == 1 << 20);
    CHECK(info->mark_count == 1 && strcmp(info->marks[0].source, "orders") == 0 && info->marks[0].value == 812);
    CHECK(!info->retention && info->archive->archived_position == 11 && !info->fenced_by);
    firmlog_info_free(info);
    CHECK(!firmlog_check(log, WITH(firmlog_check_options, .max_lag_ms = HOUR_MS), &check) && check->problem_count == 0);
    firmlog_check_report_free(check);
}

static void failing(firmlog *log) {
    firmlog *other;
    firmlog_consumer *gone;
    GIVES(FIRMLOG_LOCKED, firmlog_open("log", NULL, &other));
    CHECK(strcmp(firmlog_status_name(failure().status), "FIRMLOG_LOCKED") == 0 && *firmlog_last_error());
    GIVES(FIRMLOG_NOT_FOUND, firmlog_open("missing", WITH(firmlog_options, .flags = FIRMLOG_OPEN_EXISTING), &other));
    GIVES(FIRMLOG_EXISTS, firmlog_restore("vault", "drill", NULL, NULL));
    GIVES(FIRMLOG_NO_CONSUMER, firmlog_consumer_open(log, "billing", WITH(firmlog_consumer_options, .flags = FIRMLOG_CONSUMER_EXISTING), &gone));
    GIVES(FIRMLOG_INVALID_ARGUMENT, firmlog_read(log, 12, &reader));
    OK(firmlog_restore("vault", "heir", WITH(firmlog_restore_options, .flags = FIRMLOG_RESTORE_TAKE_OVER), NULL));
    firmlog_status status = firmlog_append(log, "l", 1, &number);
    GIVES(FIRMLOG_FENCED, status ? status : firmlog_wait_archived(log, number, HOUR_MS));
}

int main(void) {
    firmlog *log;
    OK(firmlog_open("log", WITH(firmlog_options, .segment_bytes = 1 << 20, .segment_age_ms = HOUR_MS), &log));
    appending(log);
    reading();
    consuming(log);
    trimming(log);
    archiving(log);
    inspecting(log);
    failing(log);
    OK(firmlog_shutdown(log));
    GIVES(FIRMLOG_CLOSED, firmlog_next_position(log, &number));
    OK(firmlog_close(log));
    puts("ok");
    return 0;
}
