function(hangdog_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         $<$<BOOL:${HANGDOG_WERROR}>:-Werror>)
endfunction()

# Sets `variable` to the files, less those that are named for the other system: NAME_linux.cc and
# NAME_linux_test.cc, or the same with "windows".
function(hangdog_for_this_system variable)
  set(other windows)
  if(WIN32)
    set(other linux)
  endif()
  set(files ${ARGN})
  list(FILTER files EXCLUDE REGEX "_${other}(_test)?\\.cc$")
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# hangdog_library(NAME SOURCES ... [DEPS ...]) makes hangdog_NAME. DEPS are other such NAMEs.
function(hangdog_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  list(TRANSFORM ARG_DEPS PREPEND hangdog_)
  hangdog_for_this_system(ARG_SOURCES ${ARG_SOURCES})
  add_library(hangdog_${name} STATIC ${ARG_SOURCES})
  target_include_directories(hangdog_${name} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_link_libraries(hangdog_${name} PUBLIC ${ARG_DEPS} hangdog::deps)
  hangdog_warnings(hangdog_${name})
  set_property(GLOBAL APPEND PROPERTY HANGDOG_LIBRARIES hangdog_${name})
endfunction()

# hangdog_test(NAME SOURCES ... DEPS ...) makes the GoogleTest program NAME_test.
function(hangdog_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  list(TRANSFORM ARG_DEPS PREPEND hangdog_)
  hangdog_for_this_system(ARG_SOURCES ${ARG_SOURCES})
  add_executable(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${ARG_DEPS} GTest::gmock_main GTest::gmock GTest::gtest)
  # Optimising GoogleTest's templates triples their build time and buys nothing.
  target_compile_options(${name}_test PRIVATE -O0)
  hangdog_warnings(${name}_test)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120)
endfunction()

# Adds each folder here that has a CMakeLists.txt.
function(hangdog_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS "*/CMakeLists.txt")
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory("${folder}")
  endforeach()
endfunction()
