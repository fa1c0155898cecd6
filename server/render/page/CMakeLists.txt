# embed(NAME FILE...) makes NAME.inc for document.cc.
function(embed name)
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${name}.inc")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${output}" "-DFILES=${ARGN}" -P embed.cmake
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    DEPENDS embed.cmake ${ARGN} VERBATIM)
  target_sources(hangdog_server_render_page PRIVATE "${output}")
endfunction()

hangdog_library(server/render/page)
target_include_directories(hangdog_server_render_page PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

file(GLOB styles CONFIGURE_DEPENDS styles/*.css)
file(GLOB views CONFIGURE_DEPENDS views/*.js)
embed(style ${styles})
embed(views ${views})
embed(live live/api.js live/session.js live/panels.js live/main.js)
embed(saved saved.js)
