/* The archive's calls. It lies beside the log, unless TEST_ARCHIVE names another place. */
#define _POSIX_C_SOURCE 200809L
#include <glob.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { PATH_BYTES = 1024, HOUR_MS = 3600000 };

static char url[PATH_BYTES], copy[PATH_BYTES];

static void name_places(const char *dir) {
    snprintf(url, sizeof url, "%s-archive", dir);
    snprintf(copy, sizeof copy, "%s-copy", dir);
    if (getenv("TEST_ARCHIVE")) snprintf(url, sizeof url, "%s", getenv("TEST_ARCHIVE"));
}

static firmlog *open_archived(const char *dir) {
    firmlog *log = open_log(dir);
    name_places(dir);
    OK(firmlog_set_archive(log, url));
    return log;
}

static firmlog_info *info_of(firmlog *log) {
    firmlog_info *info = NULL;
    OK(firmlog_get_info(log, &info));
    return info;
}

/* Closes the reader, after it has given just these positions. */
static void gives_records(firmlog_reader *reader, uint64_t first, uint64_t end) {
    firmlog_record record;
    for (uint64_t position = first; position < end; position++) {
        OK(firmlog_reader_next(reader, 0, &record));
        check_filled(&record, position);
    }
    GIVES(FIRMLOG_END, firmlog_reader_next(reader, 0, &record));
    firmlog_reader_close(reader);
}

static size_t problems(firmlog *log, uint64_t max_archive_lag_ms) {
    firmlog_check_report *report;
    OK(firmlog_check(log, WITH(firmlog_check_options, .max_archive_lag_ms = max_archive_lag_ms), &report));
    size_t count = report->problem_count;
    firmlog_check_report_free(report);
    return count;
}

static int note_progress(void *context, uint64_t records, uint64_t total_records) {
    *(firmlog_range *)context = (firmlog_range){records, total_records};
    return 0;
}

static int give_up(void *context, uint64_t records, uint64_t total_records) {
    (void)context, (void)records, (void)total_records;
    return 1;
}

static void fold_before_trim(const char *dir) {
    firmlog *log = open_archived(dir);
    uint64_t position;
    fill(log, 10, 100);
    OK(firmlog_archive(log, &position));
    CHECK(position == 10);
    fill(log, 5, 100);
    OK(firmlog_archived_position(log, &position));
    CHECK(position == 10);

    firmlog_trim_report trim = {.size = sizeof trim};
    OK(firmlog_set_retention(log, WITH(firmlog_retention, .interval_ms = FIRMLOG_MANUAL, .flags = FIRMLOG_TRIM_EXACT,
                                       .bounds = FIRMLOG_BOUND_MAX_RECORDS)));
    OK(firmlog_apply_retention(log, 0, &trim));
    CHECK(trim.earliest_position == 10 && strcmp(trim.limited_by, "archive") == 0);
    poll(NULL, 0, 5);
    firmlog_info *info = info_of(log);
    const firmlog_archive_info *archive = info->archive;
    CHECK(archive->size == sizeof *archive && strcmp(archive->url, url) == 0 && archive->archived_position == 10);
    CHECK(archive->lag_records == 5 && archive->lag_ms >= 5 && archive->lag_ms != FIRMLOG_UNKNOWN);
    CHECK(archive->last_fold_ns > 0 && archive->last_fold_ns < info->now_ns);
    CHECK(!archive->interval_ms && !archive->archiver_pid && !archive->archiver_alive && !archive->last_error && !archive->damage);
    CHECK(strcmp(info->retention->kept_because, "archive") == 0 && !info->retention->paused);
    CHECK(!info->former_archive && !info->origin && !info->fenced_by);
    firmlog_info_free(info);
    CHECK(problems(log, HOUR_MS) == 0 && problems(log, 1) == 1);

    OK(firmlog_set_archive(log, NULL));
    OK(firmlog_apply_retention(log, 0, &trim));
    info = info_of(log);
    CHECK(trim.earliest_position == 15 && !info->archive && strcmp(info->former_archive->url, url) == 0);
    CHECK(info->former_archive->archived_position == 10 && info->former_archive->unset_ns > 0);
    firmlog_info_free(info);
    OK(firmlog_close(log));
}

