# The search's C programs, which the Makefile asks for by name.
add_executable(fuzz EXCLUDE_FROM_ALL fuzz.c)
target_link_libraries(fuzz PRIVATE relaxc_core -fsanitize=fuzzer)
