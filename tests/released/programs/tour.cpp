// A tour of the C++ interface as released in 0.1. Run it in an empty folder; it prints "ok".
#include <firmlog.hpp>
#include <iostream>

#define CHECK(condition) ((condition) ? void() : throw std::logic_error(std::to_string(__LINE__) + ": " #condition))

using namespace std::chrono_literals;

template <class Error, class Result>
static Error thrown(Result result) {
    try {
        result.value();
    } catch (const Error &error) {
        return error;
    }
    throw std::logic_error("a call did not fail");
}

static std::string text(firm::reader reader) {
    std::string all;
    for (const auto &record : reader) all += record->data;
    return all;
}

static void appending(firm::log &log) {
    firm::batch_options marked;
    marked.mark_source = "orders";
    marked.mark_value = 812;
    CHECK(log.append("a").value() == 0 && *log.append_batch({"b", "c"}, marked) == 1);
    CHECK(thrown<firm::conflict_error>(log.append_batch({"again"}, marked)).stored() == 812u);
    CHECK(*log.mark("orders") == 812u && !*log.mark("other"));
    log.wait(*log.submit("d"), 1h).value();
    CHECK(*log.submit_batch(std::vector<std::string>{"e", "f", "g", "h", "i", "j"}) == 4 && log.sync() && *log.fd() >= 0);
}

static void reading() {
    firm::options options;
    options.mode = FIRMLOG_MODE_READ;
    auto log = firm::log::open("log", options).value();
    CHECK(*log.earliest_position() == 0 && *log.next_position() == 10);
    CHECK(text(*log.read()) == "abcdefghij" && text(*log.read(1, 3)) == "bc" && text(log.read(9).value().follow(10ms)) == "j");
    auto reader = log.read(9).value();
    firm::record last = reader.next()->value();
    CHECK(last.position == 9 && !last.timestamp_ns && *log.position_at(last.arrival_ns + 1) == 10 && !reader.next());
}

static void consuming(firm::log &log) {
    firm::consumer_options held, late;
    held.flags = FIRMLOG_CONSUMER_HOLD;
    auto billing = log.consumer("billing", held).value();
    CHECK(billing.commit(4) && text(*billing.read()) == "efghij");
    CHECK(billing.seek(2) && *billing.position() == 2 && billing.lag()->records == 8);

    late.flags = FIRMLOG_CONSUMER_START;
    late.start = 7;
    auto mailers = log.group("mailers", late).value();
    auto claims = mailers.claim("worker", 2, 1h).value();
    CHECK(claims.size() == 2 && firm::record(claims[1].record).data == "i" && claims[1].deliveries == 1);
    CHECK(*mailers.ack({7}) == 1 && *mailers.extend("worker", {7, 8}, 1h) == std::vector<std::uint64_t>{8});
    CHECK(mailers.pending().value()->count == 1 && mailers.lag()->records == 2 && mailers.remove());
}

static void trimming(firm::log &log) {
    firm::trim_options trim;
    trim.flags = FIRMLOG_TRIM_EXACT;
    trim.bounds = FIRMLOG_BOUND_BEFORE;
    trim.before = 3;
    firm::trim_report report = log.trim(trim).value();
    CHECK(report.removed_records == 2 && std::string(report.limited_by) == "consumer:billing" && log.delete_consumer("billing"));

    firm::retention policy;
    policy.interval_ms = FIRMLOG_MANUAL;
    policy.flags = FIRMLOG_TRIM_EXACT;
    policy.bounds = FIRMLOG_BOUND_MAX_RECORDS;
    policy.max_records = 6;
    CHECK(log.set_retention(policy) && log.apply_retention()->earliest_position == 4 && log.clear_retention());
    firmlog_range trimmed = thrown<firm::trimmed_error>(log.read(1)).positions();
    CHECK(trimmed.start == 1 && trimmed.end == 4);
}

static void archiving(firm::log &log) {
    CHECK(log.set_archive("vault") && *log.archive() == 10 && log.start_archiver(1h));
    CHECK(log.wait_archived(*log.append("k"), 1h) && *log.archived_position() == 11);
    CHECK(*log.trim(6, FIRMLOG_TRIM_EXACT) == 6 && text(*log.read_archived(4)) == "efghijk");
    CHECK(log.verify_archive().value()->finding_count == 0 && firm::verify_archive_at("vault").value()->next_position == 11);
    CHECK(firm::prune_archive("vault", 1h)->removed_objects == 0 && firm::restore("vault", "drill")->next_position == 11);
    auto drill = firm::log::open("drill").value();
    CHECK(text(*drill.read()) == "efghijk");
}

static void inspecting(firm::log &log) {
    CHECK(log.scrub().value()->damaged_count == 0 && log.check().value()->problem_count == 0);
    thrown<firm::invalid_argument_error>(log.accept_loss({6, 11}, FIRMLOG_REPAIR_DRY_RUN));
    CHECK(log.repair_from_archive().value()->healed_count == 0);
    firm::info status = log.status().value();
    CHECK(status->earliest_position == 6 && status->next_position == 11 && status->archive->archived_position == 11);
}

static void failing(firm::log &log) {
    firm::options existing;
    existing.flags = FIRMLOG_OPEN_EXISTING;
    CHECK(thrown<firm::locked_error>(firm::log::open("log")).holder_pid() != 0);
    thrown<firm::not_found_error>(firm::log::open("missing", existing));
    thrown<firm::exists_error>(firm::restore("vault", "drill"));
    thrown<firm::no_consumer_error>(log.delete_consumer("billing"));
    auto beyond = log.read(12);
    CHECK(!beyond && beyond.status() == FIRMLOG_INVALID_ARGUMENT && *beyond.error().what());
    CHECK(log.shutdown() && thrown<firm::closed_error>(log.append("l")).status() == FIRMLOG_CLOSED);
}

int main() {
    auto log = firm::log::open("log").value();
    appending(log);
    reading();
    consuming(log);
    trimming(log);
    archiving(log);
    inspecting(log);
    failing(log);
    log.close().value();
    std::cout << "ok\n";
}
