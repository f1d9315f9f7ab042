cmake_minimum_required(VERSION 3.25)
project(conjgrad LANGUAGES CXX)

set(CONJGRAD_KERNELS "" CACHE STRING "The one set of kernels to build: baseline or avx2")
set(CONJGRAD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Threads REQUIRED)
# The build requirement cmeel-eigen unpacks to a folder on Python's path.
find_package(Eigen3 3.4 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)

# Two kernels that form the same point must round alike, so the compiler may not fuse at will.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno -fopenmp-simd)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # The warning misfires on unity builds, whose time goes partly into collecting garbage.
  add_compile_options(-Wno-subobject-linkage --param=ggc-min-heapsize=1000000)
  set(vectorize -ftree-vectorize -fvect-cost-model=dynamic)
  if(WIN32)
    add_compile_options(-Wa,-muse-unaligned-vector-move,-mbig-obj) # it cannot align the stack for AVX
    add_compile_options(-Wno-array-bounds) # it misfires on GetCurrentFiber
  endif()
else()
  # Bitwise operators avoid branches, and a loop that stays scalar is no fault.
  add_compile_options(-Wno-bitwise-instead-of-logical -Wno-pass-failed)
endif()
include_directories(cpp)
if(CONJGRAD_SANITIZE)
  add_compile_options(-fsanitize=${CONJGRAD_SANITIZE} -fno-sanitize-recover=all)
  # Building is most of the time, except for ThreadSanitizer's slow run.
  set(last_options -Og)
  if(CONJGRAD_SANITIZE STREQUAL thread)
    set(last_options -O1)
  endif()
  add_link_options(-fsanitize=${CONJGRAD_SANITIZE})
endif()

