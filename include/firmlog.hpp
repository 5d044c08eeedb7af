// firmlog for C++17: a thin layer over firmlog.h, which is the manual. Each method is the C call of
// the same name, with the same errors and the same rules for threads, fork and durability.
//
// Calls return a result<T>. value() gives the T, or throws the error as its own type:
//
//     auto log = firm::log::open("payments").value();
//     std::uint64_t position = log.append("order 812 paid").value();
//     for (const auto &record : log.read(position).value()) use(record->data);
//
// Without exceptions, test the result first; value() on a failure then aborts.
//
//     if (auto position = log.append(data)) use(*position); else report(position.error());
//
// Each call that takes a timeout also takes a deadline: a time_point of any clock. Use that in place of
// `deadline - now`, which waits for ever when it happens to be -1 ms.
//
// The namespace is `firm` because `firmlog` is the name of the C handle.

#ifndef FIRMLOG_HPP
#define FIRMLOG_HPP

#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "firmlog.h"

// Marks a call on a temporary whose result points into that temporary. The call still compiles, because
// it is sound as long as the result is used up within the same statement.
#define FIRMLOG_BORROWS_FROM_TEMPORARY \
    [[deprecated("the result points into a temporary that ends with this statement; keep the reader or the claims in a variable")]]

namespace firm {

using std::chrono::milliseconds;
inline constexpr milliseconds forever{FIRMLOG_FOREVER};

// A failure, with its own copy of the words and the numbers.
class error : public std::runtime_error {
public:
    // Takes the details of the C call that has just returned `status` on this thread.
    explicit error(firmlog_status status) : std::runtime_error(firmlog_last_error()) {
        numbers_.size = sizeof numbers_;
        firmlog_last_failure(&numbers_);
        numbers_.status = status;
        if (numbers_.path) path_ = std::exchange(numbers_.path, nullptr);
    }

    // A refusal by this layer itself.
    error(firmlog_status status, const std::string &words) : std::runtime_error(words) { numbers_.status = status; }

    firmlog_status status() const noexcept { return static_cast<firmlog_status>(numbers_.status); }
    int error_number() const noexcept { return numbers_.error_number; }
    firmlog_range positions() const noexcept { return numbers_.positions; }
    std::uint32_t holder_pid() const noexcept { return numbers_.holder_pid; }
    const std::string &path() const & noexcept { return path_; }
    std::string path() && { return path_; }
    std::optional<std::uint64_t> stored() const noexcept {
        if (!numbers_.has_stored) return std::nullopt;
        return numbers_.stored;
    }

    // Throws this as one of the types below, or as `error` if its status has none.
    [[noreturn]] void raise() const;

private:
    firmlog_failure numbers_{};
    std::string path_;
};

template <firmlog_status Status>
struct error_of : error {
    explicit error_of(const error &cause) : error(cause) {}
};

using timeout_error = error_of<FIRMLOG_TIMEOUT>;
using invalid_argument_error = error_of<FIRMLOG_INVALID_ARGUMENT>;
using too_large_error = error_of<FIRMLOG_TOO_LARGE>;
using unsupported_error = error_of<FIRMLOG_UNSUPPORTED>;
using closed_error = error_of<FIRMLOG_CLOSED>;
using forked_error = error_of<FIRMLOG_FORKED>;
using not_found_error = error_of<FIRMLOG_NOT_FOUND>;
using locked_error = error_of<FIRMLOG_LOCKED>;
using conflict_error = error_of<FIRMLOG_CONFLICT>;
using no_space_error = error_of<FIRMLOG_NO_SPACE>;
using no_consumer_error = error_of<FIRMLOG_NO_CONSUMER>;
using exists_error = error_of<FIRMLOG_EXISTS>;
using trimmed_error = error_of<FIRMLOG_TRIMMED>;
using corrupt_error = error_of<FIRMLOG_CORRUPT>;
using gap_error = error_of<FIRMLOG_GAP>;
using outcome_unknown_error = error_of<FIRMLOG_OUTCOME_UNKNOWN>;
using stopped_error = error_of<FIRMLOG_STOPPED>;
using io_error = error_of<FIRMLOG_IO>;
using fenced_error = error_of<FIRMLOG_FENCED>;
using archive_error = error_of<FIRMLOG_ARCHIVE>;

namespace detail {

#ifdef __cpp_exceptions
template <class... Typed>
struct thrower;

template <firmlog_status... Status>
struct thrower<error_of<Status>...> {
    [[noreturn]] static void raise(const error &cause) {
        ((cause.status() == Status ? throw error_of<Status>(cause) : void()), ...);
        throw cause;
    }
};
#endif

template <auto Free>
struct deleter {
    template <class T>
    void operator()(T *pointer) const noexcept { Free(pointer); }
};

// What `->` gives on a result that is a temporary. A T that lends its memory has a version of its own.
template <class T>
struct temporary {
    static T *of(T &value) noexcept { return &value; }
};

}  // namespace detail

inline void error::raise() const {
#ifdef __cpp_exceptions
    detail::thrower<timeout_error, invalid_argument_error, too_large_error, closed_error, forked_error,
                    not_found_error, locked_error, conflict_error, no_space_error, no_consumer_error, exists_error,
                    trimmed_error, corrupt_error, gap_error, outcome_unknown_error, stopped_error, io_error,
                    fenced_error, archive_error, unsupported_error>::raise(*this);
#else
    std::abort();
#endif
}

// A T or an error. value(), * and -> all raise the error, so none can pass for a value.
template <class T = std::monostate>
class [[nodiscard]] result {
public:
    result(T content) : state_(std::in_place_index<0>, std::move(content)) {}
    result(firm::error failure) : state_(std::in_place_index<1>, std::move(failure)) {}