static void archiver(const char *dir) {
    firmlog *log = open_archived(dir), *follower;
    OK(firmlog_start_archiver(log, HOUR_MS));
    OK(firmlog_open(dir, WITH(firmlog_options, .mode = FIRMLOG_MODE_READ), &follower));
    for (uint64_t position = 0; position < 3; position++) {
        fill(log, 1, 100);
        OK(firmlog_wait_archived(follower, position, PATIENCE_MS));
    }
    firmlog_info *info = info_of(follower);
    CHECK(info->archive->interval_ms == HOUR_MS && info->archive->archiver_pid == (uint64_t)getpid());
    CHECK(info->archive->archiver_alive == 1);
    firmlog_info_free(info);

    pid_t child = fork();
    if (child == 0) _exit(firmlog_archive(log, NULL) != FIRMLOG_FORKED || firmlog_close(log) == FIRMLOG_INTERNAL);
    int outcome;
    CHECK(waitpid(child, &outcome, 0) == child && outcome == 0);
    OK(firmlog_close(follower));
    OK(firmlog_shutdown(log));
    GIVES(FIRMLOG_CLOSED, firmlog_wait_archived(log, 0, 0));
    OK(firmlog_close(log));
}

/* As an event loop would: it asks again only when the descriptor says so. */
static firmlog_status poll_until_archived(firmlog *log, uint64_t position) {
    int fd;
    OK(firmlog_archive_fd(log, &fd));
    firmlog_status status;
    while ((status = firmlog_wait_archived(log, position, 0)) == FIRMLOG_TIMEOUT) {
        uint64_t count;
        CHECK(readable(fd, PATIENCE_MS) && read(fd, &count, sizeof count) == sizeof count);
    }
    return status;
}

static void poll_loop(const char *dir) {
    firmlog *log = open_archived(dir);
    uint64_t position, archived;
    for (int round = 0; round < 20; round++) {
        OK(firmlog_submit(log, "paid", 4, &position));
        OK(poll_until_archived(log, position));
        OK(firmlog_archived_position(log, &archived));
        CHECK(archived == position + 1);
    }
    OK(firmlog_close(log));
}

static void outage(const char *dir) {
    firmlog *log = open_archived(dir);
    CHECK(rename(url, copy) == 0);
    fill(log, 1, 100);
    REFUSED(FIRMLOG_ARCHIVE, url, firmlog_archive(log, NULL));
    firmlog_info *info = info_of(log);
    CHECK(info->archive->last_error && info->archive->archived_position == 0);
    firmlog_info_free(info);
    GIVES(FIRMLOG_TIMEOUT, firmlog_wait_archived(log, 0, 20));
    CHECK(rename(copy, url) == 0);
    OK(poll_until_archived(log, 0));
    OK(firmlog_close(log));
}

static void reading_on(const char *dir) {
    firmlog *log = open_archived(dir);
    firmlog_consumer *late;
    firmlog_reader *reader;
    fill(log, 30, 100);
    OK(firmlog_consumer_open(log, "late", WITH(firmlog_consumer_options, .flags = FIRMLOG_CONSUMER_START, .start = 4), &late));
    OK(firmlog_archive(log, NULL));
    fill(log, 5, 100);
    OK(firmlog_trim(log, 20, FIRMLOG_TRIM_EXACT, NULL));
    GIVES(FIRMLOG_TRIMMED, firmlog_consumer_read(late, &reader));
    OK(firmlog_consumer_read_archived(late, &reader));
    gives_records(reader, 4, 35);
    OK(firmlog_read_archived(log, FIRMLOG_EARLIEST, UINT64_MAX, &reader));
    gives_records(reader, 0, 35);
    OK(firmlog_read_archived(log, 7, 12, &reader));
    gives_records(reader, 7, 12);
    firmlog_consumer_close(late);
    OK(firmlog_close(log));
}

