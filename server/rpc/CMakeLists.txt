file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(rpc SOURCES ${sources} DEPS hub hub_view service)
