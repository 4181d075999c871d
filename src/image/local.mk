libstacktally_a_SOURCES += include/stacktally/image.h
