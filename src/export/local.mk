libstacktally_a_SOURCES += include/stacktally/export.h
