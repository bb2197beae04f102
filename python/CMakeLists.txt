# The Python package: importable from <build>/python, and installed by `pip install .`.
if(SKBUILD)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
endif()
if(NOT Python_Development.Module_FOUND)
  message(STATUS "No headers of Python 3.10 or later: the Python package is left out")
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/relaxc)
file(GLOB binding_sources CONFIGURE_DEPENDS core/*.c)
add_library(relaxc_python MODULE ${binding_sources})
target_compile_definitions(relaxc_python PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(relaxc_python PRIVATE relaxc_core Python::Module)
set_target_properties(relaxc_python PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so
                                               LIBRARY_OUTPUT_DIRECTORY ${package})

# Links, so that an edit needs no rebuild.
file(GLOB sources CONFIGURE_DEPENDS relaxc/*)
list(FILTER sources EXCLUDE REGEX __pycache__)
file(MAKE_DIRECTORY ${package})
foreach(source ${sources})
  get_filename_component(name ${source} NAME)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC COPY_ON_ERROR)
endforeach()

if(SKBUILD)
  install(TARGETS relaxc_python LIBRARY DESTINATION relaxc COMPONENT wheel)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/relaxc DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endif()
