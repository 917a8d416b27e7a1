#include "client/preload/core/framework.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define TORCH_SONAME "libtorch_cpu.so"
#define JAX_PLUGIN "/xla_cuda_plugin.so"
#define TENSORFLOW "/libtensorflow_framework.so"

/* The members of at::Context take the object as their first argument. */
struct torch {
    void *(*global_context)(void);
    bool (*benchmark_cudnn)(const void *context);
    bool (*deterministic_cudnn)(const void *context);
    bool (*deterministic_algorithms)(const void *context);
    uint64_t (*sequence_number)(void); /* of the thread's next autograd node; may be NULL */
    int (*backward_pass_id)(void);     /* -1 outside a backward pass; may be NULL */
};

static _Atomic(struct torch *) known_torch;
static atomic_bool has_searched;
static _Atomic uint64_t backward_graphs;

#define BIND(field, name) (torch->field = (__typeof__(torch->field))dlsym(library, name))

/* Returns NULL if libtorch is not loaded, or lacks a getter. */
static struct torch *bind_torch(void)
{
    void *library = dlopen(TORCH_SONAME, RTLD_LAZY | RTLD_NOLOAD);
    struct torch *torch = library ? malloc(sizeof *torch) : NULL;

    if (torch && BIND(global_context, "_ZN2at13globalContextEv") &&
        BIND(benchmark_cudnn, "_ZNK2at7Context14benchmarkCuDNNEv") &&
        BIND(deterministic_cudnn, "_ZNK2at7Context18deterministicCuDNNEv") &&
        BIND(deterministic_algorithms, "_ZNK2at7Context23deterministicAlgorithmsEv")) {
        BIND(sequence_number, "_ZN2at15sequence_number4peekEv");
        BIND(backward_pass_id, "_ZN5torch8autograd25get_current_graph_task_idEv");
        return torch;
    }
    free(torch);
    return NULL;
}

static int read_load_count(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    *(unsigned long long *)count = object->dlpi_adds;
    return 1;
}

/* Returns how many libraries the process has loaded so far. */
static unsigned long long count_loads(void)
{
    unsigned long long loads = 0;

    dl_iterate_phdr(read_load_count, &loads);
    return loads;
}

/* Returns PyTorch's getters, or NULL. Looking for a library that is not loaded searches the disk,
 * so that is done again only after the program has loaded another. */
static const struct torch *find_torch(void)
{
    static _Atomic unsigned long long loads_at_last_look;
    struct torch *none = NULL;

    if (known_torch)
        return known_torch;
    unsigned long long loads = count_loads();
    if (loads == loads_at_last_look)
        return known_torch;
    struct torch *found = bind_torch();
    dlerror();
    if (found && !atomic_compare_exchange_strong(&known_torch, &none, found))
        free(found);
    loads_at_last_look = loads;
    return known_torch;
}

static int is_in_torch(struct dl_phdr_info *object, size_t size, void *address)
{
    (void)size;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &object->dlpi_phdr[i];
        if (part->p_type == PT_LOAD &&
            (uintptr_t)address - (object->dlpi_addr + part->p_vaddr) < part->p_memsz)
            return strstr(object->dlpi_name, "/" TORCH_CUDA_SONAME) ? 1 : -1;
    }
    return 0;
}

bool framework_is_torch_code(const void *address)
{
    static _Atomic(const void *) last_found;

    if (address != last_found && dl_iterate_phdr(is_in_torch, (void *)address) != 1)
        return false;
    last_found = address;
    return true;
}

static bool is_deterministic(const struct torch *torch)
{
    const void *context = torch ? torch->global_context() : NULL;

    return torch &&
           (torch->deterministic_cudnn(context) || torch->deterministic_algorithms(context));
}

bool framework_is_deterministic(void)
{
    return is_deterministic(find_torch());
}

bool framework_is_known_deterministic(void)
{
    return is_deterministic(known_torch);
}

struct framework_settings framework_read(const void *caller)
{
    const struct torch *torch = find_torch();
    bool is_torch = torch && framework_is_torch_code(caller);

    return (struct framework_settings){
        .is_torch = is_torch,
        .searches = is_torch ? torch->benchmark_cudnn(torch->global_context()) : has_searched,
        .deterministic = framework_is_deterministic(),
    };
}

void framework_note_search(void)
{
    has_searched = true;
}

bool framework_has_searched(void)
{
    return has_searched;
}

static int has_name(struct dl_phdr_info *object, size_t size, void *part)
{
    (void)size;
    return strstr(object->dlpi_name, part) != NULL;
}

/* TensorFlow does not count beside PyTorch, many of whose programs load it only to write logs. A
 * Python process has hundreds of libraries, so their names are read again only after a load. */
bool framework_stores_positions(void)
{
    static _Atomic unsigned long long loads_without;
    unsigned long long loads = count_loads();

    if (loads != loads_without && (dl_iterate_phdr(has_name, JAX_PLUGIN) ||
                                   (!find_torch() && dl_iterate_phdr(has_name, TENSORFLOW))))
        return true;
    loads_without = loads;
    return false;
}

bool framework_records_gradients(void)
{
    static _Thread_local uint64_t last_number;
    const struct torch *torch = find_torch();
    uint64_t before = last_number;

    if (torch && torch->sequence_number)
        last_number = torch->sequence_number();
    return last_number != before;
}

bool framework_sees_backward(void)
{
    const struct torch *torch = find_torch();

    return torch && torch->backward_pass_id;
}

bool framework_is_in_backward(void)
{
    return framework_sees_backward() && find_torch()->backward_pass_id() >= 0;
}

void framework_note_graph(void)
{
    backward_graphs += framework_is_in_backward();
}

uint64_t framework_backward_graphs(void)
{
    return backward_graphs;
}
