# Finds all that the build needs, or names all that is missing in one message.
#
# hangdog::deps is gRPC, Protobuf, Abseil, RE2 and SQLite as static archives, so that the executable runs
# on a machine that has none of them.

set(missing "")
macro(hangdog_need found package)
  if(NOT ${found})
    list(APPEND missing ${package})
  endif()
endmacro()

find_program(HANGDOG_ANY_COMPILER NAMES c++ g++ clang++)
if(HANGDOG_ANY_COMPILER OR CMAKE_CXX_COMPILER OR DEFINED ENV{CXX})
  enable_language(C CXX)
else()
  list(APPEND missing g++)
endif()

find_package(PkgConfig QUIET)
hangdog_need(PKG_CONFIG_FOUND pkg-config)
find_program(HANGDOG_PROTOC protoc)
hangdog_need(HANGDOG_PROTOC protobuf-compiler)
find_program(HANGDOG_GRPC_PLUGIN grpc_cpp_plugin)
hangdog_need(HANGDOG_GRPC_PLUGIN protobuf-compiler-grpc)

# By header, because that works without a compiler or pkg-config.
macro(hangdog_need_header header package)
  string(MAKE_C_IDENTIFIER "HANGDOG_INCLUDE_${package}" variable)
  find_path(${variable} ${header})
  hangdog_need(${variable} ${package})
endmacro()
hangdog_need_header(grpcpp/grpcpp.h libgrpc++-dev)
hangdog_need_header(google/protobuf/message.h libprotobuf-dev)
hangdog_need_header(absl/status/statusor.h libabsl-dev)
hangdog_need_header(re2/re2.h libre2-dev)
hangdog_need_header(ares.h libc-ares-dev)
hangdog_need_header(openssl/ssl.h libssl-dev)
hangdog_need_header(zlib.h zlib1g-dev)
hangdog_need_header(sqlite3.h libsqlite3-dev)
hangdog_need_header(CLI/App.hpp libcli11-dev)
hangdog_need_header(nlohmann/json.hpp nlohmann-json3-dev)
hangdog_need_header(utf8cpp/utf8.h libutfcpp-dev)
hangdog_need_header(elfutils/libdwfl.h libdw-dev)
if(HANGDOG_BUILD_TESTS)
  hangdog_need_header(gtest/gtest.h libgtest-dev)
  hangdog_need_header(gmock/gmock.h libgmock-dev)
endif()

if(missing)
  list(JOIN missing " " missing)
  # The indent keeps CMake from wrapping the command.
  message(FATAL_ERROR "hangdog cannot be built until some packages are installed. "
          "On Debian or Ubuntu, run:\n  sudo apt-get install -y ${missing}\n")
endif()

# The servers use the callback API.
pkg_check_modules(GRPCPP REQUIRED QUIET grpc++)
if(GRPCPP_VERSION VERSION_LESS 1.39)
  message(FATAL_ERROR "hangdog needs gRPC 1.39 or later to build, and this system has "
          "${GRPCPP_VERSION}. The release wheel runs here. With Docker and micromamba, make it "
          "in dist/ by running:\n  scripts/in-debian scripts/build-wheel\n")
endif()

find_package(Threads REQUIRED)
find_package(CLI11 CONFIG QUIET)
if(NOT TARGET CLI11::CLI11)
  add_library(CLI11::CLI11 INTERFACE IMPORTED)
  target_include_directories(CLI11::CLI11 INTERFACE "${HANGDOG_INCLUDE_libcli11_dev}")
endif()

# An older gRPC names only some of the libraries that it and hangdog use.
pkg_check_modules(GRPC REQUIRED QUIET grpc++ protobuf re2 libcares openssl zlib sqlite3
  absl_flat_hash_map absl_statusor absl_str_format absl_strings absl_synchronization absl_time)

set(archives "")
list(REMOVE_DUPLICATES GRPC_STATIC_LIBRARIES)
foreach(name IN LISTS GRPC_STATIC_LIBRARIES)
  if(NOT name MATCHES "^(pthread|dl|rt|m|atomic)$")
    find_library(HANGDOG_LIB_${name} NAMES lib${name}.a lib${name}_static.a ${name}
                 HINTS ${GRPC_STATIC_LIBRARY_DIRS})
    if(HANGDOG_LIB_${name})
      list(APPEND archives "${HANGDOG_LIB_${name}}")
    endif()
  endif()
endforeach()
list(JOIN archives "," archives)
set(libraries "-Wl,--start-group,${archives},--end-group" -static-libstdc++ -static-libgcc)

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LIBRARIES ${libraries} Threads::Threads ${CMAKE_DL_LIBS})
check_cxx_source_compiles("extern \"C\" void grpc_init(); int main() { grpc_init(); }"
                          HANGDOG_LINKS_STATICALLY)
unset(CMAKE_REQUIRED_LIBRARIES)
if(NOT HANGDOG_LINKS_STATICALLY)
  message(WARNING "gRPC cannot be linked statically here, so this build of hangdog will run only "
          "where gRPC is installed.")
  set(libraries ${GRPC_LINK_LIBRARIES})
elseif(HANGDOG_SANITIZER STREQUAL "thread")
  # TSan tells code that is not instrumented by the shared library that it is in.
  set(libraries ${GRPC_LINK_LIBRARIES})
endif()

add_library(hangdog::deps INTERFACE IMPORTED)
target_include_directories(hangdog::deps INTERFACE ${GRPC_INCLUDE_DIRS}
                           "${HANGDOG_INCLUDE_nlohmann_json3_dev}")
target_link_libraries(hangdog::deps INTERFACE ${libraries} Threads::Threads ${CMAKE_DL_LIBS})
