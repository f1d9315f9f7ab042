cmake_minimum_required(VERSION 3.20)
project(conjgrad LANGUAGES CXX)

option(CONJGRAD_BENCH "Build the unit benchmarks instead of the Python extension" OFF)
set(CONJGRAD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# Two kernels that form the same point must round alike, so the compiler may not fuse at will.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno -fopenmp-simd)
include_directories(cpp)
if(CONJGRAD_SANITIZE)
  add_compile_options(-O1 -fsanitize=${CONJGRAD_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${CONJGRAD_SANITIZE})
endif()

find_package(Threads REQUIRED)
link_libraries(Threads::Threads)

file(GLOB logic_sources CONFIGURE_DEPENDS cpp/base/*.cpp cpp/krylov/*.cpp cpp/linesearch/*.cpp
     cpp/problem/*.cpp cpp/verify/*.cpp cpp/minimize/*.cpp cpp/stochastic/*.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS cpp/vector/*.cpp cpp/matrix/*.cpp cpp/precond/*.cpp)
file(GLOB squares_sources CONFIGURE_DEPENDS cpp/residuals/*.cpp cpp/fit/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
file(GLOB bench_sources CONFIGURE_DEPENDS cpp/bench/*.cpp)
list(FILTER binding_sources EXCLUDE REGEX "module.cpp$")

# These never have to round as another kernel does, so they may use fused multiply-adds.
set_source_files_properties(
  cpp/matrix/layouts/blocks.cpp cpp/precond/incomplete_cholesky.cpp cpp/matrix/dense.cpp cpp/matrix/layouts/diagonals.cpp
  cpp/matrix/layouts/mirrored_slices.cpp cpp/matrix/layouts/slices.cpp cpp/network/network.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

set(flags_baseline "")
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512vl)
set(kernel_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND kernel_sets avx2)
endif()

# Logic and bindings are built once; whatever loops over entries, for each instruction set.
add_library(logic OBJECT ${logic_sources})
foreach(isa ${kernel_sets})
  add_library(kernels_${isa} OBJECT ${kernel_sources})
  target_compile_options(kernels_${isa} PRIVATE ${flags_${isa}})
endforeach()

if(CONJGRAD_BENCH)
  find_package(benchmark REQUIRED)
  foreach(isa ${kernel_sets})
    add_executable(bench_${isa} ${bench_sources})
    target_compile_options(bench_${isa} PRIVATE ${flags_${isa}})
    target_link_libraries(bench_${isa} PRIVATE logic kernels_${isa} benchmark::benchmark_main)
  endforeach()
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(pybind11 CONFIG REQUIRED)
# The build requirement cmeel-eigen unpacks to a folder on Python's path.
find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)

add_library(bindings OBJECT ${binding_sources})
target_link_libraries(bindings PUBLIC pybind11::module Python::NumPy)
# Most of their time goes into the same templates of pybind11's, or of Eigen's.
set_target_properties(bindings PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)
foreach(isa ${kernel_sets})
  add_library(squares_${isa} OBJECT ${squares_sources})
  target_compile_options(squares_${isa} PRIVATE ${flags_${isa}})
  target_link_libraries(squares_${isa} PRIVATE Eigen3::Eigen)
  set_target_properties(squares_${isa} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endforeach()

function(add_extension isa kernels)
  pybind11_add_module(_core_${isa} NO_EXTRAS cpp/bindings/module.cpp)
  add_library(network_${isa} OBJECT cpp/network/network.cpp)
  target_compile_options(network_${isa} PRIVATE ${flags_${isa}})
  target_compile_definitions(_core_${isa} PRIVATE CONJGRAD_MODULE=_core_${isa})
  target_link_libraries(_core_${isa} PRIVATE bindings logic kernels_${kernels} squares_${kernels}
                                             network_${isa})
  install(TARGETS _core_${isa} DESTINATION conjgrad)
endfunction()

add_extension(baseline baseline)
if(avx2 IN_LIST kernel_sets)
  add_extension(avx2 avx2)
  add_extension(avx512 avx2) # only networks are bound by arithmetic, and gain from it
endif()
