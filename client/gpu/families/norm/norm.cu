/* These kernels do batch-norm inference on a packed tensor of either layout, which they take as
 * one row of vectors. */
#include "client/gpu/families/norm/norm_arguments.h"
#include "client/gpu/runtime/elements.h"

template <typename Element, int Count> struct alignas(Count * sizeof(Element)) group {
    Element elements[Count];
};

template <typename Element, int Count>
static __device__ void normalize_group(const norm_arguments &a, int64_t first)
{
    auto values =
        *reinterpret_cast<const group<Element, Count> *>(static_cast<const Element *>(a.x) + first);
    int64_t channel = first / a.run % a.channels;
    int64_t left = a.run - first % a.run;
    float mean = a.mean[channel];
    float factor = a.inv_std[channel] * a.scale[channel];
    float bias = a.bias[channel];

#pragma unroll
    for (int i = 0; i < Count; i++, left--) {
        if (left == 0) {
            left = a.run;
            channel = channel + 1 == a.channels ? 0 : channel + 1;
            mean = a.mean[channel];
            factor = a.inv_std[channel] * a.scale[channel];
            bias = a.bias[channel];
        }
        values.elements[i].set((values.elements[i].get() - mean) * factor + bias);
    }
    *reinterpret_cast<group<Element, Count> *>(static_cast<Element *>(a.y) + first) = values;
}

template <typename Element, int Count> static __device__ void normalize(const norm_arguments &a)
{
    int64_t first = (static_cast<int64_t>(blockIdx.x) * KERNEL_THREADS + threadIdx.x) * Count;

    if (first + Count <= a.elements)
        normalize_group<Element, Count>(a, first);
    else
        for (; first < a.elements; first++)
            normalize_group<Element, 1>(a, first);
}

#define NORM_KERNELS(Element)                                       \
    KERNEL normalize_##Element(norm_arguments a)                    \
    {                                                               \
        normalize<Element, 1>(a);                                   \
    }                                                               \
    KERNEL normalize_##Element##_wide(norm_arguments a)             \
    {                                                               \
        normalize<Element, NORM_VECTOR_BYTES / sizeof(Element)>(a); \
    }

NORM_KERNELS(f16)
NORM_KERNELS(bf16)
NORM_KERNELS(f32)