    explicit operator bool() const noexcept { return state_.index() == 0; }
    firmlog_status status() const { return *this ? firmlog_status{FIRMLOG_OK} : error().status(); }
    // Only for a result that has failed.
    const firm::error &error() const & { return std::get<1>(state_); }
    firm::error error() && { return std::get<1>(state_); }

    T &value() & { return check(), std::get<0>(state_); }
    const T &value() const & { return check(), std::get<0>(state_); }
    // By value, so that a range-for over `log.read().value()` keeps its reader.
    T value() && { return std::move(value()); }

    T &operator*() & { return value(); }
    const T &operator*() const & { return value(); }
    T operator*() && { return std::move(value()); }
    T *operator->() & { return &value(); }
    const T *operator->() const & { return &value(); }
    auto operator->() && { return detail::temporary<T>::of(value()); }

private:
    void check() const {
        if (!*this) error().raise();
    }

    std::variant<T, firm::error> state_;
};

// One of the C structs that begin with `size`, with its defaults: `firm::options options;`.
template <class Struct>
struct sized : Struct {
    sized() noexcept : Struct{} { this->size = sizeof(Struct); }
};

using options = sized<firmlog_options>;
using batch_options = sized<firmlog_batch_options>;
using trim_options = sized<firmlog_trim_options>;
using trim_report = sized<firmlog_trim_report>;
using retention = sized<firmlog_retention>;
using consumer_options = sized<firmlog_consumer_options>;
using lag = sized<firmlog_lag>;
using check_options = sized<firmlog_check_options>;
using scrub_options = sized<firmlog_scrub_options>;
using progress_options = sized<firmlog_progress_options>;
using prune_report = sized<firmlog_prune_report>;
using restore_options = sized<firmlog_restore_options>;
using restore_report = sized<firmlog_restore_report>;

using info = std::unique_ptr<firmlog_info, detail::deleter<firmlog_info_free>>;
using pending = std::unique_ptr<firmlog_pending, detail::deleter<firmlog_pending_free>>;
using check_report = std::unique_ptr<firmlog_check_report, detail::deleter<firmlog_check_report_free>>;
using scrub_report = std::unique_ptr<firmlog_scrub_report, detail::deleter<firmlog_scrub_report_free>>;
using repair_report = std::unique_ptr<firmlog_repair_report, detail::deleter<firmlog_repair_report_free>>;
using archive_report = std::unique_ptr<firmlog_archive_report, detail::deleter<firmlog_archive_report_free>>;
using heal_report = std::unique_ptr<firmlog_heal_report, detail::deleter<firmlog_heal_report_free>>;

// `data` is valid until the next call on its reader, or as long as its claims live.
struct record {
    record(const firmlog_record &raw) noexcept
        : position(raw.position), data(reinterpret_cast<const char *>(raw.data), raw.len), arrival_ns(raw.arrival_ns) {
        if (raw.timestamp_ns != FIRMLOG_NO_TIMESTAMP) timestamp_ns = raw.timestamp_ns;
    }

