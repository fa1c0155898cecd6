# The headers here are the interface. The sources beside them are portable, and the folder of each
# system has the rest.
set(system linux)
if(WIN32)
  set(system windows)
endif()
hangdog_library(client/platform DEPS common/base common/os)
hangdog_library(client/platform/${system} DEPS client/platform client/rank/probe)
target_link_libraries(hangdog_client_platform PUBLIC hangdog_client_platform_${system})
