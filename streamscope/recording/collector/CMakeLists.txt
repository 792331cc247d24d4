cmake_minimum_required(VERSION 3.18)
project(streamscope_collector LANGUAGES NONE)

option(STREAMSCOPE_WERROR "Treat compiler warnings as errors" OFF)

file(GLOB samples "${CMAKE_CURRENT_SOURCE_DIR}/../../../sample_traces/tracking-*.json.gz")
install(FILES ${samples} DESTINATION streamscope/samples)

# Everything but recording works without the collector, and `streamscope doctor` says that it is absent.
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_CXX_COMPILER)
  message(WARNING "The collector needs Linux and a C++ compiler: installing without it")
  return()
endif()
enable_language(CXX)

add_library(collector MODULE
  activity.cpp api_calls.cpp call_sites.cpp entry_points.cpp native_stacks.cpp nvtx.cpp python_frames.cpp
  ranges.cpp session.cpp spool.cpp stage_timer.cpp tracer.cpp)
set_target_properties(collector PROPERTIES
  OUTPUT_NAME streamscope_collector
  CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

find_package(Python COMPONENTS Interpreter REQUIRED)
foreach(package cuda_cupti cuda_runtime cuda_nvcc nvtx)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import nvidia.${package} as p; print(list(p.__path__)[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "The headers of nvidia.${package} are missing: see build-system in pyproject.toml")
  endif()
  target_include_directories(collector SYSTEM PRIVATE "${folder}/include")
endforeach()

target_compile_definitions(collector PRIVATE NVTX_NO_IMPL)
target_compile_options(collector PRIVATE -Wall -Wextra -Wshadow $<$<BOOL:${STREAMSCOPE_WERROR}>:-Werror>)
target_link_libraries(collector PRIVATE dl pthread)
# The host may carry an older C++ library than ours, and may dlclose us while our thread runs.
target_link_options(collector PRIVATE
  -static-libstdc++ -static-libgcc LINKER:-z,nodelete LINKER:-z,defs
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")

install(TARGETS collector LIBRARY DESTINATION streamscope/recording)
