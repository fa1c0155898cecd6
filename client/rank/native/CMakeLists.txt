# The library that C++ programs link, as hangdog::client. The wheel has no use for it.
if(SKBUILD OR WIN32)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(hangdog_client STATIC ${sources})
target_include_directories(hangdog_client
  PRIVATE "${PROJECT_SOURCE_DIR}" "${HANGDOG_INCLUDE_nlohmann_json3_dev}"
  PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")
target_compile_features(hangdog_client PUBLIC cxx_std_17)
target_link_libraries(hangdog_client PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(hangdog_client PROPERTIES
  CXX_STANDARD 17
  EXPORT_NAME client
  POSITION_INDEPENDENT_CODE ON)
hangdog_warnings(hangdog_client)
hangdog_layer(hangdog_client client/rank/native client/rank/framing client/rank/probe)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(hangdog-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS hangdog_client EXPORT hangdog DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
install(EXPORT hangdog NAMESPACE hangdog:: FILE hangdog-config.cmake DESTINATION lib/cmake/hangdog)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/hangdog-config-version.cmake"
        DESTINATION lib/cmake/hangdog)
