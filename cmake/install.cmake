# The libraries, the manual page, and what `cmake --install` puts in place.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

add_library(relaxc_library SHARED $<TARGET_OBJECTS:relaxc_core>)
target_link_libraries(relaxc_library PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(relaxc_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(relaxc_library PROPERTIES OUTPUT_NAME relaxc EXPORT_NAME library
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS relaxc relaxc_library EXPORT relaxc)
install(DIRECTORY include/relaxc TYPE INCLUDE)

# One object in which all but the rx_ functions are local, so that they cannot clash with a program's.
if(NOT APPLE)  # whose linker does that by itself
  set(localize COMMAND ${CMAKE_OBJCOPY} --localize-hidden relaxc.o)
endif()
add_custom_command(
  OUTPUT librelaxc.a
  COMMAND ${CMAKE_LINKER} -r $<TARGET_OBJECTS:relaxc_core> -o relaxc.o
  ${localize}
  COMMAND ${CMAKE_AR} rcs librelaxc.a relaxc.o
  DEPENDS relaxc_core $<TARGET_OBJECTS:relaxc_core>
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(relaxc_static ALL DEPENDS librelaxc.a)
install(FILES ${PROJECT_BINARY_DIR}/librelaxc.a TYPE LIB)

if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(TARGET relaxc POST_BUILD COMMAND relaxc --manual > relaxc.1)
  install(FILES ${PROJECT_BINARY_DIR}/relaxc.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/relaxc)
install(EXPORT relaxc NAMESPACE relaxc:: FILE relaxc-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(relaxc-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/relaxc-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/relaxc.pc.in relaxc.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/relaxc.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