static void without_the_log(const char *dir) {
    firmlog *log = open_archived(dir);
    uint64_t position;
    fill(log, 10, 100);
    OK(firmlog_archive(log, &position));
    OK(firmlog_close(log));

    firmlog_archive_handle *archive;
    REFUSED(FIRMLOG_ARCHIVE, "no archive here", firmlog_open_archive(dir, &archive));
    OK(firmlog_open_archive(url, &archive));
    OK(firmlog_archive_earliest_position(archive, &position));
    CHECK(position == 0);
    OK(firmlog_archive_next_position(archive, &position));
    CHECK(position == 10);
    OK(firmlog_archive_position_at(archive, 0, FIRMLOG_CLOCK_ARRIVAL, &position));
    CHECK(position == 0);

    char bytes[100];
    firmlog_record_info found = {.size = sizeof found};
    GIVES(FIRMLOG_SHORT_BUFFER, firmlog_archive_get(archive, 7, NULL, 0, &found));
    OK(firmlog_archive_get(archive, 7, bytes, sizeof bytes, &found));
    CHECK(found.len == 100 && bytes[99] == 7);

    firmlog_archive_summary *summary;
    OK(firmlog_archive_get_summary(archive, &summary));
    CHECK(summary->next_position == 10 && summary->objects == 2 && summary->damage_count == 0);
    firmlog_archive_summary_free(summary);

    firmlog_reader *reader;
    INVALID("followed", firmlog_archive_read_with(archive, WITH(firmlog_read_options, .flags = FIRMLOG_READ_FOLLOW), &reader));
    INVALID("archive", firmlog_archive_read_with(NULL, NULL, &reader));
    OK(firmlog_archive_read_with(archive, WITH(firmlog_read_options, .flags = FIRMLOG_READ_LAST, .last = 4), &reader));
    firmlog_archive_close(archive);
    firmlog_archive_close(NULL);
    gives_records(reader, 6, 10);
}

static void verify_and_prune(const char *dir) {
    firmlog *log = open_archived(dir);
    for (int fold = 0; fold < 3; fold++) {
        fill(log, 10, 100);
        OK(firmlog_archive(log, NULL));
    }
    firmlog_archive_report *found;
    firmlog_range seen = {0, 0};
    firmlog_info *info = info_of(log);
    OK(firmlog_verify_archive(log, WITH(firmlog_progress_options, .progress = note_progress, .context = &seen), &found));
    CHECK(found->size == sizeof *found && strcmp(found->id, info->id) == 0 && seen.start == 30 && seen.end == 30);
    CHECK(found->earliest_position == 0 && found->next_position == 30 && found->objects >= 3 && found->bytes > 3000);
    CHECK(found->oldest_arrival_ns == info->oldest_arrival_ns && found->newest_arrival_ns == info->newest_arrival_ns);
    CHECK(found->finding_count == 0 && found->gap_count == 0);
    uint64_t objects = found->objects;
    firmlog_archive_report_free(found);
    firmlog_info_free(info);
    GIVES(FIRMLOG_INTERRUPTED, firmlog_verify_archive_at(url, WITH(firmlog_progress_options, .progress = give_up), &found));

    firmlog_prune_report pruned = {.size = sizeof pruned};
    OK(firmlog_prune_archive(url, 0, FIRMLOG_PRUNE_DRY_RUN, &pruned));
    CHECK(pruned.earliest_position == 20 && pruned.removed_objects == objects - 1);
    OK(firmlog_prune_archive(url, HOUR_MS, 0, &pruned));
    CHECK(pruned.earliest_position == 0);
    OK(firmlog_prune_archive(url, UINT64_MAX, 0, &pruned));
    CHECK(pruned.earliest_position == 0);
    OK(firmlog_prune_archive(url, 0, 0, NULL));
    OK(firmlog_verify_archive_at(url, NULL, &found));
    CHECK(found->earliest_position == 20 && found->objects == 1 && found->finding_count == 0);
    firmlog_archive_report_free(found);
    OK(firmlog_close(log));
}

