/* The stored policy, and what the status says about it. */
#include "check.h"

enum { HOUR_MS = 3600000 };
#define POLICY(...) WITH(firmlog_retention, .interval_ms = FIRMLOG_MANUAL, __VA_ARGS__)

static firmlog_info *info_of(firmlog *log) {
    static firmlog_info *info;
    firmlog_info_free(info);
    OK(firmlog_get_info(log, &info));
    return info;
}

/* The check finds one problem with these words, or for NULL none. */
static void check_finds(firmlog *log, const firmlog_check_options *options, const char *words) {
    firmlog_check_report *report;
    OK(firmlog_check(log, options, &report));
    CHECK(words ? report->problem_count == 1 && strstr(report->problems[0], words) : report->problem_count == 0);
    firmlog_check_report_free(report);
}

static void stored(const char *dir) {
    const firmlog_retention policy = {
        .size = sizeof policy, .interval_ms = HOUR_MS, .flags = FIRMLOG_TRIM_EXACT, .clock = FIRMLOG_CLOCK_WRITER,
        .bounds = FIRMLOG_BOUND_MAX_RECORDS | FIRMLOG_BOUND_MAX_BYTES | FIRMLOG_BOUND_MAX_AGE | FIRMLOG_BOUND_CONSUMED,
        .max_records = 700, .max_bytes = 9000, .max_age_ms = 10 * HOUR_MS};
    firmlog *log;
    OK(firmlog_open(dir, WITH(firmlog_options, .segment_age_ms = 5000), &log));
    OK(firmlog_set_retention(log, &policy));
    OK(firmlog_close(log));

    log = open_log(dir);
    firmlog_info *info = info_of(log);
    CHECK(info->segment_age_ms == 5000 && memcmp(info->retention->policy, &policy, sizeof policy) == 0);
    CHECK(info->retention->window_ms == policy.max_age_ms && !info->retention->kept_because);
    CHECK(!info->retention->last_error && info->retention->next_pass_ns != FIRMLOG_NO_TIMESTAMP);
    CHECK(!info->retention->expires_on_arrival);
    OK(firmlog_append_batch(log, &(struct iovec){"x", 1}, 1, WITH(firmlog_batch_options, .timestamps_ns = &(int64_t){1}), NULL));
    CHECK(info_of(log)->retention->expires_on_arrival);
    OK(firmlog_close(log));

    OK(firmlog_open(dir, WITH(firmlog_options, .segment_age_ms = FIRMLOG_DEFAULT_SEGMENT_AGE), &log));
    CHECK(info_of(log)->segment_age_ms == HOUR_MS);
    OK(firmlog_clear_retention(log));
    info = info_of(log);
    CHECK(!info->retention && info->segment_age_ms == 0);
    OK(firmlog_close(log));
}

static void a_hold_is_named(const char *dir) {
    firmlog *log = open_log(dir);
    firmlog_consumer *consumer;
    firmlog_trim_report report = {.size = sizeof report};
    fill(log, 10, 100);
    OK(firmlog_consumer_open(log, "billing", WITH(firmlog_consumer_options, .flags = FIRMLOG_CONSUMER_HOLD | FIRMLOG_CONSUMER_START, .start = 3), &consumer));
    firmlog_consumer_close(consumer);
    OK(firmlog_set_retention(log, POLICY(.flags = FIRMLOG_TRIM_EXACT, .bounds = FIRMLOG_BOUND_MAX_RECORDS, .max_records = 2)));
    OK(firmlog_apply_retention(log, FIRMLOG_TRIM_DRY_RUN, &report));
    CHECK(report.removed_records == 3 && info_of(log)->earliest_position == 0);
    OK(firmlog_apply_retention(log, 0, &report));
    CHECK(report.earliest_position == 3 && strcmp(report.limited_by, "consumer:billing") == 0);

    firmlog_info *info = info_of(log);
    CHECK(strcmp(info->retention->kept_because, "consumer:billing") == 0 && info->retention->last_pass_ns > 0);
    CHECK(info->retention->policy->interval_ms == FIRMLOG_MANUAL && info->now_ns >= info->newest_arrival_ns);
    const firmlog_consumer_entry *entry = info->consumers;
    CHECK(info->consumer_count == 1 && strcmp(entry->name, "billing") == 0 && entry->hold && !entry->is_group);
    CHECK(entry->position == 3 && entry->lag->records == 7 && entry->lag->until_loss_ms == FIRMLOG_NEVER);

    OK(firmlog_consumer_open(log, "billing", WITH(firmlog_consumer_options, .flags = FIRMLOG_CONSUMER_NO_HOLD), &consumer));
    firmlog_consumer_close(consumer);
    CHECK(info_of(log)->retention->next_earliest_position == 8);
    OK(firmlog_apply_retention(log, 0, NULL));
    check_finds(log, NULL, "lost 5 records");
    OK(firmlog_close(log));
}

