#include "client/formats/problem_list.h"

#include "proto/base/memory.h"

void problem_list_add(struct problem_list *list, const char *file, size_t line, const char *text)
{
    size_t length = strlen(text);
    struct listed_problem *item;

    HASH_FIND(hh, list->by_text, text, length, item);
    if (item)
        return;
    item = must(calloc(1, sizeof *item + length + 1));
    item->file = file;
    item->line = line;
    memcpy(item->text, text, length);
    HASH_ADD_KEYPTR(hh, list->by_text, item->text, length, item);
    APPEND(list->items, list->count) = item;
}

void problem_list_free(struct problem_list *list)
{
    HASH_CLEAR(hh, list->by_text);
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    for (size_t i = 0; i < list->name_count; i++)
        free(list->names[i]);
    free(list->names);
}
