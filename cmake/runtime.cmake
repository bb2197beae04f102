# Writes OUTPUT: prebuilt_runtime() of src/driver/sources.h, which spares a first build most of its
# time. The runtime is compiled as the driver would, without CMAKE_C_FLAGS: it goes into models.
if(NOT SKIP)
  file(GLOB sources ${ROOT}/src/runtime/*.c ${ROOT}/src/os/runtime/*.c)
  file(WRITE ${OUTPUT}.all.c "")
  foreach(path ${sources})
    file(APPEND ${OUTPUT}.all.c "#include \"${path}\"\n")
  endforeach()
  separate_arguments(ARGUMENTS UNIX_COMMAND "${ARGUMENTS}")
  execute_process(
    COMMAND ${COMPILER} ${ARGUMENTS} -c -O2 -g0 -fPIC -fvisibility=hidden -ffunction-sections
            -fdata-sections -fno-math-errno -fwrapv -fno-strict-aliasing -D_GNU_SOURCE
            -I${ROOT}/include -I${ROOT}/src ${OUTPUT}.all.c -o ${OUTPUT}.o
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "The runtime does not compile as one file")
  endif()
  file(READ ${OUTPUT}.o bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
endif()
file(WRITE ${OUTPUT} "#include \"driver/sources.h\"

static const unsigned char object[] = {${bytes}0};

Bytes prebuilt_runtime(void) { return (Bytes){(const char *)object, sizeof object - 1}; }
")
