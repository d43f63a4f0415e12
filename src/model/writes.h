/* How a mediated call came to change a path. Lists of its writes store these letters. */
#pragma once

enum write_mark {
    WROTE_PATH = 'w',
    WROTE_TREE = 't',    /* and all beneath it, by renaming a folder */
    WROTE_VOUCHED = 'v', /* a protected file, of which stile applied the user's own version */
};
