libstacktally_a_SOURCES += include/stacktally/arch.h
libstacktally_a_SOURCES += src/arch/syscalls.c
