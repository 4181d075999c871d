libstacktally_a_SOURCES += include/stacktally/capture.h
