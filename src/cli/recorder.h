/* Runs the pipeline into a live profile, and into a file or a series of files. */
#pragma once

#include "output.h"

#include <stacktally/analysis/run_costs.h>
#include <stacktally/pipeline/pipeline.h>

#define EXTENSION ".tally"

/* Set the first four, and leave the rest zero. */
struct recorder {
	struct pipeline_options options;
	char *path;		     /* NULL for no file */
	int keep;		     /* how many parts; 0 for all */
	struct run_costs *whole_run; /* gets each part but the last; or NULL */

	struct pipeline *pipeline;
	struct profile *live; /* of the last part */
	unsigned parts;
	GArray *kept;	     /* the finished parts that are still there: see kept_parts.h */
	bool shows_progress; /* the terminal is free for a line on standard error */
	struct cli_output output;
	GError *error;
};

/* The length of a part, or 0, from the value of --rotate. Exits if that or --keep is bad. */
uint64_t recorder_part_ns(const struct recorder *recorder, const char *rotate_every,
			  const char *pattern);

/* Call both, in this order. They exit on an error. */
void recorder_open(struct recorder *recorder);
void recorder_start(struct recorder *recorder);

/* Samples until the live profile has grown, or a process has been refused its probes. False once
 * sampling has ended. */
bool recorder_step(struct recorder *recorder);

/* Closes the file. If anything has failed, warns that `activity` ended early and returns false. */
bool recorder_finish(struct recorder *recorder, const char *activity);

/* The file of a part, counted from 1. Free it. */
char *recorder_part_path(const struct recorder *recorder, unsigned part);

/* The files of all the parts that are still there, in order. Free them. */
char **recorder_kept_paths(const struct recorder *recorder);

void recorder_clear(struct recorder *recorder);
