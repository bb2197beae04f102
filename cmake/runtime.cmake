# Writes OUTPUT: prebuilt_runtime() of src/driver/sources.h, which spares a first build most of its
# time. The runtime is compiled as the driver would, without CMAKE_C_FLAGS: it goes into models.
if(NOT CROSSCOMPILING)
  file(GLOB sources ${ROOT}/src/runtime/*.c ${ROOT}/src/os/runtime/*.c)
  foreach(path ${sources})
    list(APPEND includes -include ${path})
  endforeach()
  execute_process(
    COMMAND ${COMPILER} -c -O2 -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections
            -fno-math-errno -fwrapv -fno-strict-aliasing -D_GNU_SOURCE -I${ROOT}/include
            -I${ROOT}/src ${includes} -xc /dev/null -o ${OUTPUT}.bin
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "The runtime does not compile as one file")
  endif()
  file(READ ${OUTPUT}.bin bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
endif()
file(WRITE ${OUTPUT} "#include \"driver/sources.h\"

static const unsigned char object[] = {${bytes}0};

Bytes prebuilt_runtime(void) { return (Bytes){(const char *)object, sizeof object - 1}; }
")
