libstacktally_a_SOURCES += include/stacktally/profile.h
