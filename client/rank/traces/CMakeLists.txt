# Like the probe, this is loaded into the user's processes, and needs libc and nothing else. It has
# signal handlers, so it is never unloaded.
if(WIN32)
  return()
endif()
add_library(hangdog_traces SHARED os_traces_linux.cc)
target_include_directories(hangdog_traces PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(hangdog_traces PRIVATE -fno-exceptions -fno-rtti)
target_link_options(hangdog_traces PRIVATE -Wl,--as-needed,-z,nodelete,-z,defs)
set_target_properties(hangdog_traces PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY "${HANGDOG_PACKAGE_DIR}/lib")
hangdog_warnings(hangdog_traces)
hangdog_layer(hangdog_traces client/rank/traces)
