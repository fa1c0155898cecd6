# What is loaded into the user's processes. The others write through the probe.
foreach(folder IN ITEMS probe recorder traces nccl native)
  add_subdirectory(${folder})
endforeach()
