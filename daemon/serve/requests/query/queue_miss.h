/* This is where a miss is queued for tuning. Which queue it goes to depends on the client:
 *
 *   one that waits                       gets a job from daemon/schedule/jobs/scheduler.h
 *   one that asks for background work,   gets a row in daemon/schedule/backlog/backlog_queue.h,
 *     or whose deadline has passed       and its response once the row is stored
 *   a preloaded program that does not    gets its response at once, and a row as its item closes
 *     wait
 *
 * The functions take an item whose slot is loaded, on the loop's thread. */
#pragma once

#include "daemon/serve/requests/query/query_item.h"

/* Queues an item whose query's mode is not LOOKUP, and calls its respond(), perhaps at once. */
void queue_miss(struct query_item *item);

/* Moves an item that waits for a job to the backlog, because the query's deadline has passed. It
 * leaves any other item alone, loaded or not. */
void queue_miss_stop_waiting(struct query_item *item);

/* Call it for every item as it closes, loaded or not. It adds a program's miss to the backlog, and
 * ends the item's wait for a job or a row. */
void queue_miss_close(struct query_item *item);

/* Adds a hit to the backlog: to be searched again if its entry is noisy or outdated, and for an
 * exhaustive search if the program's calls of it are costly. */
void queue_miss_improve_hit(struct query_item *item);