static void lag_is_judged(const char *dir) {
    firmlog *log = open_log(dir);
    firmlog_consumer *consumer;
    OK(firmlog_consumer_open(log, "billing", NULL, &consumer));
    OK(firmlog_set_retention(log, POLICY(.bounds = FIRMLOG_BOUND_MAX_RECORDS | FIRMLOG_BOUND_MAX_AGE, .max_records = 10, .max_age_ms = HOUR_MS)));
    fill(log, 6, 100);
    poll(NULL, 0, 5);
    firmlog_lag lag = {.size = sizeof lag};
    OK(firmlog_consumer_lag(consumer, &lag));
    CHECK(lag.age_ms >= 4 && lag.age_ms < HOUR_MS / 2 && lag.until_loss_ms < HOUR_MS && lag.until_loss_ms > HOUR_MS / 2);
    check_finds(log, NULL, "billing");
    check_finds(log, WITH(firmlog_check_options, .max_lag_percent = 70), NULL);
    check_finds(log, WITH(firmlog_check_options, .max_lag_percent = 40), "40%");
    check_finds(log, WITH(firmlog_check_options, .max_lag_ms = 1), "billing");
    check_finds(log, WITH(firmlog_check_options, .max_lag_ms = HOUR_MS, .max_scrub_age_ms = HOUR_MS), "scrub");
    firmlog_consumer_close(consumer);
    OK(firmlog_close(log));
}

static void bad_policies(const char *dir) {
    firmlog *log;
    firmlog_check_report *report;
    INVALID("segment_age", firmlog_open(dir, WITH(firmlog_options, .segment_age_ms = INT64_MAX), &log));
    log = open_log(dir);
    INVALID("`policy`", firmlog_set_retention(log, NULL));
    INVALID("interval_ms", firmlog_set_retention(log, WITH(firmlog_retention, .bounds = FIRMLOG_BOUND_CONSUMED)));
    INVALID("needs a bound", firmlog_set_retention(log, POLICY(.bounds = 0)));
    INVALID("0x1", firmlog_set_retention(log, POLICY(.bounds = FIRMLOG_BOUND_BEFORE)));
    INVALID("0x2", firmlog_set_retention(log, POLICY(.flags = FIRMLOG_TRIM_DRY_RUN)));
    INVALID("FIRMLOG_BOUND_MAX_AGE", firmlog_set_retention(log, POLICY(.max_age_ms = 5)));
    INVALID("200 years", firmlog_set_retention(log, POLICY(.bounds = FIRMLOG_BOUND_MAX_AGE, .max_age_ms = UINT64_MAX)));
    INVALID("clock", firmlog_set_retention(log, POLICY(.clock = 2)));
    INVALID("0x1", firmlog_apply_retention(log, FIRMLOG_TRIM_EXACT, NULL));
    INVALID("`report`", firmlog_check(log, NULL, NULL));
    INVALID("not both", firmlog_check(log, WITH(firmlog_check_options, .max_lag_ms = 1, .max_lag_percent = 1), &report));
    INVALID("1 to 100", firmlog_check(log, WITH(firmlog_check_options, .max_lag_percent = 101), &report));
    firmlog_check_report_free(NULL);
    CHECK(!info_of(log)->retention);
    OK(firmlog_close(log));
}

int main(int argc, char **argv) {
    CASE(stored);
    CASE(a_hold_is_named);
    CASE(lag_is_judged);
    CASE(bad_policies);
    return 2;
}
