libstacktally_a_SOURCES += include/stacktally/pipeline.h
libstacktally_a_SOURCES += src/pipeline/futexes.c
libstacktally_a_SOURCES += src/pipeline/naming.h
libstacktally_a_SOURCES += src/pipeline/waits.c
libstacktally_a_SOURCES += src/pipeline/waits.h
