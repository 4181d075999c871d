libstacktally_a_SOURCES += include/stacktally/pipeline.h
