stacktally_SOURCES += src/cli/cli.h
stacktally_SOURCES += src/cli/main.c
stacktally_SOURCES += src/cli/options.c
