# The probe is loaded into the user's processes, so it needs libc and nothing else. It owns a
# thread, so it is never unloaded.
hangdog_for_this_system(sources probe.cc os_linux.cc os_windows.cc)
add_library(hangdog_probe SHARED ${sources})
target_include_directories(hangdog_probe PUBLIC "${PROJECT_SOURCE_DIR}")
target_compile_options(hangdog_probe PRIVATE -fno-exceptions -fno-rtti)
if(WIN32)
  target_link_libraries(hangdog_probe PRIVATE ntdll)
  set_target_properties(hangdog_probe PROPERTIES
    PREFIX ""
    RUNTIME_OUTPUT_DIRECTORY "${HANGDOG_PACKAGE_DIR}/lib")
else()
  target_link_libraries(hangdog_probe PRIVATE Threads::Threads)
  target_link_options(hangdog_probe PRIVATE -Wl,--as-needed,-z,nodelete,-z,defs)
  set_target_properties(hangdog_probe PROPERTIES
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    LIBRARY_OUTPUT_DIRECTORY "${HANGDOG_PACKAGE_DIR}/lib")
endif()
hangdog_warnings(hangdog_probe)

# What reads the probe's files needs only its headers.
add_library(hangdog_client_rank_probe INTERFACE)
hangdog_layer(hangdog_probe client/rank/probe proto/util)
