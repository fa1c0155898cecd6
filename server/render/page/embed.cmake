# Writes OUTPUT, which is FILES joined as one C++ string. Each page is one document with one script,
# so the modules lose their imports, and their top-level names must not clash.
set(text "")
foreach(file IN LISTS FILES)
  file(READ "${file}" part)
  string(REGEX REPLACE "\nimport {[^}]*} from \"[^\"]*\";" "" part "${part}")
  string(APPEND text "${part}")
endforeach()
file(WRITE "${OUTPUT}" "R\"embedded(${text})embedded\"\n")
