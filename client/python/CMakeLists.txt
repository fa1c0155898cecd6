# Copies the package's sources next to the executable and the probe in the build tree.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/hangdog"
     hangdog/*.py hangdog/py.typed)
set(copies "")
foreach(source IN LISTS sources)
  set(original "${CMAKE_CURRENT_SOURCE_DIR}/hangdog/${source}")
  add_custom_command(OUTPUT "${HANGDOG_PACKAGE_DIR}/${source}"
    COMMAND "${CMAKE_COMMAND}" -E copy "${original}" "${HANGDOG_PACKAGE_DIR}/${source}"
    DEPENDS "${original}" COMMENT "" VERBATIM)
  list(APPEND copies "${HANGDOG_PACKAGE_DIR}/${source}")
endforeach()
add_custom_target(hangdog_python ALL DEPENDS ${copies})
add_dependencies(hangdog_python hangdog_recorder)
if(NOT WIN32)
  add_dependencies(hangdog_python hangdog_traces)
endif()
