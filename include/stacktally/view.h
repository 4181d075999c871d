/* A profile as text, JSON and CSV. */
#pragma once

#include <stacktally/profile.h>
