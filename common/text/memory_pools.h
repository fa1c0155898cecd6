// How memory pools are written in incidents, whoever makes them.
#ifndef HANGDOG_COMMON_TEXT_MEMORY_POOLS_H_
#define HANGDOG_COMMON_TEXT_MEMORY_POOLS_H_

#include <cstdint>
#include <string>

#include "common/text/format.h"
#include "hangdog/v1/resources.pb.h"

namespace hangdog {

// Reads after "of" or "in": "RAM and swap", "the container's memory limit", "/dev/shm".
std::string PoolText(const v1::MemoryPool& pool, bool in_container);

// The kind of incident that the pool's running out is.
std::string PoolIncidentKind(const v1::MemoryPool& pool);

// A whole sentence on how to get more of the pool.
std::string PoolAdvice(const v1::MemoryPool& pool, bool in_container);

// What is left below the present limit.
uint64_t FreeBytes(const v1::MemoryPool& pool);

}  // namespace hangdog

#endif  // HANGDOG_COMMON_TEXT_MEMORY_POOLS_H_
