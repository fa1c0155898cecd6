// How counts, ranks, times, sizes and places are written in every incident, whoever makes it.
#ifndef HANGDOG_COMMON_TEXT_FORMAT_H_
#define HANGDOG_COMMON_TEXT_FORMAT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hangdog/v1/incident.pb.h"
#include "hangdog/v1/job.pb.h"

namespace hangdog {

// An incident with its four leading fields set.
v1::Incident NewIncident(std::string_view kind, std::string_view severity, std::string summary);

// "1 GPU", "4 GPUs".
std::string CountText(int64_t count, std::string_view noun);

// A value from outside, made fit for one line: UTF-8 with no control characters, and not too long.
std::string ExcerptText(std::string_view value);

// "rank 2", "ranks 0-3, 7". Order and repeats do not matter, and a long list is cut short.
std::string RanksText(std::vector<int> ranks);

// "1.4 s", "35 s", "12 min", "2.5 h".
std::string SecondsText(double seconds);

// "25%"
std::string PercentText(double share);

// To three decimals, which keeps JSON short. 0 for what is no finite number.
double Rounded(double value);

// "all_reduce", or "a collective" for an unknown one.
std::string OperationText(v1::Operation operation);

// "512 B", "64 MB", "1.5 GB", in powers of 1024.
std::string BytesText(uint64_t bytes);

// "train.py:88 in save_checkpoint"; empty for an empty frame.
std::string PlaceText(const v1::Frame& frame);

// `text` with a capital first letter.
std::string Capitalized(std::string text);

// Turns bytes from outside into text, as a Protobuf string must be. Each byte that is not part of a
// UTF-8 character becomes '?'. No other encoding is tried.
std::string ValidUtf8(std::string_view bytes);

}  // namespace hangdog

#endif  // HANGDOG_COMMON_TEXT_FORMAT_H_
