libstacktally_a_SOURCES += include/stacktally/proc.h
libstacktally_a_SOURCES += src/proc/descriptor.c
libstacktally_a_SOURCES += src/proc/files.c
libstacktally_a_SOURCES += src/proc/maps.c
libstacktally_a_SOURCES += src/proc/process.c
libstacktally_a_SOURCES += src/proc/thread.c
