file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(hub SOURCES ${sources} DEPS coordinator proto rendezvous state)
