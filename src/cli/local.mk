stacktally_SOURCES += src/cli/cli.h
stacktally_SOURCES += src/cli/main.c
stacktally_SOURCES += src/cli/options.c
stacktally_SOURCES += src/cli/reading.c
stacktally_SOURCES += src/cli/report.c
stacktally_SOURCES += src/cli/export.c
