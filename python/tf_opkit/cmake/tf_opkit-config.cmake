# The CMake package of TF OpKit: find_package(tf_opkit CONFIG REQUIRED).
#
#   tf_opkit_add_library(<name> SOURCES <file>...
#                        [GPU_SOURCES <file>...] [NVCC_OPTS <flag>...] [CUDA ON|OFF]
#                        [TENSORFLOW_CC | PORTABLE]
#                        [MODULE <python.module> [TENSORFLOW <2.N>...]])
#
# makes the target <name>: an op library, <name>.so, that has been loaded once and
# carries its record. Add to it with target_link_libraries and the like, in the same
# directory. The options are those of tf_opkit.load_sources.
#
# With MODULE, it builds and installs that Python module, with a binary for each
# version in the variable OPKIT_TENSORFLOW of the environment, or else in TENSORFLOW.
# With neither, or without MODULE, it builds for the TensorFlow that Python has.
# With PORTABLE, for ops of opkit/op.h, it builds one binary and needs no TensorFlow.
# A portable source that has GPU kernels goes in both SOURCES and GPU_SOURCES.
#
# Set TF_OPKIT_SIMULATED_GPU to ON to build CUDA sources for the simulated GPU.

if(CMAKE_VERSION VERSION_LESS 3.21)
  message(FATAL_ERROR "TF OpKit needs CMake 3.21, and this is ${CMAKE_VERSION}.")
endif()
cmake_policy(VERSION 3.21)

if(NOT Python_EXECUTABLE AND DEFINED ENV{PYTHON_BIN_PATH})
  set(Python_EXECUTABLE "$ENV{PYTHON_BIN_PATH}")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
set(_TF_OPKIT_STEP "${Python_EXECUTABLE}" "${CMAKE_CURRENT_LIST_DIR}/steps.py"
    CACHE INTERNAL "")

function(tf_opkit_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg
    "PORTABLE;TENSORFLOW_CC" "CUDA;MODULE" "SOURCES;GPU_SOURCES;NVCC_OPTS;TENSORFLOW")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES OR (arg_TENSORFLOW AND NOT arg_MODULE))
    message(FATAL_ERROR "tf_opkit_add_library(${name} ${arg_UNPARSED_ARGUMENTS}): "
      "list the files after SOURCES, and give TENSORFLOW only with MODULE.")
  endif()
  if(NOT CMAKE_CXX_COMPILER_LOADED)
    message(FATAL_ERROR "TF OpKit needs C++. Add CXX to the project's LANGUAGES.")
  endif()
  if(DEFINED arg_CUDA)
    if(arg_CUDA)
      set(arg_CUDA on)
    else()
      set(arg_CUDA off)
    endif()
  endif()
  if(TF_OPKIT_SIMULATED_GPU AND SKBUILD_STATE STREQUAL "wheel")
    message(FATAL_ERROR "What is built for the simulated GPU cannot be shipped. "
      "Drop TF_OPKIT_SIMULATED_GPU, or install with pip install -e.")
  endif()
  set(simulated FALSE)
  if(TF_OPKIT_SIMULATED_GPU)
    set(simulated TRUE)
  endif()

  set(wheel_of "")
  if(SKBUILD_STATE STREQUAL "wheel")
    set(wheel_of "${CMAKE_SOURCE_DIR}")
  endif()

  set(work "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.opkit")
  execute_process(
    COMMAND ${_TF_OPKIT_STEP} describe "${work}" "${name}" "${CMAKE_CXX_COMPILER}"
      "${arg_SOURCES}" "${arg_GPU_SOURCES}" "${arg_NVCC_OPTS}" "${arg_CUDA}"
      "${arg_TENSORFLOW_CC}" "${arg_PORTABLE}" "${arg_MODULE}" "${arg_TENSORFLOW}"
      "${simulated}" "${wheel_of}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "Cannot set up ${name}. The cause is above.")
  endif()

  include("${work}/library.cmake")
  add_library(${name} MODULE ${sources} ${our_sources})
  set_source_files_properties(${our_sources} PROPERTIES COMPILE_OPTIONS -w)
  # The project may still add to the target, and each version needs all of that.
  cmake_language(EVAL CODE "cmake_language(DEFER CALL _tf_opkit_complete ${name})")
endfunction()

function(_tf_opkit_complete name)
  set(work "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.opkit")
  include("${work}/library.cmake")
  get_target_property(runtime_flags ${name} COMPILE_OPTIONS)
  list(FILTER runtime_flags INCLUDE REGEX "${also_for_linker}")
  target_link_options(${name} PRIVATE ${runtime_flags})

  set(targets ${versions})
  list(TRANSFORM targets PREPEND "${name}-tensorflow-")
  list(POP_BACK targets)
  foreach(target IN LISTS targets)
    add_library(${target} MODULE)
    foreach(property IN ITEMS
        SOURCES INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_FEATURES COMPILE_FLAGS
        COMPILE_OPTIONS LINK_DEPENDS LINK_DIRECTORIES LINK_FLAGS LINK_LIBRARIES
        LINK_OPTIONS BUILD_RPATH CXX_VISIBILITY_PRESET VISIBILITY_INLINES_HIDDEN
        INTERPROCEDURAL_OPTIMIZATION)
      get_property(value TARGET ${name} PROPERTY ${property})
      set_property(TARGET ${target} PROPERTY ${property} ${value})
    endforeach()
    get_property(before TARGET ${name} PROPERTY MANUALLY_ADDED_DEPENDENCIES)
    if(before)
      add_dependencies(${target} ${before})
    endif()
  endforeach()
  if(targets)
    add_dependencies(${name} ${targets})
  endif()
  list(APPEND targets ${name})
  foreach(target version IN ZIP_LISTS targets versions)
    _tf_opkit_for_version(${target} "${work}/${version}")
  endforeach()
  if(place)
    foreach(file IN LISTS module_files)
      get_filename_component(folder "${place}/${file}" DIRECTORY)
      install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${place}/${file}"
        DESTINATION "${folder}" OPTIONAL)
    endforeach()
  endif()
