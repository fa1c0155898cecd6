file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.proto)

# generate(PROTO SUFFIX LIST OPTION...) runs protoc, and adds the source that it writes to LIST.
function(generate proto suffix list)
  string(REGEX REPLACE "proto$" "${suffix}" stem "${CMAKE_CURRENT_BINARY_DIR}/${proto}")
  add_custom_command(
    OUTPUT "${stem}.cc" "${stem}.h"
    COMMAND "${HANGDOG_PROTOC}" -I "${CMAKE_CURRENT_SOURCE_DIR}" ${ARGN}
            --experimental_allow_proto3_optional "${CMAKE_CURRENT_SOURCE_DIR}/${proto}"
    DEPENDS "${proto}" VERBATIM)
  set_source_files_properties("${stem}.cc" PROPERTIES COMPILE_OPTIONS -w)
  set(${list} ${${list}} "${stem}.cc" PARENT_SCOPE)
endfunction()

foreach(proto IN LISTS protos)
  generate("${proto}" pb message_sources --cpp_out=.)
  file(STRINGS "${proto}" services REGEX "^service ")
  if(services)
    generate("${proto}" grpc.pb service_sources --grpc_out=.
             "--plugin=protoc-gen-grpc=${HANGDOG_GRPC_PLUGIN}")
  endif()
endforeach()

# For what needs only the headers.
add_custom_target(hangdog_generated DEPENDS ${message_sources} ${service_sources})

file(GLOB wording CONFIGURE_DEPENDS *.cc)
hangdog_library(proto SOURCES ${wording} ${message_sources})
target_include_directories(hangdog_proto SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
hangdog_library(service SOURCES ${service_sources} DEPS proto)
add_dependencies(hangdog_proto hangdog_generated)
