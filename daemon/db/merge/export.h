/* This module reads the whole cache as records, a page at a time, for a bundle or for a merge into
 * another database. It keeps no state between pages: each page ends with a cursor, from which the
 * next one starts. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Returns the page after the request's cursor, or the first page if the cursor is empty or
 * malformed. Call it inside a transaction. The caller frees the page. */
Pretune__ExportPage *export_page(struct db *db, const Pretune__ExportRequest *asked);