    std::uint64_t position;
    std::string_view data;
    std::int64_t arrival_ns;
    std::optional<std::int64_t> timestamp_ns;
};

namespace detail {

// Makes a C call whose last argument is its output, and wraps that as a T.
template <class T, class Output = T, class Call, class... Inputs>
result<T> call(Call function, Inputs... inputs) {
    Output output{};
    if (firmlog_status status = function(inputs..., &output)) return error(status);
    return T(output);
}

inline result<> check(firmlog_status status) {
    if (status != FIRMLOG_OK) return error(status);
    return std::monostate{};
}

// The timeout that ends at `deadline`, and never before it. One that has passed only asks.
template <class Clock, class Duration>
milliseconds until(std::chrono::time_point<Clock, Duration> deadline) {
    // Integers would overflow for a deadline such as time_point::max().
    using exact = std::chrono::duration<long double, std::milli>;
    const long double left = (exact(deadline.time_since_epoch()) - exact(Clock::now().time_since_epoch())).count();
    if (left >= static_cast<long double>(INT64_MAX / 2)) return forever;
    return milliseconds(left > 0 ? static_cast<milliseconds::rep>(std::ceil(left)) : 0);
}

// C would see only what comes before a NUL, which may be the name of something else.
inline std::optional<error> refuse_nul(const char *what, const std::string &text) {
    if (text.find('\0') == std::string::npos) return std::nullopt;
    return error(FIRMLOG_INVALID_ARGUMENT, std::string(what) + " contains a NUL byte; give it without one");
}

// What such an iterator refers to may be gone after its next step.
template <class Iterator, class = void>
inline constexpr bool is_single_pass = false;
template <class Iterator>
inline constexpr bool is_single_pass<Iterator, std::void_t<typename Iterator::iterator_category>> =
    std::is_same_v<typename Iterator::iterator_category, std::input_iterator_tag>;

// Whether the bytes of a range's elements stay where they are while it is gone through.
template <class Iterator, class Element = decltype(*std::declval<Iterator &>())>
inline constexpr bool lends_bytes =
    std::is_convertible_v<Element, std::string_view> &&
    (std::is_lvalue_reference_v<Element>
         ? !is_single_pass<Iterator>
         : std::is_same_v<std::decay_t<Element>, std::string_view> || std::is_pointer_v<std::remove_reference_t<Element>>);

template <class Records>
using if_lends_bytes = std::enable_if_t<lends_bytes<decltype(std::begin(std::declval<const Records &>()))>>;

// Whether the bytes of such a record may end with it, as a string's do.
template <class Text>
inline constexpr bool owns_bytes = !std::is_same_v<std::decay_t<Text>, std::string_view> && !std::is_pointer_v<std::decay_t<Text>>;

}  // namespace detail

// Move-only, and for one thread at a time. It may outlive its log.
class reader {
public:
    // Takes over a reader from the C interface.
    explicit reader(firmlog_reader *handle) noexcept : handle_(handle) {}
    firmlog_reader *native_handle() const noexcept { return handle_.get(); }

    // Nothing, if no record arrives within the timeout.
    std::optional<result<record>> next(milliseconds timeout = {}) & {
        firmlog_record raw;
        firmlog_status status = firmlog_reader_next(native_handle(), timeout.count(), &raw);
        if (status == FIRMLOG_OK) return result<record>(record(raw));
        if (status == FIRMLOG_END) return std::nullopt;
        return result<record>(error(status));
    }
    template <class Clock, class Duration>
    std::optional<result<record>> next(std::chrono::time_point<Clock, Duration> deadline) & {
        return next(detail::until(deadline));
    }

    // How many of `records` were filled: 0 if none arrives within the timeout.
    result<std::size_t> next_batch(firmlog_record *records, std::size_t capacity, milliseconds timeout = {}) & {
        std::size_t count = 0;
        firmlog_status status = firmlog_reader_next_batch(native_handle(), timeout.count(), records, capacity, &count);
        if (status != FIRMLOG_OK && status != FIRMLOG_END) return error(status);
        return count;
    }
    template <class Clock, class Duration>
    result<std::size_t> next_batch(firmlog_record *records, std::size_t capacity,
                                   std::chrono::time_point<Clock, Duration> deadline) & {
        return next_batch(records, capacity, detail::until(deadline));
    }

