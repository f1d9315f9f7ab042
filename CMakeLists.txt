cmake_minimum_required(VERSION 3.20)
project(conjgrad LANGUAGES CXX)

option(CONJGRAD_BENCH "Build the unit benchmarks instead of the Python extension" OFF)
option(CONJGRAD_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(CONJGRAD_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)
if(CONJGRAD_BENCH)
  find_package(benchmark REQUIRED)
else()
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
  find_package(pybind11 CONFIG REQUIRED)
endif()

file(GLOB core_sources CONFIGURE_DEPENDS
     cpp/vector/*.cpp cpp/matrix/*.cpp cpp/linesearch/*.cpp cpp/solvers/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
file(GLOB bench_sources CONFIGURE_DEPENDS cpp/bench/*.cpp)

# These never have to round as another kernel does, so they may use fused multiply-adds.
set_source_files_properties(
  cpp/matrix/blocks.cpp cpp/matrix/cholesky.cpp cpp/matrix/dense.cpp cpp/matrix/diagonals.cpp
  cpp/matrix/slices.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

# Everything is built once for each instruction set; the arguments after its name are its flags.
function(add_instruction_set isa)
  add_library(core_${isa} STATIC ${core_sources})
  target_include_directories(core_${isa} PUBLIC cpp)
  target_link_libraries(core_${isa} PUBLIC Threads::Threads)
  # Two kernels that form the same point must round alike, so the compiler may not fuse at will.
  target_compile_options(core_${isa} PUBLIC -Wall -Wextra -ffp-contract=off -fno-math-errno ${ARGN})

  if(CONJGRAD_BENCH)
    add_executable(bench_${isa} ${bench_sources})
    target_link_libraries(bench_${isa} PRIVATE core_${isa} benchmark::benchmark_main)
  else()
    pybind11_add_module(_core_${isa} NO_EXTRAS ${binding_sources})
    target_compile_definitions(_core_${isa} PRIVATE CONJGRAD_MODULE=_core_${isa})
    target_link_libraries(_core_${isa} PRIVATE core_${isa} Python::NumPy)
    install(TARGETS _core_${isa} DESTINATION conjgrad)
  endif()
endfunction()

add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 -mavx2 -mfma)
endif()