static void search_and_prune_through_the_log(const char *dir) {
    firmlog *log = open_log(dir);
    INVALID("archive", firmlog_prune(log, 0, 0, NULL));
    OK(firmlog_close(log));
    log = open_archived(dir);
    for (int fold = 0; fold < 4; fold++) {
        fill(log, 10, 100);
        OK(firmlog_archive(log, NULL));
    }
    firmlog_record record;
    firmlog_reader *reader = read_from(log, 10);
    OK(firmlog_reader_next(reader, 0, &record));
    firmlog_reader_close(reader);
    OK(firmlog_trim(log, 20, FIRMLOG_TRIM_EXACT, NULL));
    uint64_t position;
    OK(firmlog_position_at_archived(log, record.arrival_ns, FIRMLOG_CLOCK_ARRIVAL, &position));
    CHECK(position == 10);
    INVALID("clock", firmlog_position_at_archived(log, 0, 7, &position));

    firmlog_prune_report pruned = {.size = sizeof pruned};
    INVALID("flag", firmlog_prune(log, 0, 4, &pruned));
    INVALID("flag", firmlog_prune_archive(url, 0, FIRMLOG_PRUNE_FORCE, &pruned));
    OK(firmlog_prune(log, 0, FIRMLOG_PRUNE_FORCE | FIRMLOG_PRUNE_DRY_RUN, &pruned));
    CHECK(pruned.earliest_position == 30 && pruned.limited_by[0] == 0);
    OK(firmlog_prune(log, 0, 0, &pruned));
    CHECK(pruned.earliest_position == 20 && strcmp(pruned.limited_by, "log") == 0);
    firmlog_info *info = info_of(log);
    CHECK(info->archive->earliest_position == 20 && info->archive->pruned_early == 0);
    firmlog_info_free(info);
    OK(firmlog_prune(log, 0, FIRMLOG_PRUNE_FORCE, NULL));
    info = info_of(log);
    CHECK(info->archive->earliest_position == 30);
    firmlog_info_free(info);
    OK(firmlog_close(log));
}

static void damaged_object(const char *dir) {
    firmlog *log = open_archived(dir);
    fill(log, 10, 100);
    OK(firmlog_archive(log, NULL));
    glob_t objects;
    char pattern[PATH_BYTES + 8];
    snprintf(pattern, sizeof pattern, "%s/0*", url);
    CHECK(glob(pattern, 0, NULL, &objects) == 0 && truncate(objects.gl_pathv[objects.gl_pathc - 1], 500) == 0);
    globfree(&objects);

    firmlog_archive_report *found;
    OK(firmlog_verify_archive(log, NULL, &found));
    firmlog_info *info = info_of(log);
    CHECK(found->finding_count == 1 && strstr(found->findings[0], "damaged") && info->archive->damage);
    firmlog_archive_report_free(found);
    firmlog_info_free(info);
    GIVES(FIRMLOG_CORRUPT, firmlog_restore(url, copy, NULL, NULL));
    OK(firmlog_close(log));
}

static void restores_up_to(uint64_t end, const char *dir, const firmlog_restore_options *options) {
    static int count;
    snprintf(copy, sizeof copy, "%s-%d", dir, count++);
    firmlog_restore_report report = {.size = sizeof report};
    OK(firmlog_restore(url, copy, options, &report));
    CHECK(report.earliest_position == 0 && report.next_position == end && report.retention_paused && !report.marks_lost);
    firmlog *log = open_log(copy);
    gives_records(read_from(log, 0), 0, end);
    firmlog_info *info = info_of(log);
    CHECK(strcmp(info->id, report.id) == 0 && strcmp(info->origin->id, report.origin_id) == 0 && !info->archive);
    CHECK(strcmp(report.id, report.origin_id) != 0 && info->origin->position == end && info->origin->restored_ns > 0);
    CHECK(info->retention->paused && strcmp(info->retention->kept_because, "paused") == 0);
    firmlog_info_free(info);
    OK(firmlog_close(log));
}

