cmake_minimum_required(VERSION 3.20)
project(torch_mlir_pooling LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_subdirectory(lib)

if(NOT SKBUILD)
  add_subdirectory(test)
endif()
