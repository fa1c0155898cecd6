# There is no NCCL for Windows.
if(WIN32)
  return()
endif()

# Like the probe beside it, the plugin needs libc and nothing else. NCCL would unload it with its
# last communicator, and lose count of them.
add_library(hangdog_nccl_plugin SHARED plugin.cc recorder.cc)
target_compile_options(hangdog_nccl_plugin PRIVATE -fno-exceptions -fno-rtti)
target_link_libraries(hangdog_nccl_plugin PRIVATE hangdog_probe)
target_link_options(hangdog_nccl_plugin PRIVATE -Wl,--as-needed,-z,nodelete,-z,defs)
set_target_properties(hangdog_nccl_plugin PROPERTIES
  OUTPUT_NAME nccl-profiler-hangdog
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "$ORIGIN"
  LIBRARY_OUTPUT_DIRECTORY "${HANGDOG_PACKAGE_DIR}/lib")
hangdog_warnings(hangdog_nccl_plugin)
hangdog_layer(hangdog_nccl_plugin client/rank/nccl client/rank/probe)
