# Like the probe, the ledger is loaded into the user's processes, and needs libc and nothing else.
# Exceptions must stay off: Python ends a daemon thread by unwinding it, with no GIL for destructors.
add_library(hangdog_ledger SHARED
  callers.cc ledger.cc links.cc module.cc python.cc tensors.cc torch.cc)
target_include_directories(hangdog_ledger PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(hangdog_ledger PRIVATE -fno-exceptions -fno-rtti)
if(WIN32)
  set_target_properties(hangdog_ledger PROPERTIES
    PREFIX ""
    RUNTIME_OUTPUT_DIRECTORY "${HANGDOG_PACKAGE_DIR}/lib")
else()
  target_link_options(hangdog_ledger PRIVATE -Wl,--as-needed,-z,nodelete,-z,defs)
  set_target_properties(hangdog_ledger PROPERTIES
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    LIBRARY_OUTPUT_DIRECTORY "${HANGDOG_PACKAGE_DIR}/lib")
endif()
hangdog_warnings(hangdog_ledger)
