# Fails if a file in FOLDER includes one of the project's from a folder that is not in ALLOWED.
cmake_minimum_required(VERSION 3.22)
file(GLOB files RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "${FOLDER}/*.cc" "${FOLDER}/*.h")
foreach(file IN LISTS files)
  file(STRINGS "${file}" includes REGEX "^#include \"(cli|client|common|proto|server|tests)/")
  foreach(include IN LISTS includes)
    string(REGEX REPLACE "^#include \"(.*)/.*" "\\1" other "${include}")
    if(NOT other IN_LIST ALLOWED)
      message(SEND_ERROR "${file} has ${include}, but ${other} is not among the DEPS of ${FOLDER}. "
                         "A folder may use only those that are declared before it.")
    endif()
  endforeach()
endforeach()
