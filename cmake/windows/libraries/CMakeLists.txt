# Builds hangdog's dependencies for Windows from the folders in SOURCES. The target "small" is what
# the platform layer and its tests need; "large" is the rest, and exists only WITH_GRPC.
cmake_minimum_required(VERSION 3.22)
project(hangdog_dependencies C CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${HANGDOG_WINDOWS_PREFIX}/lib")
set(CMAKE_C_FLAGS_RELEASE "-O1 -DNDEBUG -w")
set(CMAKE_CXX_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")

set(ABSL_PROPAGATE_CXX_STD ON CACHE BOOL "")
add_subdirectory("${SOURCES}/abseil" abseil EXCLUDE_FROM_ALL)
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
set_target_properties(gtest gmock gmock_main PROPERTIES
  ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_ARCHIVE_OUTPUT_DIRECTORY}")
target_compile_options(gtest PRIVATE -O0)
target_compile_options(gmock PRIVATE -O0)

# A static library is built without those that it links to, so each must be named.
function(build_with_dependencies goal)
  foreach(name IN LISTS ARGN)
    if(NOT TARGET "${name}")
      continue()
    endif()
    get_target_property(real "${name}" ALIASED_TARGET)
    if(real)
      set(name "${real}")
    endif()
    get_property(seen GLOBAL PROPERTY "seen_${name}")
    if(NOT seen)
      set_property(GLOBAL PROPERTY "seen_${name}" ON)
      add_dependencies(${goal} "${name}")
      get_target_property(linked "${name}" INTERFACE_LINK_LIBRARIES)
      build_with_dependencies(${goal} ${linked})
    endif()
  endforeach()
endfunction()

add_custom_target(small)
build_with_dependencies(small gtest gmock gmock_main absl::flat_hash_map absl::statusor
                        absl::str_format absl::strings absl::synchronization absl::time)
if(NOT WITH_GRPC)
  return()
endif()

foreach(option gRPC_INSTALL gRPC_BUILD_TESTS gRPC_BUILD_CODEGEN gRPC_BUILD_CSHARP_EXT
        protobuf_INSTALL RE2_BUILD_TESTING CARES_BUILD_TOOLS)
  set(${option} OFF CACHE BOOL "")
endforeach()
set(gRPC_ABSL_PROVIDER "added above" CACHE STRING "")
set(gRPC_SSL_PROVIDER package CACHE STRING "")
set(gRPC_ZLIB_PROVIDER package CACHE STRING "")
set(OPENSSL_ROOT_DIR "${HANGDOG_WINDOWS_PREFIX}")
set(OPENSSL_USE_STATIC_LIBS ON)
find_library(ZLIB_LIBRARY libz.a REQUIRED)
set(PROTOBUF_ROOT_DIR "${SOURCES}/protobuf")
set(RE2_ROOT_DIR "${SOURCES}/re2")
set(CARES_ROOT_DIR "${SOURCES}/c-ares")
add_subdirectory("${SOURCES}/grpc" grpc EXCLUDE_FROM_ALL)
# It would go to a folder of its own.
set_target_properties(c-ares PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_ARCHIVE_OUTPUT_DIRECTORY}")

add_library(sqlite3 STATIC "${SOURCES}/sqlite3/sqlite3.c")
target_compile_definitions(sqlite3 PRIVATE SQLITE_OMIT_LOAD_EXTENSION)

add_custom_target(large)
build_with_dependencies(large grpc++ sqlite3)
