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

// Marks a call on a temporary whose result points into that temporary. The call still compiles, because
// it is sound as long as the result is used up within the same statement.
#define FIRMLOG_BORROWS_FROM_TEMPORARY \
    [[deprecated("the result points into a temporary that ends with this statement; keep the reader or the claims in a variable")]]

#include "firmlog/archive.hpp"
#include "firmlog/batch.hpp"
#include "firmlog/consumers.hpp"
#include "firmlog/labels.hpp"
#include "firmlog/log.hpp"
#include "firmlog/reader.hpp"
#include "firmlog/result.hpp"
#include "firmlog/selection.hpp"
#include "firmlog/types.hpp"

#undef FIRMLOG_BORROWS_FROM_TEMPORARY

#endif  // FIRMLOG_HPP