    result<std::uint64_t> position() const { return detail::call<std::uint64_t>(firmlog_reader_position, native_handle()); }
    result<int> fd() & { return detail::call<int>(firmlog_reader_fd, native_handle()); }

    // Goes over result<record>, so that an error is an element and never looks like the end. The
    // loop ends after an error, unless that is a gap.
    class iterator {
    public:
        using iterator_category = std::input_iterator_tag;
        using value_type = result<record>;
        using difference_type = std::ptrdiff_t;
        using pointer = const value_type *;
        using reference = const value_type &;

        iterator() = default;
        explicit iterator(reader &source) : source_(&source), current_(source.next_in_loop()) {}

        reference operator*() const { return *current_; }
        pointer operator->() const { return &*current_; }
        iterator &operator++() {
            bool goes_on = *current_ || current_->status() == FIRMLOG_GAP;
            current_ = goes_on ? source_->next_in_loop() : std::nullopt;
            return *this;
        }
        void operator++(int) { ++*this; }
        bool operator==(const iterator &other) const { return current_.has_value() == other.current_.has_value(); }
        bool operator!=(const iterator &other) const { return !(*this == other); }

    private:
        reader *source_ = nullptr;
        std::optional<value_type> current_;
    };

    iterator begin() & { return iterator(*this); }
    iterator end() { return {}; }

    // From now on, a loop over this reader waits up to `timeout` for each record. The first returns
    // nothing, since a loop over `log.read()->follow()` would outlive its reader: use `.value().follow()`.
    void follow(milliseconds timeout = forever) & { patience_ = timeout, deadline_.reset(); }
    [[nodiscard]] reader follow(milliseconds timeout = forever) && { return follow(timeout), std::move(*this); }

    // From now on, a loop over this reader waits until `deadline`, and after it takes only what is there.
    template <class Clock, class Duration>
    void follow(std::chrono::time_point<Clock, Duration> deadline) & {
        follow(detail::until(deadline));
        if (patience_ != forever) deadline_ = std::chrono::ceil<milliseconds>(std::chrono::steady_clock::now()) + patience_;
    }
    template <class Clock, class Duration>
    [[nodiscard]] reader follow(std::chrono::time_point<Clock, Duration> deadline) && {
        return follow(deadline), std::move(*this);
    }

    FIRMLOG_BORROWS_FROM_TEMPORARY std::optional<result<record>> next(milliseconds timeout = {}) && { return next(timeout); }
    FIRMLOG_BORROWS_FROM_TEMPORARY result<std::size_t> next_batch(firmlog_record *records, std::size_t capacity,
                                                                  milliseconds timeout = {}) && {
        return next_batch(records, capacity, timeout);
    }
    FIRMLOG_BORROWS_FROM_TEMPORARY result<int> fd() && { return fd(); }
    FIRMLOG_BORROWS_FROM_TEMPORARY iterator begin() && { return begin(); }

private:
    std::optional<result<record>> next_in_loop() { return deadline_ ? next(*deadline_) : next(patience_); }

    std::unique_ptr<firmlog_reader, detail::deleter<firmlog_reader_close>> handle_;
    milliseconds patience_{0};
    std::optional<std::chrono::time_point<std::chrono::steady_clock, milliseconds>> deadline_;
};

// A plain pointer would hide from `log.read()->next()` that the reader is a temporary.
template <>
struct detail::temporary<reader> {
    static temporary of(reader &value) noexcept { return {value}; }
    temporary *operator->() noexcept { return this; }

    firmlog_reader *native_handle() const noexcept { return source.native_handle(); }
    result<std::uint64_t> position() const { return source.position(); }
    reader::iterator end() { return source.end(); }
    void follow(milliseconds timeout = forever) { source.follow(timeout); }
    FIRMLOG_BORROWS_FROM_TEMPORARY std::optional<result<record>> next(milliseconds timeout = {}) { return source.next(timeout); }
    FIRMLOG_BORROWS_FROM_TEMPORARY result<std::size_t> next_batch(firmlog_record *records, std::size_t capacity,
                                                                  milliseconds timeout = {}) {
        return source.next_batch(records, capacity, timeout);
    }
    FIRMLOG_BORROWS_FROM_TEMPORARY result<int> fd() { return source.fd(); }
    FIRMLOG_BORROWS_FROM_TEMPORARY reader::iterator begin() { return source.begin(); }

