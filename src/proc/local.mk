libstacktally_a_SOURCES += include/stacktally/proc.h