static void restore(const char *dir) {
    firmlog *log = open_archived(dir), *none;
    OK(firmlog_set_retention(log, WITH(firmlog_retention, .interval_ms = FIRMLOG_MANUAL, .bounds = FIRMLOG_BOUND_MAX_RECORDS)));
    fill(log, 10, 100);
    firmlog_info *info = info_of(log);
    poll(NULL, 0, 5);
    fill(log, 10, 100);
    OK(firmlog_archive(log, NULL));

    GIVES(FIRMLOG_INTERRUPTED, firmlog_restore(url, copy, WITH(firmlog_restore_options, .progress = give_up), NULL));
    REFUSED(FIRMLOG_ARCHIVE, "ends at position 20",
            firmlog_restore(url, copy, WITH(firmlog_restore_options, .flags = FIRMLOG_RESTORE_BEFORE, .before = 21), NULL));
    GIVES(FIRMLOG_NOT_FOUND, firmlog_open(copy, WITH(firmlog_options, .flags = FIRMLOG_OPEN_EXISTING), &none));
    GIVES(FIRMLOG_EXISTS, firmlog_restore(url, dir, NULL, NULL));
    CHECK(strcmp(last_failure().path, dir) == 0);

    firmlog_range seen = {0, 0};
    restores_up_to(20, dir, NULL);
    restores_up_to(7, dir, WITH(firmlog_restore_options, .flags = FIRMLOG_RESTORE_BEFORE, .before = 7,
                                .progress = note_progress, .context = &seen));
    CHECK(seen.start == 7 && seen.end == 7);
    restores_up_to(10, dir, WITH(firmlog_restore_options, .flags = FIRMLOG_RESTORE_UNTIL, .until_ns = info->newest_arrival_ns));
    firmlog_info_free(info);
    OK(firmlog_close(log));
}

static void carrying(const char *dir) {
    firmlog *log = open_archived(dir);
    firmlog_consumer *consumer;
    uint64_t position;
    fill(log, 20, 100);
    OK(firmlog_consumer_open(log, "billing", WITH(firmlog_consumer_options, .flags = FIRMLOG_CONSUMER_HOLD), &consumer));
    OK(firmlog_consumer_commit(consumer, 8));
    firmlog_consumer_close(consumer);
    OK(firmlog_archive(log, NULL));

    firmlog_restore_report report = {.size = sizeof report};
#define REHEARSE(more, ...) \
    OK(firmlog_restore(url, copy, WITH(firmlog_restore_options, .flags = FIRMLOG_RESTORE_DRY_RUN | more, __VA_ARGS__), &report))
    REHEARSE(FIRMLOG_RESTORE_TAKE_OVER | FIRMLOG_RESTORE_NO_CONSUMERS | FIRMLOG_RESTORE_SINCE, .since_ns = INT64_MAX);
    CHECK(report.earliest_position == 20 && report.consumers == 0);
    REHEARSE(FIRMLOG_RESTORE_BEFORE | FIRMLOG_RESTORE_CONSUMERS | FIRMLOG_RESTORE_RETAINED, .before = 5);
    CHECK(report.next_position == 5 && report.moved_back == 1 && report.left_behind == 0);
    OK(firmlog_archive(log, NULL));
    OK(firmlog_close(log));

    OK(firmlog_restore(url, copy, WITH(firmlog_restore_options, .flags = FIRMLOG_RESTORE_TAKE_OVER | FIRMLOG_RESTORE_START, .start = 12), &report));
    CHECK(report.earliest_position == 8 && report.consumers == 1 && strcmp(report.held_by, "billing") == 0);
    log = open_log(copy);
    OK(firmlog_consumer_open(log, "billing", WITH(firmlog_consumer_options, .flags = FIRMLOG_CONSUMER_EXISTING), &consumer));
    OK(firmlog_consumer_position(consumer, &position));
    CHECK(position == 8);
    firmlog_consumer_close(consumer);
    OK(firmlog_close(log));
}