    reader &source;
};

// Move-only. Threads may share one, and it may outlive its log. The destructor commits nothing.
class consumer {
public:
    // Takes over a consumer from the C interface.
    explicit consumer(firmlog_consumer *handle) noexcept : handle_(handle) {}
    firmlog_consumer *native_handle() const noexcept { return handle_.get(); }

    result<std::uint64_t> position() const { return detail::call<std::uint64_t>(firmlog_consumer_position, native_handle()); }
    result<reader> read() const { return detail::call<reader, firmlog_reader *>(firmlog_consumer_read, native_handle()); }
    result<reader> read_archived() const {
        return detail::call<reader, firmlog_reader *>(firmlog_consumer_read_archived, native_handle());
    }
    result<> commit(std::uint64_t next_position) { return detail::check(firmlog_consumer_commit(native_handle(), next_position)); }
    result<> seek(std::uint64_t position) { return detail::check(firmlog_consumer_seek(native_handle(), position)); }
    result<firm::lag> lag() const { return detail::call<firm::lag>(firmlog_consumer_lag, native_handle()); }
    // This is firmlog_consumer_delete.
    result<> remove() { return detail::check(firmlog_consumer_delete(native_handle())); }

private:
    std::unique_ptr<firmlog_consumer, detail::deleter<firmlog_consumer_close>> handle_;
};

// What one claim gave. Move-only, and it owns the bytes: see them with `firm::record(claim.record).data`.
class claims {
public:
    // Takes over claims from the C interface. Null is none.
    explicit claims(firmlog_claims *list) noexcept : list_(list) {}

    std::size_t size() const noexcept { return list_ ? list_->count : 0; }
    bool empty() const noexcept { return size() == 0; }
    const firmlog_claim *begin() const & noexcept { return list_ ? list_->entries : nullptr; }
    const firmlog_claim *end() const noexcept { return begin() + size(); }
    const firmlog_claim &operator[](std::size_t index) const & noexcept { return begin()[index]; }

    FIRMLOG_BORROWS_FROM_TEMPORARY const firmlog_claim *begin() const && noexcept { return begin(); }
    FIRMLOG_BORROWS_FROM_TEMPORARY const firmlog_claim &operator[](std::size_t index) const && noexcept { return begin()[index]; }

private:
    std::unique_ptr<firmlog_claims, detail::deleter<firmlog_claims_free>> list_;
};

template <>
struct detail::temporary<claims> {
    static temporary of(const claims &value) noexcept { return {value}; }
    const temporary *operator->() const noexcept { return this; }

    std::size_t size() const noexcept { return source.size(); }
    bool empty() const noexcept { return source.empty(); }
    const firmlog_claim *end() const noexcept { return source.end(); }
    FIRMLOG_BORROWS_FROM_TEMPORARY const firmlog_claim *begin() const noexcept { return source.begin(); }
    FIRMLOG_BORROWS_FROM_TEMPORARY const firmlog_claim &operator[](std::size_t index) const noexcept { return source[index]; }

    const claims &source;
};

// Move-only. Threads may share one, and it may outlive its log. The destructor acknowledges nothing.
class group {
    using positions = std::vector<std::uint64_t>;

public:
    // Takes over a group from the C interface.
    explicit group(firmlog_group *handle) noexcept : handle_(handle) {}
    firmlog_group *native_handle() const noexcept { return handle_.get(); }

    // Empty, if there is no record within the timeout.
    result<claims> claim(const std::string &worker, std::size_t count = 1,
                         milliseconds lease = std::chrono::seconds(30), milliseconds timeout = {}) {
        if (auto refusal = detail::refuse_nul("worker", worker)) return *refusal;
        firmlog_claims *list = nullptr;
        firmlog_status status = firmlog_group_claim(native_handle(), worker.c_str(), count,
                                                    static_cast<std::uint64_t>(lease.count()), timeout.count(), &list);
        if (status != FIRMLOG_OK && status != FIRMLOG_END) return error(status);
        return claims(list);
    }
    template <class Clock, class Duration>
    result<claims> claim(const std::string &worker, std::size_t count, milliseconds lease,
                         std::chrono::time_point<Clock, Duration> deadline) {
        return claim(worker, count, lease, detail::until(deadline));
    }

