#pragma once

/* Where a sandbox has the certificates of the file that one of the operator's variables names. */
#define OPERATOR_CERTIFICATES(variable) "/etc/stile/" variable ".pem"
