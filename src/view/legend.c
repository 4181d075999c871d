/* The names and colours that the page and the exports have in common. */
#include <stacktally/view.h>

#include <math.h>

const char *view_title(const struct profile *profile)
{
	if (profile->run.command && *profile->run.command)
		return profile->run.command;
	return profile->process_count ? profile->processes[0].command : "";
}

const char *view_clock_name(enum profile_clock clock)
{
	return clock == PROFILE_CLOCK_CPU ? "CPU" : "wall";
}

uint64_t view_period_ns(const struct profile *profile)
{
	return 1e9 / fmin(fmax(profile->run.rate_hz, 1e-3), 1e9);
}

uint32_t *view_library_ranks(const struct profile *profile)
{
	struct profile_tally *tally =
		profile_tally_new(profile, PROFILE_BY_COST, PROFILE_ACTIVE_THREADS);
	uint32_t *ranks = g_new(uint32_t, profile->library_count);
	uint32_t next = 0;

	for (size_t i = 0; i < profile->library_count; i++)
		ranks[i] = PROFILE_NONE;
	for (size_t i = 0; i < tally->count; i++) {
		uint32_t library = tally->rows[i].library;

		if (library != PROFILE_NONE &&
		    profile->libraries[library].role == PROFILE_ROLE_LIBRARY)
			ranks[library] = next++;
	}
	for (size_t i = 0; i < profile->library_count; i++)
		if (ranks[i] == PROFILE_NONE && profile->libraries[i].role <= PROFILE_ROLE_PROGRAM)
			ranks[i] = next++;
	profile_tally_free(tally);
	return ranks;
}

const char **view_library_colours(const struct profile *profile)
{
	/* Dark text can be read on each, and each can be seen on a light and on a dark page. */
	static const char *const bright[] = { "#f5a24b", "#6aaaf2", "#6cc788", "#ee8297",
					      "#b59af0", "#e3c94f", "#52c6c8", "#d49a78",
					      "#e394dc", "#a9c45c", "#8fa0f5", "#f2876a" };
	static const char *const muted[] = { "#b4bdcb", "#c9bfae", "#a9c0bb", "#c0b5c6" };
	g_autofree uint32_t *ranks = view_library_ranks(profile);
	const char **colours = g_new(const char *, profile->library_count);
	size_t runtimes = 0;

	for (size_t i = 0; i < profile->library_count; i++) {
		if (ranks[i] != PROFILE_NONE)
			colours[i] = bright[ranks[i] % G_N_ELEMENTS(bright)];
		else if (profile->libraries[i].role == PROFILE_ROLE_MARKER)
			colours[i] = VIEW_NO_CODE_COLOUR;
		else
			colours[i] = muted[runtimes++ % G_N_ELEMENTS(muted)];
	}
	return colours;
}
