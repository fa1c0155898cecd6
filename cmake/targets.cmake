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

# Sets `variable` to the targets of the folders: server/rpc has hangdog_server_rpc.
function(hangdog_targets variable)
  list(TRANSFORM ARGN REPLACE / _)
  list(TRANSFORM ARGN PREPEND hangdog_)
  set(${variable} ${ARGN} PARENT_SCOPE)
endfunction()

# Makes `target`, which is built from `folder`, a layer above the folders in the other arguments.
# They must have been declared already, so no circle can form. The build fails if one of its files
# includes a header from anywhere but these folders and what they rest on.
function(hangdog_layer target folder)
  set(allowed ${folder})
  foreach(below IN LISTS ARGN)
    get_property(reached GLOBAL PROPERTY HANGDOG_REACHED_FROM_${below})
    if(NOT reached)
      message(FATAL_ERROR "${folder} cannot use ${below}, which is not declared before it.")
    endif()
    list(APPEND allowed ${reached})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_property(GLOBAL PROPERTY HANGDOG_REACHED_FROM_${folder} ${allowed})

  set(path "${PROJECT_SOURCE_DIR}/${folder}")
  set(script "${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake")
  set(stamp "${CMAKE_CURRENT_BINARY_DIR}/${target}.checked")
  file(GLOB files CONFIGURE_DEPENDS "${path}/*.cc" "${path}/*.h")
  add_custom_command(OUTPUT "${stamp}"
    COMMAND "${CMAKE_COMMAND}" -DFOLDER=${folder} "-DALLOWED=${allowed}" -P "${script}"
    COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" DEPENDS ${files} "${script}"
    COMMENT "Checking the includes of ${folder}" VERBATIM)
  target_sources(${target} PRIVATE "${stamp}")
endfunction()

# hangdog_library(FOLDER [DEPS FOLDER...]) makes a layer of the sources in a folder.
function(hangdog_library folder)
  cmake_parse_arguments(ARG "" "" "DEPS" ${ARGN})
  hangdog_targets(target ${folder})
  hangdog_targets(below ${ARG_DEPS})
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cc")
  hangdog_for_this_system(sources ${sources})
  if(sources)
    add_library(${target} STATIC ${sources})
    hangdog_warnings(${target})
    set(scope PUBLIC)
  else()
    add_library(${target} INTERFACE)
    set(scope INTERFACE)
  endif()
  target_include_directories(${target} ${scope} "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${target} ${scope} ${below} hangdog::deps)
  hangdog_layer(${target} ${folder} ${ARG_DEPS})
endfunction()

# hangdog_test(FOLDER [DEPS FOLDER...]) makes a GoogleTest program of tests/FOLDER/*_test.cc, linked
# to the library of FOLDER if there is one. server/rpc has server_rpc_test.
function(hangdog_test folder)
  cmake_parse_arguments(ARG "" "" "DEPS" ${ARGN})
  string(REPLACE / _ target ${folder}_test)
  hangdog_targets(tested ${folder})
  hangdog_targets(below ${ARG_DEPS})
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/${folder}/*_test.cc")
  hangdog_for_this_system(sources ${sources})
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE $<TARGET_NAME_IF_EXISTS:${tested}> ${below}
                        GTest::gmock_main GTest::gmock GTest::gtest)
  target_compile_definitions(${target} PRIVATE TESTS="${PROJECT_SOURCE_DIR}/tests")
  # Optimising GoogleTest's templates triples their build time and buys nothing.
  target_compile_options(${target} PRIVATE -O0)
  hangdog_warnings(${target})
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120)
endfunction()