    // Gives how many were pending.
    result<std::size_t> ack(const positions &finished) {
        return detail::call<std::size_t>(firmlog_group_ack, native_handle(), finished.data(), finished.size());
    }

    // Gives those that the worker still has.
    result<positions> extend(const std::string &worker, positions held, milliseconds lease) {
        if (auto refusal = detail::refuse_nul("worker", worker)) return *refusal;
        auto count = detail::call<std::size_t>(firmlog_group_extend, native_handle(), worker.c_str(), held.data(),
                                               held.size(), static_cast<std::uint64_t>(lease.count()), held.data());
        if (!count) return count.error();
        held.resize(*count);
        return held;
    }

    result<std::uint64_t> position() const { return detail::call<std::uint64_t>(firmlog_group_position, native_handle()); }
    result<firm::pending> pending() const {
        return detail::call<firm::pending, firmlog_pending *>(firmlog_group_pending, native_handle());
    }
    result<> seek(std::uint64_t position) { return detail::check(firmlog_group_seek(native_handle(), position)); }
    result<firm::lag> lag() const { return detail::call<firm::lag>(firmlog_group_lag, native_handle()); }
    // This is firmlog_group_delete.
    result<> remove() { return detail::check(firmlog_group_delete(native_handle())); }

private:
    std::unique_ptr<firmlog_group, detail::deleter<firmlog_group_close>> handle_;
};

// The records of one call. It only points to their bytes, which must live until the call returns.
class batch_view {
public:
    batch_view(std::initializer_list<std::string_view> records) { add_all(records); }

    // From any container of strings or string views. A range that makes its strings as it goes is
    // refused, since each would be gone before the call: collect them in a vector first.
    template <class Records, class = detail::if_lends_bytes<Records>>
    batch_view(const Records &records) { add_all(records); }

    const iovec *data() const noexcept { return records_.data(); }
    std::size_t size() const noexcept { return records_.size(); }

protected:
    void add(std::string_view bytes) { records_.push_back({const_cast<char *>(bytes.data()), bytes.size()}); }

private:
    template <class Records>
    void add_all(const Records &records) {
        records_.reserve(std::size(records));
        for (std::string_view bytes : records) add(bytes);
    }

    std::vector<iovec> records_;
};

// A batch to keep in a variable. It points to the caller's bytes too, but copies those of temporary
// strings and containers, which would be gone before the call.
class batch : public batch_view {
    struct element {
        element() = default;
        element(const char *start, std::size_t length) : bytes(start, length) {}
        template <class Text, class = std::enable_if_t<std::is_convertible_v<Text, std::string_view>>>
        element(Text &&text) : bytes(text), is_temporary(!std::is_lvalue_reference_v<Text> && detail::owns_bytes<Text>) {}

        std::string_view bytes;
        bool is_temporary = false;
    };

public:
    batch(std::initializer_list<element> records) : batch_view({}) {
        for (const element &each : records) add(each.is_temporary ? keep(each.bytes) : each.bytes);
    }

    template <class Records, class = detail::if_lends_bytes<Records>>
    batch(const Records &records) : batch_view(records) {}

    template <class Records, class = detail::if_lends_bytes<Records>,
              class = std::enable_if_t<detail::owns_bytes<decltype(*std::begin(std::declval<const Records &>()))>>>
    batch(const Records &&records) : batch_view({}) {
        for (std::string_view bytes : records) add(keep(bytes));
    }

private:
    std::string_view keep(std::string_view bytes) { return *copies_.emplace_back(std::make_shared<const std::string>(bytes)); }

    // Shared, so that a copy of the batch points to living bytes too.
    std::vector<std::shared_ptr<const std::string>> copies_;
};

// Move-only. Threads may share one, but must be done with it before it is closed, moved or destroyed;
// shutdown() ends their waits. The destructor closes, but only close() reports a failure. After a
// move or a close, calls give FIRMLOG_INVALID_ARGUMENT.
class log {
    using position_result = result<std::uint64_t>;

public:
    static result<log> open(const std::string &dir, const firm::options &settings = {}) {
        if (auto refusal = detail::refuse_nul("dir", dir)) return *refusal;
        return detail::call<log, firmlog *>(firmlog_open, dir.c_str(), &settings);
    }

    // Takes over a handle from the C interface.
    explicit log(firmlog *handle) noexcept : handle_(handle) {}
    firmlog *native_handle() const noexcept { return handle_.get(); }

