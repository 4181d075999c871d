libstacktally_a_SOURCES += include/stacktally/arch.h
libstacktally_a_SOURCES += src/arch/code.c src/arch/flow.c
libstacktally_a_SOURCES += src/arch/registers.c
libstacktally_a_SOURCES += src/arch/registers.h
libstacktally_a_SOURCES += src/arch/returns.c
libstacktally_a_SOURCES += src/arch/stub.c
libstacktally_a_SOURCES += src/arch/syscalls.c
libstacktally_a_SOURCES += src/arch/disassemble.c
