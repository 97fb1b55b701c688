cmake_minimum_required(VERSION 3.19)
project(lantern LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
option(LANTERN_WERROR "Treat warnings as errors" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB runtime_sources CONFIGURE_DEPENDS csrc/runtime/*.cpp)
file(GLOB python_sources CONFIGURE_DEPENDS csrc/python/*.cpp)
file(GLOB host_sources CONFIGURE_DEPENDS csrc/host/*.cpp)
file(GLOB query_sources CONFIGURE_DEPENDS csrc/queries/*.cpp)
add_library(runtime OBJECT ${runtime_sources})
pybind11_add_module(_runtime NO_EXTRAS ${python_sources} $<TARGET_OBJECTS:runtime>)
pybind11_add_module(_kernels NO_EXTRAS ${query_sources})
# `lantern.export` links against this, which spares each export a minute of compiling the same sources.
add_library(lantern_support STATIC ${host_sources} $<TARGET_OBJECTS:runtime>)
# Most of the time of their files goes to the headers that they share.
set_target_properties(_runtime _kernels lantern_support PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(lantern_support PRIVATE $<$<CONFIG:Release>:-O1>)

foreach(target runtime lantern_support)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections)
endforeach()
foreach(target runtime _runtime _kernels lantern_support)
  target_include_directories(${target} PRIVATE csrc/include)
  # The product kernels rely on contraction for their fused multiply-adds.
  target_compile_options(${target} PRIVATE -ffp-contract=fast -Wall -Wextra $<$<BOOL:${LANTERN_WERROR}>:-Werror>)
endforeach()
target_link_libraries(_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

install(TARGETS _runtime DESTINATION lantern)
install(TARGETS _kernels DESTINATION lantern/queries)
install(DIRECTORY csrc/include DESTINATION lantern)
install(TARGETS lantern_support DESTINATION lantern/support)
install(DIRECTORY csrc/runtime csrc/boundary csrc/host csrc/cuda csrc/vendor DESTINATION lantern/support)

# OpenBLAS is copied in at build time, because its makers advise against a run-time dependency on their wheel.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import scipy_openblas32; print(scipy_openblas32.get_lib_dir(), end='')"
  OUTPUT_VARIABLE openblas_folder COMMAND_ERROR_IS_FATAL ANY)
file(GLOB openblas_libraries ${openblas_folder}/*.so*)
install(FILES ${openblas_libraries} DESTINATION lantern/openblas)

# A pattern that matches nothing would otherwise give a wheel that silently lacks a licence.
function(install_licence pattern destination)
  file(GLOB_RECURSE found ${pattern})
  if(NOT found)
    message(FATAL_ERROR "The wheel must carry a licence, but no file matches ${pattern}")
  endif()
  install(FILES ${found} DESTINATION ${destination})
endfunction()

install_licence(${pybind11_DIR}/../../../../pybind11-*.dist-info/LICENSE lantern/licences/pybind11)
install(FILES csrc/vendor/picojson/LICENSE DESTINATION lantern/licences/picojson)
install(FILES csrc/vendor/pocketfft/LICENSE DESTINATION lantern/licences/pocketfft)
# These lie beside the libraries, since an export copies that folder whole. OpenBLAS's file names libquadmath's licence,
# the LGPL, but lacks its text.
install_licence(${openblas_folder}/../../scipy_openblas32-*.dist-info/LICEN[CS]E* lantern/openblas)
install(FILES licences/LGPL-2.1.txt DESTINATION lantern/openblas)