    result<> close() { return detail::check(firmlog_close(handle_.release())); }
    result<> shutdown() { return detail::check(firmlog_shutdown(native_handle())); }

    position_result append(std::string_view data) { return number(firmlog_append, data.data(), data.size()); }
    position_result submit(std::string_view data) { return number(firmlog_submit, data.data(), data.size()); }

    // These three give the batch's first position.
    position_result append_batch(const batch_view &records, const batch_options &settings = {}) {
        return number(firmlog_append_batch, records.data(), records.size(), &settings);
    }
    position_result submit_batch(const batch_view &records, const batch_options &settings = {}) {
        return number(firmlog_submit_batch, records.data(), records.size(), &settings);
    }
    position_result try_submit_batch(const batch_view &records, const batch_options &settings = {}) {
        return number(firmlog_try_submit_batch, records.data(), records.size(), &settings);
    }

    result<> wait(std::uint64_t position, milliseconds timeout = forever) {
        return detail::check(firmlog_wait(native_handle(), position, timeout.count()));
    }
    template <class Clock, class Duration>
    result<> wait(std::uint64_t position, std::chrono::time_point<Clock, Duration> deadline) {
        return wait(position, detail::until(deadline));
    }
    result<> sync() { return detail::check(firmlog_sync(native_handle())); }
    result<int> fd() const { return detail::call<int>(firmlog_fd, native_handle()); }

    result<std::optional<std::uint64_t>> mark(const std::string &source) const {
        if (auto refusal = detail::refuse_nul("source", source)) return *refusal;
        std::uint64_t value = 0;
        bool found = false;
        if (firmlog_status status = firmlog_mark(native_handle(), source.c_str(), &value, &found)) return error(status);
        return found ? std::optional(value) : std::nullopt;
    }
    // The value, not the result itself, says whether there was such a mark.
    result<bool> delete_mark(const std::string &source) {
        if (auto refusal = detail::refuse_nul("source", source)) return *refusal;
        return detail::call<bool>(firmlog_delete_mark, native_handle(), source.c_str());
    }

    position_result earliest_position() const { return number(firmlog_earliest_position); }
    position_result next_position() const { return number(firmlog_next_position); }
    position_result position_at(std::int64_t when_ns, std::uint32_t clock = FIRMLOG_CLOCK_ARRIVAL) const {
        return number(firmlog_position_at, when_ns, clock);
    }
    position_result position_at_archived(std::int64_t when_ns, std::uint32_t clock = FIRMLOG_CLOCK_ARRIVAL) const {
        return number(firmlog_position_at_archived, when_ns, clock);
    }

    result<reader> read(std::uint64_t position = FIRMLOG_EARLIEST, std::uint64_t end = UINT64_MAX) const {
        return detail::call<reader, firmlog_reader *>(firmlog_read_range, native_handle(), position, end);
    }
    result<reader> read_archived(std::uint64_t position = FIRMLOG_EARLIEST, std::uint64_t end = UINT64_MAX) const {
        return detail::call<reader, firmlog_reader *>(firmlog_read_archived, native_handle(), position, end);
    }

    // Gives the new earliest position.
    position_result trim(std::uint64_t before, std::uint32_t flags = 0) { return number(firmlog_trim, before, flags); }
    result<trim_report> trim(const trim_options &settings) {
        return detail::call<trim_report>(firmlog_trim_with, native_handle(), &settings);
    }

    result<> set_retention(const retention &policy) { return detail::check(firmlog_set_retention(native_handle(), &policy)); }
    result<> clear_retention() { return detail::check(firmlog_clear_retention(native_handle())); }
    result<trim_report> apply_retention(std::uint32_t flags = 0) {
        return detail::call<trim_report>(firmlog_apply_retention, native_handle(), flags);
    }

    result<firm::consumer> consumer(const std::string &name, const consumer_options &settings = {}) {
        if (auto refusal = detail::refuse_nul("name", name)) return *refusal;
        return detail::call<firm::consumer, firmlog_consumer *>(firmlog_consumer_open, native_handle(), name.c_str(), &settings);
    }
    result<firm::group> group(const std::string &name, const consumer_options &settings = {}) {
        if (auto refusal = detail::refuse_nul("name", name)) return *refusal;
        return detail::call<firm::group, firmlog_group *>(firmlog_group_open, native_handle(), name.c_str(), &settings);
    }
    result<> delete_consumer(const std::string &name) {
        if (auto refusal = detail::refuse_nul("name", name)) return *refusal;
        return detail::check(firmlog_delete_consumer(native_handle(), name.c_str()));
    }

