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

# hangdog_proto has the messages, and hangdog_services what gRPC needs. The generated files use the
# same static names, so they cannot be compiled as one.
function(generated_library name)
  add_library(hangdog_${name} STATIC ${ARGN})
  target_include_directories(hangdog_${name} SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(hangdog_${name} PUBLIC hangdog::deps)
  set_target_properties(hangdog_${name} PROPERTIES UNITY_BUILD OFF)
  add_dependencies(hangdog_${name} hangdog_generated)
  set_property(GLOBAL PROPERTY HANGDOG_REACHED_FROM_${name} ${name})
endfunction()
generated_library(proto ${message_sources})
generated_library(services ${service_sources})
target_link_libraries(hangdog_services PUBLIC hangdog_proto)

hangdog_library(proto/util DEPS proto)
