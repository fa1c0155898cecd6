#ifndef HANGDOG_TESTS_SANITIZERS_COMMON_HEADERS_H_
#define HANGDOG_TESTS_SANITIZERS_COMMON_HEADERS_H_

// The headers that most files include and that seldom change, to be precompiled.

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "google/protobuf/generated_message_reflection.h"
#include "google/protobuf/map_field_inl.h"
#include "google/protobuf/message.h"
#include "google/protobuf/wire_format.h"
#include "grpcpp/grpcpp.h"
#include "hangdog/v1/coordinator.grpc.pb.h"
#include "hangdog/v1/note.pb.h"
#include "hangdog/v1/page.pb.h"
#include "hangdog/v1/rendezvous.grpc.pb.h"
#include "hangdog/v1/view.grpc.pb.h"
#include "re2/re2.h"

#endif  // HANGDOG_TESTS_SANITIZERS_COMMON_HEADERS_H_
