add_library(pooling_runtime SHARED guarded_call.c half_floats.c launch.c)
target_include_directories(pooling_runtime PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(pooling_runtime PRIVATE c_std_11)
target_compile_options(pooling_runtime PRIVATE -Wall -Wextra)

# GCC links libgomp.so.1, the library that PyTorch loads, so the two share one thread pool.
find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
  target_link_libraries(pooling_runtime PRIVATE OpenMP::OpenMP_C)
else()
  message(WARNING "OpenMP was not found: native kernels will run on one thread")
endif()

install(TARGETS pooling_runtime LIBRARY DESTINATION torch_mlir_pooling/backends)

# A library that is called libcuda.so and links libcuda.so.1: backends/iree/cuda.py says why. The
# stand-in for the driver only lends its name, so that no driver is needed to build.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_library(cuda_driver_name SHARED empty.c)
  add_library(cuda_alias SHARED empty.c)
  set_target_properties(cuda_driver_name cuda_alias PROPERTIES NO_SONAME ON SKIP_BUILD_RPATH ON)
  target_link_options(cuda_driver_name PRIVATE LINKER:-soname,libcuda.so.1)
  target_link_options(cuda_alias PRIVATE LINKER:-soname,libcuda.so LINKER:--no-as-needed)
  target_link_libraries(cuda_alias PRIVATE cuda_driver_name)
  install(TARGETS cuda_alias LIBRARY DESTINATION torch_mlir_pooling/backends/iree)
endif()
