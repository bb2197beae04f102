cmake_minimum_required(VERSION 3.18)
project(relaxc VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra)
find_package(Threads REQUIRED)

# ---- The compiler, as objects that the libraries, the command and the Python module share. ----

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.[ch] include/relaxc/*.h)
list(FILTER core_sources EXCLUDE REGEX "/src/cli/")
file(GLOB onnx_definitions CONFIGURE_DEPENDS src/import/onnx/defs/*.py)
add_custom_command(
  OUTPUT embedded.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=embedded.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${core_sources} ${onnx_definitions} cmake/embed.cmake
  VERBATIM)
file(GLOB runtime_sources src/runtime/*.[ch] src/os/runtime/*.[ch] include/relaxc/model.h)
add_custom_command(
  OUTPUT prebuilt.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=prebuilt.c
          "-DCOMPILER=${CMAKE_C_COMPILER}" "-DARGUMENTS=${CMAKE_C_COMPILER_ARG1}"
          -DSKIP=$<OR:$<BOOL:${CMAKE_CROSSCOMPILING}>,$<BOOL:${APPLE}>>
          -P ${PROJECT_SOURCE_DIR}/cmake/runtime.cmake
  DEPENDS ${runtime_sources} cmake/runtime.cmake
  VERBATIM)
add_library(relaxc_core OBJECT ${core_sources} embedded.c prebuilt.c)
target_compile_definitions(relaxc_core PUBLIC _GNU_SOURCE RELAXC_VERSION="${PROJECT_VERSION}")
target_include_directories(relaxc_core PUBLIC include src)
target_link_libraries(relaxc_core PUBLIC m Threads::Threads ${CMAKE_DL_LIBS})

# ---- The command, which sees only the public headers and os/. ----

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(relaxc ${cli_sources} $<TARGET_OBJECTS:relaxc_core>)
target_compile_definitions(relaxc PRIVATE _GNU_SOURCE)
target_include_directories(relaxc PRIVATE include src)
target_link_libraries(relaxc PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(src/cli/peak.c PROPERTIES COMPILE_OPTIONS
                            "-O2;-ffp-contract=fast;-fno-sanitize=all")

include(cmake/install.cmake)
add_subdirectory(python)
add_subdirectory(tests/search)
