#include "model/presets.h"

#include <stddef.h>

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A forge's API can move refs in many ways, so these list what is allowed. Comments are not among it: on
 * GitLab one can say "/merge", and bots obey them on both. */
/* clang-format off */
const struct preset presets[] = {
    {"github", LIST("github.com", "api.github.com"), LIST("Authorization"), "x-access-token",
     LIST("GET /**", "HEAD /**",
          "POST /*/*/git-upload-pack", "POST /*/*/git-receive-pack",
          "POST /*/*/info/lfs/objects/batch", "POST /*/*/info/lfs/locks/verify",
          "POST /*/*/info/lfs/verify", "POST /*/*/info/lfs/objects/verify", "POST /*/*/info/lfs/objects/*/verify",
          "POST /repos/*/*/pulls", "POST /api/v3/repos/*/*/pulls",
          "GRAPHQL /graphql createPullRequest updatePullRequest requestReviews",
          "GRAPHQL /api/graphql createPullRequest updatePullRequest requestReviews")},
    {"gitlab", LIST("gitlab.com"), LIST("Authorization", "Private-Token"), "oauth2",
     LIST("GET /**", "HEAD /**",
          "POST /**.git/git-upload-pack", "POST /**.git/git-receive-pack",
          /* Not LFS's batch request: its answer holds a new credential for the account. */
          "POST /**.git/info/lfs/locks/verify",
          "POST /api/v4/projects/{id}/merge_requests",
          "GRAPHQL /api/graphql mergeRequestCreate"),
     /* Groups nest, so git's paths have any depth, and could otherwise be found within the API's. */
     LIST("POST /api/**.git/**", "POST /**/api/v4/**.git/**", "POST /**/-/**")},
    {"anthropic", LIST("api.anthropic.com"), LIST("X-Api-Key", "Authorization")},
    {"google", LIST("generativelanguage.googleapis.com"), LIST("X-Goog-Api-Key", "Authorization")},
    {"none", LIST(NULL), LIST("Authorization")},
    {0},
};
/* clang-format on */
