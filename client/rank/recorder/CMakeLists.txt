# Like the probe, the recorder is loaded into the user's processes, and needs libc and nothing else.
# Exceptions must stay off: Python ends a daemon thread by unwinding it, with no GIL for destructors.
add_library(hangdog_recorder SHARED
  callers.cc links.cc module.cc python.cc recorder.cc tensors.cc torch.cc)
target_include_directories(hangdog_recorder PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(hangdog_recorder PRIVATE -fno-exceptions -fno-rtti)
if(WIN32)
  set_target_properties(hangdog_recorder PROPERTIES
    PREFIX ""
    RUNTIME_OUTPUT_DIRECTORY "${HANGDOG_PACKAGE_DIR}/lib")
else()
  target_link_options(hangdog_recorder PRIVATE -Wl,--as-needed,-z,nodelete,-z,defs)
  set_target_properties(hangdog_recorder PROPERTIES
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    LIBRARY_OUTPUT_DIRECTORY "${HANGDOG_PACKAGE_DIR}/lib")
endif()
hangdog_warnings(hangdog_recorder)
hangdog_layer(hangdog_recorder client/rank/recorder client/rank/probe)
