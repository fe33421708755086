/* Prints versions as the rows of the catalog's methods have them. */
#pragma once

#include "worker/catalog/reading.h"

/* The members from "mode" to "link", with no comma before or after. */
void version_print(FILE *out, const version_t *version);

/* A comma, and the member "type". */
void version_print_type(FILE *out, const version_t *version);

/* A row for each version of the cursor's entry that the backups in question hold. */
void versions_print(FILE *out, const reading_t *reading);
