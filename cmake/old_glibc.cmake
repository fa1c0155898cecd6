# With HANGDOG_OLD_GLIBC, the root folder of an older glibc, all is compiled as usual and linked
# against that one. The linker then picks symbol versions that it has, and refuses any function
# that it lacks. The libraries that ranks load get no stand-ins.
if(NOT HANGDOG_OLD_GLIBC)
  return()
endif()

set(folder "${HANGDOG_OLD_GLIBC}/usr/lib64")
add_link_options("--sysroot=${HANGDOG_OLD_GLIBC}" "-B${folder}" "-L${folder}"
                 "LINKER:-rpath-link,${HANGDOG_OLD_GLIBC}/lib64" -pthread)
# These became part of libc in glibc 2.34.
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -ldl -lrt")

# An object, because libstdc++ and libgcc need it, and they come after every archive.
add_library(hangdog_old_glibc OBJECT client/platform/linux/old_glibc/old_glibc.cc)
hangdog_warnings(hangdog_old_glibc)
cmake_language(DEFER CALL target_link_libraries hangdog PRIVATE hangdog_old_glibc)
