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
