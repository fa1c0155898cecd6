# What cmake/dependencies.cmake is for Linux. scripts/build-windows has put all the libraries in
# HANGDOG_WINDOWS_PREFIX.
option(HANGDOG_PLATFORM_ONLY "Build only the platform layer and the probe, which need no gRPC" OFF)
enable_language(C CXX RC)

set(prefix "${HANGDOG_WINDOWS_PREFIX}")
if(NOT EXISTS "${prefix}/include/absl")
  message(FATAL_ERROR "To build hangdog for Windows, run scripts/build-windows on Debian 12.")
endif()
if(NOT HANGDOG_PLATFORM_ONLY)
  find_program(HANGDOG_PROTOC protoc REQUIRED)
  find_program(HANGDOG_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)
endif()
find_package(Threads REQUIRED)

include_directories(SYSTEM "${prefix}/include")
add_compile_definitions(_WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN NOMINMAX NOGDI)
add_link_options(-static -s)

add_library(CLI11::CLI11 INTERFACE IMPORTED)
foreach(name IN ITEMS gtest gmock gmock_main)
  add_library(GTest::${name} INTERFACE IMPORTED)
  target_link_libraries(GTest::${name} INTERFACE "${prefix}/lib/lib${name}.a")
endforeach()

file(GLOB archives "${prefix}/lib/*.a")
list(FILTER archives EXCLUDE REGEX "/libg(test|mock)[^/]*$")
list(JOIN archives "," archives)
add_library(hangdog_manifest OBJECT "${CMAKE_CURRENT_LIST_DIR}/manifest.rc")
add_library(hangdog::deps INTERFACE IMPORTED)
target_link_libraries(hangdog::deps INTERFACE hangdog_manifest $<TARGET_OBJECTS:hangdog_manifest>
  "-Wl,--start-group,${archives},--end-group" $<$<NOT:$<BOOL:${HANGDOG_PLATFORM_ONLY}>>:z>
  bcrypt crypt32 dbghelp iphlpapi ntdll ws2_32)
