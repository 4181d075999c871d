libstacktally_a_SOURCES += include/stacktally/unwind.h
