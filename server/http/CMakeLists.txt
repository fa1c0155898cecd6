file(GLOB sources CONFIGURE_DEPENDS *.cc)
hangdog_library(http SOURCES ${sources} DEPS proto)
target_include_directories(hangdog_http SYSTEM PRIVATE "${HANGDOG_INCLUDE_libboost_dev}")
target_compile_definitions(hangdog_http PRIVATE BOOST_ALL_NO_LIB BOOST_ASIO_DISABLE_CO_AWAIT)
# Optimising Boost's templates further only makes the build slow.
target_compile_options(hangdog_http PRIVATE -O1)
if(WIN32)
  target_link_libraries(hangdog_http PUBLIC ws2_32 mswsock crypt32)
endif()