# Sources that share their options are one unit, since most of the time goes into their headers.
function(add_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "SOURCES;OPTIONS")
  list(TRANSFORM part_SOURCES PREPEND cpp/)
  file(GLOB sources CONFIGURE_DEPENDS ${part_SOURCES})
  list(FILTER sources EXCLUDE REGEX "bindings/cpu.cpp$")
  add_library(conjgrad_${name} OBJECT EXCLUDE_FROM_ALL ${sources})
  target_compile_options(conjgrad_${name} PRIVATE ${part_OPTIONS} ${last_options})
  set_target_properties(conjgrad_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# Its system headers define macros that would reach the rest of a unit.
set_source_files_properties(cpp/base/fiber.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(flags_avx2 -mavx2 -mfma -mf16c)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512vl)
set(kernel_sets baseline)
set(wide_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND kernel_sets avx2)
  list(APPEND wide_sets avx2 avx512) # only for kernels that are bound by arithmetic
endif()
if(CONJGRAD_KERNELS)
  set(kernel_sets ${CONJGRAD_KERNELS})
endif()

# Logic is built once; whatever loops over entries, for each instruction set.
add_part(logic OPTIONS -O2 SOURCES
  base/*.cpp vector/space.cpp krylov/*.cpp linesearch/*.cpp problem/*.cpp
  verify/*.cpp minimize/*.cpp stochastic/*.cpp network/network.cpp api/*.cpp)
add_part(setup OPTIONS -O2 ${vectorize} SOURCES
  dense/dispatch.cpp matrix/matrix.cpp matrix/real_form.cpp matrix/normal_equations.cpp
  cholesky/*.cpp precond/*.cpp hessian/*.cpp)
add_part(multigrid SOURCES multigrid/*.cpp)
foreach(isa ${wide_sets})
  add_part(dense_${isa} SOURCES dense/kernels.cpp OPTIONS ${flags_${isa}} -DCONJGRAD_ISA=${isa}
    -ffp-contract=fast -fassociative-math -fno-signed-zeros -fno-trapping-math)
  add_part(network_${isa} SOURCES network/passes.cpp
    OPTIONS ${flags_${isa}} -ffp-contract=fast -DCONJGRAD_ISA=${isa})
  list(APPEND wide $<TARGET_OBJECTS:conjgrad_dense_${isa}> $<TARGET_OBJECTS:conjgrad_network_${isa}>)
endforeach()

# Few x86 processors need the baseline, and -O3 takes far longer to build.
if(avx2 IN_LIST wide_sets)
  set(flags_baseline -O2)
endif()

# The libraries conjgrad::baseline and conjgrad::avx2.
foreach(isa ${kernel_sets})
  add_part(fit_${isa} SOURCES residuals/*.cpp fit/*.cpp OPTIONS ${flags_${isa}})
  target_link_libraries(conjgrad_fit_${isa} PRIVATE Eigen3::Eigen)
  target_compile_definitions(conjgrad_fit_${isa} PRIVATE EIGEN_MPL2_ONLY)
  add_part(vector_${isa} SOURCES vector/host_space.cpp matrix/csr.cpp OPTIONS ${flags_${isa}})
  # These never have to round as another kernel does, so they may use fused multiply-adds.
  add_part(matrix_${isa} SOURCES matrix/dense.cpp  matrix/layouts/*.cpp
    OPTIONS ${flags_${isa}} -ffp-contract=fast)

  # In order of instruction set: the linker keeps the first copy of an inline function.
  add_library(conjgrad_${isa} INTERFACE)
  add_library(conjgrad::${isa} ALIAS conjgrad_${isa})
  target_sources(conjgrad_${isa} INTERFACE
    $<TARGET_OBJECTS:conjgrad_logic> $<TARGET_OBJECTS:conjgrad_setup>
    $<TARGET_OBJECTS:conjgrad_multigrid> $<TARGET_OBJECTS:conjgrad_vector_${isa}>
    $<TARGET_OBJECTS:conjgrad_matrix_${isa}> $<TARGET_OBJECTS:conjgrad_fit_${isa}> ${wide})
  target_include_directories(conjgrad_${isa} INTERFACE cpp)
  target_compile_features(conjgrad_${isa} INTERFACE cxx_std_20)
  target_link_libraries(conjgrad_${isa} INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

# The target `check` runs the C++ tests on each set of kernels, and the example.
if(PROJECT_IS_TOP_LEVEL)
  add_part(tests SOURCES tests/*.cpp OPTIONS -O1)
  foreach(isa ${kernel_sets})
    add_executable(tests_${isa} EXCLUDE_FROM_ALL $<TARGET_OBJECTS:conjgrad_tests>)
    target_link_libraries(tests_${isa} PRIVATE conjgrad::${isa})
    list(APPEND checks COMMAND tests_${isa} ${isa})
  endforeach()
  list(GET kernel_sets 0 isa)
  add_executable(example EXCLUDE_FROM_ALL examples/cpp/example.cpp)
  target_link_libraries(example PRIVATE conjgrad::${isa})
  add_custom_target(check ${checks} COMMAND example USES_TERMINAL)

  find_package(benchmark QUIET)
  if(benchmark_FOUND)
    add_part(bench SOURCES bench/*.cpp OPTIONS -O2)
    foreach(isa ${kernel_sets})
      add_executable(bench_${isa} EXCLUDE_FROM_ALL $<TARGET_OBJECTS:conjgrad_bench>)
      target_link_libraries(bench_${isa} PRIVATE conjgrad::${isa} benchmark::benchmark_main)
    endforeach()
  endif()
endif()

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
  find_package(pybind11 CONFIG REQUIRED)
  add_part(bindings SOURCES bindings/*.cpp OPTIONS -O1)
  target_link_libraries(conjgrad_bindings PRIVATE pybind11::module Python::NumPy)
  foreach(isa ${kernel_sets})
    Python_add_library(core_${isa} MODULE WITH_SOABI $<TARGET_OBJECTS:conjgrad_bindings>)
    target_link_libraries(core_${isa} PRIVATE conjgrad::${isa})
    set_target_properties(core_${isa} PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${isa})
    install(TARGETS core_${isa} DESTINATION conjgrad/_base/${isa})
  endforeach()
  Python_add_library(_cpu MODULE WITH_SOABI cpp/bindings/cpu.cpp cpp/base/cpu.cpp)
  install(TARGETS _cpu DESTINATION conjgrad/_base)
endif()
