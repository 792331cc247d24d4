cmake_minimum_required(VERSION 3.18)
project(streamscope_collector LANGUAGES NONE)

option(STREAMSCOPE_WERROR "Treat compiler warnings as errors" OFF)

set(bundled "${CMAKE_CURRENT_SOURCE_DIR}/../../../sample_traces")
file(GLOB samples "${bundled}/tracking-*.json.gz" "${bundled}/pytorch-bert.json.gz")
install(FILES ${samples} DESTINATION streamscope/samples)

# Everything but recording works without the collector, and `streamscope doctor` says that it is absent.
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_CXX_COMPILER)
  message(WARNING "The collector needs Linux and a C++ compiler: installing without it")
  return()
endif()
enable_language(CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A launch passes through four callbacks and as many source files.
include(CheckIPOSupported)
check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE)

find_package(Python COMPONENTS Interpreter REQUIRED)
foreach(package cuda_cupti cuda_runtime cuda_nvcc cuda_sanitizer_api nvtx)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import nvidia.${package} as p; print(list(p.__path__)[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "The headers of nvidia.${package} are missing: see build-system in pyproject.toml")
  endif()
  include_directories(SYSTEM "${folder}/include")
endforeach()
include_directories(. "${CMAKE_CURRENT_BINARY_DIR}")
add_compile_definitions(NVTX_NO_IMPL)
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${STREAMSCOPE_WERROR}>:-Werror>)

add_custom_command(OUTPUT cuda_calls.h
  COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/write_cuda_calls.py" cuda_calls.h
  DEPENDS write_cuda_calls.py ../../trace/cuda_calls.toml VERBATIM)

add_library(session OBJECT
  call_traits.cpp "${CMAKE_CURRENT_BINARY_DIR}/cuda_calls.h"
  activity.cpp api_calls.cpp call_sites.cpp cupti_library.cpp entry_points.cpp launch_sites.cpp line_table.cpp
  loaded_symbols.cpp native_stacks.cpp nvtx.cpp nvtx_payloads.cpp own_memory.cpp python_frames.cpp ranges.cpp
  rare_kinds.cpp running_stacks.cpp session.cpp sleeping_threads.cpp spool.cpp stack_sampler.cpp stage_timer.cpp
  tracer.cpp window.cpp)

# Each library adds its own InitializeInjection to the session, so that `record` loads no code that
# changes a program's behaviour.
function(add_injected_library name)
  add_library(streamscope_${name} MODULE ${ARGN})
  find_file(${name}_exports exports.map NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
    PATHS "${CMAKE_CURRENT_SOURCE_DIR}/${name}" "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(streamscope_${name} PRIVATE session dl pthread)
  # The host may carry an older C++ library than ours, and may dlclose us while our thread runs.
  target_link_options(streamscope_${name} PRIVATE
    -static-libstdc++ -static-libgcc LINKER:-z,nodelete LINKER:-z,defs
    "LINKER:--version-script=${${name}_exports}")
  install(TARGETS streamscope_${name} LIBRARY DESTINATION streamscope/recording)
endfunction()

add_injected_library(collector inject_tracer.cpp)
add_custom_command(OUTPUT device_code.h
  COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/footprints/write_device_code.py" device_code.h
  DEPENDS footprints/write_device_code.py footprints/marks.h footprints/patch.cu footprints/harvest.cu VERBATIM)
file(GLOB checker_sources CONFIGURE_DEPENDS checker/*.cpp footprints/*.cpp)
add_injected_library(checker ${checker_sources} "${CMAKE_CURRENT_BINARY_DIR}/device_code.h")
add_injected_library(skipper skipper/chosen_frames.cpp skipper/inject_skipper.cpp skipper/interposers.cpp)
# Their dlopen and dlsym need a tail call in every kind of build.
set_source_files_properties(checker/interposers.cpp skipper/interposers.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-lto")