static void take_over(const char *dir) {
    firmlog *old = open_archived(dir);
    fill(old, 10, 100);
    OK(firmlog_wait_archived(old, 9, PATIENCE_MS));
    fill(old, 1, 100);
    firmlog_restore_report report = {.size = sizeof report};
    OK(firmlog_restore(url, copy, WITH(firmlog_restore_options, .flags = FIRMLOG_RESTORE_TAKE_OVER), &report));
    CHECK(report.next_position == 10 && !report.retention_paused);

    REFUSED(FIRMLOG_FENCED, report.id, poll_until_archived(old, 10));
    GIVES(FIRMLOG_FENCED, firmlog_append(old, "late", 4, NULL));
    OK(firmlog_close(old));
    GIVES(FIRMLOG_FENCED, firmlog_open(dir, NULL, &old));
    OK(firmlog_open(dir, WITH(firmlog_options, .mode = FIRMLOG_MODE_READ), &old));
    gives_records(read_from(old, 0), 0, 11);
    firmlog_info *info = info_of(old);
    CHECK(strcmp(info->fenced_by, report.id) == 0 && strcmp(info->id, report.origin_id) == 0);
    firmlog_info_free(info);
    OK(firmlog_close(old));

    firmlog *heir = open_log(copy);
    fill(heir, 5, 100);
    OK(firmlog_wait_archived(heir, 14, PATIENCE_MS));
    gives_records(read_from(heir, 0), 0, 15);
    OK(firmlog_close(heir));
}

/* The log comes with 1000 records in its archive, and a flipped bit in its own record 500. */
static void archived_damage(const char *dir) {
    firmlog *log = open_log(dir);
    firmlog_heal_report *report;
    GIVES(FIRMLOG_INTERRUPTED, firmlog_repair_from_archive(log, 0, WITH(firmlog_progress_options, .progress = give_up), &report));
    const uint32_t flags[] = {FIRMLOG_REPAIR_DRY_RUN, 0};
    for (int run = 0; run < 2; run++) {
        OK(firmlog_repair_from_archive(log, flags[run], NULL, &report));
        CHECK(report->size == sizeof *report && report->segments == 1 && report->damaged_count == 0);
        CHECK(report->healed_count == 1 && report->healed[0].start <= 500 && report->healed[0].end > 500);
        firmlog_heal_report_free(report);
    }
    gives_records(read_from(log, 0), 0, 1000);
    OK(firmlog_close(log));
}

static void bad_addresses(const char *dir) {
    firmlog *log = open_log(dir);
    firmlog_archive_report *found = NULL;
    name_places(dir);
    static char too_long[FIRMLOG_MAX_URL_BYTES + 2];
    memset(too_long, 'a', FIRMLOG_MAX_URL_BYTES + 1);
    const struct {
        const char *url, *words;
        firmlog_status status;
    } refusals[] = {
        {"", "empty", FIRMLOG_INVALID_ARGUMENT},
        {"ftp://logs/a", "not supported", FIRMLOG_INVALID_ARGUMENT},
        {"\xff", "UTF-8", FIRMLOG_INVALID_ARGUMENT},
        {too_long, "2049", FIRMLOG_TOO_LARGE},
    };
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
        REFUSED(refusals[i].status, refusals[i].words, firmlog_set_archive(log, refusals[i].url));
        REFUSED(refusals[i].status, refusals[i].words, firmlog_verify_archive_at(refusals[i].url, NULL, &found));
        REFUSED(refusals[i].status, refusals[i].words, firmlog_prune_archive(refusals[i].url, 0, 0, NULL));
        REFUSED(refusals[i].status, refusals[i].words, firmlog_restore(refusals[i].url, copy, NULL, NULL));
    }
    REFUSED(FIRMLOG_ARCHIVE, url, firmlog_restore(url, copy, NULL, NULL));
    CHECK(!found && access(url, F_OK) != 0 && access(copy, F_OK) != 0);

    firmlog *other = open_log(copy);
    OK(firmlog_set_archive(other, url));
    REFUSED(FIRMLOG_ARCHIVE, "another log", firmlog_set_archive(log, url));
    INVALID("no archive", firmlog_archive(log, NULL));
    OK(firmlog_close(other));
    OK(firmlog_close(log));
}

