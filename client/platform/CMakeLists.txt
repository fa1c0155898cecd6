# The headers here are the interface, and the folder of each system implements it.
set(system linux)
if(WIN32)
  set(system windows)
endif()
# The system's headers clash with each other.
set(CMAKE_UNITY_BUILD OFF)
hangdog_library(client/platform DEPS common/base)
hangdog_library(client/platform/${system} DEPS client/platform client/rank/probe)
target_link_libraries(hangdog_client_platform PUBLIC hangdog_client_platform_${system})
