/* The cache as records, a page at a time. Call it inside a transaction. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* The caller frees the page. A cursor that is not one starts from the beginning. */
Pretune__ExportPage *export_page(struct db *db, const Pretune__ExportRequest *asked);
