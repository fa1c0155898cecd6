foreach(name IN ITEMS self_test torch_survey)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.py)
  file(READ ${name}.py script)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"python(@script@)python\"\n" @ONLY)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(preflight SOURCES ${sources} DEPS platform proto)
target_include_directories(hangdog_preflight PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
