/* A profile in other tools' formats. */
#pragma once

#include <stacktally/profile.h>

#include <stdio.h>

void export_folded(FILE *file, const struct profile *profile, enum profile_clock clock);
