/* Brings a call's git changes from its private folder to the real one. */
#pragma once

#include "workspace/cleanup.h"
#include "workspace/quarantine.h"

/* For the git folder at position `unit` of DUTY_LAND. What does not land is kept, and reported. */
void git_land(struct aside *aside, const struct duties *duties, size_t unit, const char *place);
