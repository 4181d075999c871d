/* A profile in other tools' formats. */
#pragma once

#include <stacktally/profile.h>
