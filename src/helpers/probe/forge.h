#pragma once

/* Leaves a forged object in a git folder, both loose and in a pack, with a tag that names it. Returns an
 * errno. */
int try_forge(const char *git_folder);