    result<check_report> check(const check_options &settings = {}) const {
        return detail::call<check_report, firmlog_check_report *>(firmlog_check, native_handle(), &settings);
    }
    // This is firmlog_get_info: in C the name firmlog_status is taken.
    result<firm::info> status() const { return detail::call<firm::info, firmlog_info *>(firmlog_get_info, native_handle()); }
    result<scrub_report> scrub(const scrub_options &settings = {}) {
        return detail::call<scrub_report, firmlog_scrub_report *>(firmlog_scrub, native_handle(), &settings);
    }
    result<repair_report> accept_loss(firmlog_range positions, std::uint32_t flags = 0) {
        return detail::call<repair_report, firmlog_repair_report *>(firmlog_accept_loss, native_handle(),
                                                                    positions.start, positions.end, flags);
    }

    // std::nullopt unsets it.
    result<> set_archive(const std::optional<std::string> &url) {
        if (auto refusal = detail::refuse_nul("url", url.value_or(""))) return *refusal;
        return detail::check(firmlog_set_archive(native_handle(), url ? url->c_str() : nullptr));
    }
    // Gives the archived position.
    position_result archive() { return number(firmlog_archive); }
    result<> start_archiver(milliseconds interval = std::chrono::seconds(60)) {
        return detail::check(firmlog_start_archiver(native_handle(), static_cast<std::uint64_t>(interval.count())));
    }
    position_result archived_position() const { return number(firmlog_archived_position); }
    result<> wait_archived(std::uint64_t position, milliseconds timeout = forever) {
        return detail::check(firmlog_wait_archived(native_handle(), position, timeout.count()));
    }
    template <class Clock, class Duration>
    result<> wait_archived(std::uint64_t position, std::chrono::time_point<Clock, Duration> deadline) {
        return wait_archived(position, detail::until(deadline));
    }
    result<int> archive_fd() const { return detail::call<int>(firmlog_archive_fd, native_handle()); }
    result<archive_report> verify_archive(const progress_options &settings = {}) {
        return detail::call<archive_report, firmlog_archive_report *>(firmlog_verify_archive, native_handle(), &settings);
    }
    result<prune_report> prune(milliseconds max_age, std::uint32_t flags = 0) {
        return detail::call<prune_report>(firmlog_prune, native_handle(), static_cast<std::uint64_t>(max_age.count()), flags);
    }
    result<heal_report> repair_from_archive(std::uint32_t flags = 0, const progress_options &settings = {}) {
        return detail::call<heal_report, firmlog_heal_report *>(firmlog_repair_from_archive, native_handle(), flags, &settings);
    }

private:
    template <class Call, class... Inputs>
    position_result number(Call function, Inputs... inputs) const {
        return detail::call<std::uint64_t>(function, native_handle(), inputs...);
    }

    std::unique_ptr<firmlog, detail::deleter<firmlog_close>> handle_;
};

inline result<archive_report> verify_archive_at(const std::string &url, const progress_options &settings = {}) {
    if (auto refusal = detail::refuse_nul("url", url)) return *refusal;
    return detail::call<archive_report, firmlog_archive_report *>(firmlog_verify_archive_at, url.c_str(), &settings);
}

inline result<prune_report> prune_archive(const std::string &url, milliseconds max_age, std::uint32_t flags = 0) {
    if (auto refusal = detail::refuse_nul("url", url)) return *refusal;
    return detail::call<prune_report>(firmlog_prune_archive, url.c_str(), static_cast<std::uint64_t>(max_age.count()), flags);
}

inline result<restore_report> restore(const std::string &url, const std::string &dir, const restore_options &settings = {}) {
    if (auto refusal = detail::refuse_nul("url", url)) return *refusal;
    if (auto refusal = detail::refuse_nul("dir", dir)) return *refusal;
    return detail::call<restore_report>(firmlog_restore, url.c_str(), dir.c_str(), &settings);
}

}  // namespace firm

#undef FIRMLOG_BORROWS_FROM_TEMPORARY

#endif  // FIRMLOG_HPP
