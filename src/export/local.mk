libstacktally_a_SOURCES += include/stacktally/export.h
libstacktally_a_SOURCES += src/export/folded.c
