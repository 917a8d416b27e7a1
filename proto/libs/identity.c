#include "proto/libs/identity.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* Returns that range of `whole`, or an empty one if it does not lie inside. */
static struct bytes slice(struct bytes whole, size_t offset, size_t size)
{
    if (offset > whole.size || size > whole.size - offset)
        return (struct bytes){0};
    return (struct bytes){whole.data + offset, size};
}

static bool read_at(struct bytes whole, size_t offset, void *out, size_t size)
{
    struct bytes part = slice(whole, offset, size);

    if (part.data)
        memcpy(out, part.data, size);
    return part.data;
}

static struct bytes build_id_in_notes(struct bytes notes)
{
    Elf64_Nhdr note;

    for (size_t at = 0; read_at(notes, at, &note, sizeof note);) {
        struct bytes name = slice(notes, at + sizeof note, note.n_namesz);
        at += sizeof note + roundup((size_t)note.n_namesz, 4);
        if (note.n_type == NT_GNU_BUILD_ID && name.size == sizeof ELF_NOTE_GNU &&
            memcmp(name.data, ELF_NOTE_GNU, name.size) == 0)
            return slice(notes, at, note.n_descsz);
        at += roundup((size_t)note.n_descsz, 4);
    }
    return (struct bytes){0};
}

static struct bytes build_id_or_content(struct bytes file, const Elf64_Ehdr *header)
{
    Elf64_Phdr segment;

    for (size_t i = 0; i < header->e_phnum; i++) {
        if (!read_at(file, header->e_phoff + i * sizeof segment, &segment, sizeof segment) ||
            segment.p_type != PT_NOTE)
            continue;
        struct bytes id = build_id_in_notes(slice(file, segment.p_offset, segment.p_filesz));
        if (id.size > 0)
            return id;
    }
    return file;
}

static bool add_file(const char *path, XXH3_state_t *hash, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status = {0};
    Elf64_Ehdr header;

    if (fd < 0)
        return fail(error, STATUS_INVALID, "cannot read %s: %m", path);
    fstat(fd, &status);
    void *map = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);

    struct bytes file = {map, map == MAP_FAILED ? 0 : (size_t)status.st_size};
    bool is_elf = read_at(file, 0, &header, sizeof header) &&
                  memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
                  header.e_ident[EI_CLASS] == ELFCLASS64;
    if (is_elf) {
        struct bytes id = build_id_or_content(file, &header);
        XXH3_128bits_update(hash, id.data, id.size);
    }
    if (map != MAP_FAILED)
        munmap(map, file.size);
    return is_elf || fail(error, STATUS_INVALID, "%s is not a 64-bit shared library", path);
}

bool identity_of_files(const char *const *paths, size_t count, char identity[IDENTITY_BYTES],
                       struct error *error)
{
    XXH3_state_t hash;

    XXH3_INITSTATE(&hash);
    XXH3_128bits_reset(&hash);
    for (size_t i = 0; i < count; i++)
        if (!add_file(paths[i], &hash, error))
            return false;
    XXH128_hash_t sum = XXH3_128bits_digest(&hash);
    snprintf(identity, IDENTITY_BYTES, "%016" PRIx64 "%016" PRIx64, (uint64_t)sum.high64,
             (uint64_t)sum.low64);
    return true;
}

bool identity_is_valid(const char *id)
{
    return strlen(id) == IDENTITY_BYTES - 1 && !id[strspn(id, "0123456789abcdef")];
}
