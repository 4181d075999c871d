libstacktally_a_SOURCES += include/stacktally/view.h