endfunction()

function(_tf_opkit_for_version target work)
  include("${work}/version.cmake")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${framework})

  # The project's flags, for the CPU code of a source that nvcc compiles.
  file(GENERATE OUTPUT "${work}/options-$<CONFIG>-$<COMPILE_LANGUAGE>"
    CONTENT "$<TARGET_PROPERTY:${target},COMPILE_OPTIONS>" TARGET ${target})
  set(options "${work}/options-$<CONFIG>-CXX")
  get_property(old_style TARGET ${target} PROPERTY COMPILE_FLAGS)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)

  set(index 0)
  foreach(source IN LISTS gpu_sources)
    math(EXPR index "${index} + 1")
    set(object "${work}/${index}.o")
    add_custom_command(OUTPUT "${object}"
      COMMAND ${_TF_OPKIT_STEP} compile-cuda "${work}" "${source}" "${object}"
        "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>"
        "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>"
        "${options}" "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}} ${old_style}"
      DEPENDS "${source}" "${work}/plan.json" "${options}"
      DEPFILE "${object}.d"
      COMMENT "Building CUDA object of ${source}"
      VERBATIM)
    target_sources(${target} PRIVATE "${object}")
  endforeach()

  target_compile_options(${target} BEFORE PRIVATE "$<$<CONFIG:>:${optimize}>")
  target_compile_options(${target} PRIVATE "SHELL:${flags}"
    "$<$<COMPILE_LANGUAGE:CXX>:${standard}>")
  target_link_options(${target} PRIVATE "-L${work}")
  get_property(launcher TARGET ${target} PROPERTY CXX_LINKER_LAUNCHER)
  set_property(TARGET ${target} PROPERTY CXX_LINKER_LAUNCHER
    ${_TF_OPKIT_STEP} link "${work}" ${launcher})
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${link_flags})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${work}/plan.json")
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 17 CXX_EXTENSIONS OFF LINKER_LANGUAGE CXX PREFIX "" SUFFIX .so)
  if(place)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME "${stem}"
      LIBRARY_OUTPUT_DIRECTORY "$<1:${CMAKE_CURRENT_BINARY_DIR}/${place}>")
    # Not install(TARGETS), which would rewrite the file's rpath.
    install(PROGRAMS "$<TARGET_FILE:${target}>" DESTINATION "${place}")
  endif()
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND ${_TF_OPKIT_STEP} finish "${work}" "$<TARGET_FILE:${target}>"
    VERBATIM)
endfunction()
