# The first program as a CMake project, in C and C++, on the shared and the static library.
cmake_minimum_required(VERSION 3.31...4.4)
project(first C CXX)

find_package(sentinel 0.1 REQUIRED)
add_executable(first ../../../examples/first.c)
target_link_libraries(first PRIVATE sentinel::sentinel)

add_executable(first-static ../../../examples/first.c)
target_link_libraries(first-static PRIVATE sentinel::sentinel_static)
add_executable(first-c++ ../first.cc)
target_link_libraries(first-c++ PRIVATE sentinel::sentinel)

# Linking each component's whole archive shows that its target lists all dependencies.
find_package(sentinel REQUIRED COMPONENTS ${COMPONENT_NAMES})
foreach(component IN ITEMS ${COMPONENT_NAMES})
  add_executable(with-${component} ../../../examples/first.c)
  target_link_libraries(with-${component} PRIVATE sentinel::${component})
  add_executable(with-${component}-static ../../../examples/first.c)
  target_link_libraries(with-${component}-static PRIVATE
    $<LINK_LIBRARY:WHOLE_ARCHIVE,sentinel::${component}_static>)
endforeach()

find_package(sentinel QUIET COMPONENTS absent)
if(sentinel_FOUND)
  message(FATAL_ERROR "a component that does not exist was found")
endif()
find_package(sentinel 0.1...<99 REQUIRED)
find_package(sentinel 0.0...<0.1 QUIET)
if(sentinel_FOUND)
  message(FATAL_ERROR "a version outside the range was found")
endif()
find_package(sentinel 99 QUIET)
if(sentinel_FOUND)
  message(FATAL_ERROR "a later version was found")
endif()