static void bad_arguments(const char *dir) {
    firmlog *log = open_archived(dir);
    firmlog_archive_report *found;
    firmlog_heal_report *healed;
    firmlog_reader *reader;
    uint64_t position;
    int fd;
    INVALID("`log`", firmlog_set_archive(NULL, url));
    INVALID("`url`", firmlog_verify_archive_at(NULL, NULL, &found));
    INVALID("`log`", firmlog_archive(NULL, NULL));
    INVALID("`url`", firmlog_prune_archive(NULL, 0, 0, NULL));
    INVALID("`log`", firmlog_start_archiver(NULL, 1000));
    INVALID("`url`", firmlog_restore(NULL, copy, NULL, NULL));
    INVALID("`log`", firmlog_archived_position(NULL, &position));
    INVALID("`position`", firmlog_archived_position(log, NULL));
    INVALID("`log`", firmlog_wait_archived(NULL, 0, 0));
    INVALID("`fd`", firmlog_archive_fd(log, NULL));
    INVALID("`log`", firmlog_archive_fd(NULL, &fd));
    INVALID("`reader`", firmlog_read_archived(log, 0, 0, NULL));
    INVALID("`log`", firmlog_read_archived(NULL, 0, 0, &reader));
    INVALID("`consumer`", firmlog_consumer_read_archived(NULL, &reader));
    INVALID("`report`", firmlog_verify_archive(log, NULL, NULL));
    INVALID("`log`", firmlog_verify_archive(NULL, NULL, &found));
    INVALID("`report`", firmlog_verify_archive_at(url, NULL, NULL));
    INVALID("`log`", firmlog_repair_from_archive(NULL, 0, NULL, &healed));
    INVALID("`report`", firmlog_repair_from_archive(log, 0, NULL, NULL));
    INVALID("`dir`", firmlog_restore(url, NULL, NULL, NULL));
    firmlog_archive_report_free(NULL);
    firmlog_heal_report_free(NULL);

    INVALID("interval", firmlog_start_archiver(log, 0));
    INVALID("interval", firmlog_start_archiver(log, UINT64_MAX));
    INVALID("timeout_ms", firmlog_wait_archived(log, 0, -2));
    INVALID("position", firmlog_wait_archived(log, UINT64_MAX, 0));
    INVALID("below", firmlog_read_archived(log, 1, 0, &reader));
    INVALID("unknown flag", firmlog_prune_archive(url, 0, 2, NULL));
    INVALID("unknown flag", firmlog_repair_from_archive(log, 2, NULL, &healed));
    INVALID("size", firmlog_verify_archive(log, &(firmlog_progress_options){0}, &found));
    INVALID("size", firmlog_prune_archive(url, 0, 0, &(firmlog_prune_report){0}));

#define RESTORE(...) firmlog_restore(url, copy, WITH(firmlog_restore_options, __VA_ARGS__), NULL)
    INVALID("unknown flag", RESTORE(.flags = 512));
    INVALID("reserved", RESTORE(.reserved = 1));
    INVALID("FIRMLOG_RESTORE_BEFORE", RESTORE(.before = 1));
    INVALID("FIRMLOG_RESTORE_START", RESTORE(.start = 1));
    INVALID("FIRMLOG_RESTORE_SINCE", RESTORE(.since_ns = 1));
    INVALID("at most one", RESTORE(.flags = FIRMLOG_RESTORE_CONSUMERS | FIRMLOG_RESTORE_NO_CONSUMERS));
    INVALID("FIRMLOG_RESTORE_UNTIL", RESTORE(.until_ns = -1));
    INVALID("at most one", RESTORE(.flags = FIRMLOG_RESTORE_BEFORE | FIRMLOG_RESTORE_TAKE_OVER));
    INVALID("size", firmlog_restore(url, copy, NULL, &(firmlog_restore_report){0}));
    CHECK(access(copy, F_OK) != 0);
    OK(firmlog_close(log));
}

int main(int argc, char **argv) {
    CASE(fold_before_trim);
    CASE(archiver);
    CASE(poll_loop);
    CASE(outage);
    CASE(reading_on);
    CASE(without_the_log);
    CASE(verify_and_prune);
    CASE(search_and_prune_through_the_log);
    CASE(damaged_object);
    CASE(restore);
    CASE(carrying);
    CASE(take_over);
    CASE(archived_damage);
    CASE(bad_addresses);
    CASE(bad_arguments);
    return 2;
}
