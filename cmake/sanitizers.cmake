# With HANGDOG_SANITIZER, the build is for tests only, and needs Clang:
#   address  ASan and UBSan
#   thread   TSan
#   fuzz     the fast part of UBSan, optimised, with coverage for libFuzzer
if(NOT HANGDOG_SANITIZER)
  return()
endif()

set(support "${PROJECT_SOURCE_DIR}/tests/sanitizers")
# Without NDEBUG, Protobuf checks its indexes.
set(CMAKE_CXX_FLAGS_RELEASE "-gline-tables-only -D_GLIBCXX_ASSERTIONS")
# Newer mangling does not match that of the libraries, which GCC has built. Clang objects to the
# insides of GCC 12's std::stable_sort.
add_compile_options(-fclang-abi-compat=17 -Wno-deprecated-declarations)
add_link_options(-fuse-ld=lld)

# Optimising triples the time of the build.
if(HANGDOG_SANITIZER STREQUAL "address")
  set(runtime -fsanitize=address,undefined)
  set(instrumentation -O0 ${runtime} -fno-sanitize-recover=all
      "-fsanitize-ignorelist=${support}/unchecked.txt")
elseif(HANGDOG_SANITIZER STREQUAL "thread")
  set(runtime -fsanitize=thread)
  set(instrumentation -O0 ${runtime} -fvisibility-inlines-hidden)
elseif(HANGDOG_SANITIZER STREQUAL "fuzz")
  set(runtime -fsanitize=undefined)
  set(instrumentation -O1 ${runtime} -fno-sanitize-recover=all
      -fno-sanitize=null,alignment,pointer-overflow,vptr,function,object-size
      -fsanitize=fuzzer-no-link "-fsanitize-coverage-ignorelist=${support}/uncovered.txt")
else()
  message(FATAL_ERROR "HANGDOG_SANITIZER is address, thread or fuzz, not ${HANGDOG_SANITIZER}")
endif()

# Sets `variable` to the targets of a folder and of those below it.
function(hangdog_targets_in folder variable)
  get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
  get_property(folders DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
  foreach(below IN LISTS folders)
    hangdog_targets_in("${below}" more)
    list(APPEND targets ${more})
  endforeach()
  set(${variable} ${targets} PARENT_SCOPE)
endfunction()

# Parsing the same headers for each file would be most of the build.
function(hangdog_precompile name)
  file(CONFIGURE OUTPUT "${name}.cc" CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL "${PROJECT_BINARY_DIR}/${name}.cc")
  target_precompile_headers(${name} PRIVATE "${support}/common_headers.h" ${ARGN})
  target_compile_options(${name} PRIVATE ${instrumentation})
  target_include_directories(${name} SYSTEM PRIVATE "${PROJECT_BINARY_DIR}/proto")
  target_link_libraries(${name} PRIVATE hangdog::deps)
  add_dependencies(${name} hangdog_generated)
endfunction()

function(hangdog_instrument_all)
  hangdog_targets_in("${PROJECT_SOURCE_DIR}" targets)
  hangdog_precompile(library_headers)
  hangdog_precompile(cli_headers <CLI/App.hpp>)
  hangdog_precompile(test_headers <gmock/gmock.h>)
  # As GTest::gtest has it in the tests.
  target_compile_definitions(test_headers PRIVATE GTEST_HAS_PTHREAD=1)
  if(HANGDOG_SANITIZER STREQUAL "thread")
    add_library(tsan_annotations OBJECT "${support}/tsan_annotations.cc")
    target_link_libraries(tsan_annotations PRIVATE hangdog::deps)
  endif()
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(linked ${target} LINK_LIBRARIES)
    if(type MATCHES "UTILITY|INTERFACE")
      continue()
    endif()
    if(type MATCHES "SHARED|MODULE" OR target STREQUAL "hangdog_client")
      # These go into programs that have no sanitizer's runtime, and a trap needs none.
      target_compile_options(${target} PRIVATE -fsanitize=undefined -fsanitize-trap=undefined)
      if(target MATCHES "^(hangdog_nccl_plugin|stand_in)$")
        # NCCL and its plugin each declare their own types for the functions that they share.
        target_compile_options(${target} PRIVATE -fno-sanitize=function)
      endif()
      continue()
    endif()
    # A precompiled header needs the -O that it was made with.
    get_property(options TARGET ${target} PROPERTY COMPILE_OPTIONS)
    list(FILTER options EXCLUDE REGEX "^-O")
    set_property(TARGET ${target} PROPERTY COMPILE_OPTIONS ${options} ${instrumentation})
    target_link_options(${target} PRIVATE ${runtime})
    if(TARGET tsan_annotations AND type STREQUAL "EXECUTABLE")
      target_link_libraries(${target} PRIVATE tsan_annotations hangdog::deps)
    endif()
    if("GTest::gtest" IN_LIST linked)
      target_precompile_headers(${target} REUSE_FROM test_headers)
    elseif("CLI11::CLI11" IN_LIST linked)
      target_precompile_headers(${target} REUSE_FROM cli_headers)
    elseif("hangdog::deps" IN_LIST linked)
      target_precompile_headers(${target} REUSE_FROM library_headers)
    endif()
  endforeach()
endfunction()
cmake_language(DEFER CALL hangdog_instrument_all)
