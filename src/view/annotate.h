/* The parts of an annotated function. */
#pragma once

#include "report.h"

struct callee {
	uint32_t function;
	bool inlined;
	struct profile_time total;
	uint32_t counted; /* the last stack that it counted in */
};

/* A source line or an address, with its time. */
struct spot {
	const struct profile_frame *frame; /* any of those that it stands for */
	struct profile_time self, total;
	uint32_t counted;
	GArray *callees;
};

struct annotation {
	const struct profile *profile;
	const struct view_annotate_options *options;
	uint32_t function;
	struct view_weight total;
	GPtrArray *lines;     /* of spots, its inlined functions' too; by function, file and line */
	GPtrArray *addresses; /* of spots, by address */

	struct view_output out;
	json_t *rows; /* NULL for text */
};

/* A table with the three shares, a line number or address under `heading`, and text. */
struct view_grid *annotation_grid(const char *heading);

/* One row, and the main callees of `spot`. A row without time has no spot. */
void annotation_row(const struct annotation *annotation, struct view_grid *grid,
		    const struct spot *spot, const char *place, const char *text);

/* The same for JSON and CSV. `text` and `problem` may be NULL. */
void annotation_data(const struct annotation *annotation, const struct spot *spot, json_t *address,
		     const char *text, const char *problem);

void annotate_source(const struct annotation *annotation);
void annotate_instructions(const struct annotation *annotation);
