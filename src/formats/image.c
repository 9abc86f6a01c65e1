/* Recognising cubins and fatbins, and checking that they are whole. */
#include "formats/image.h"

#include <elf.h>
#include <string.h>

typedef struct {
  uint32_t magic;
  uint16_t version, header_size;
  uint64_t size;
} Fatbin;

typedef struct {
  uint16_t kind, version;
  uint32_t header_size;
  uint64_t size;
} FatbinEntry;

static bool is_cubin(const char *data, size_t size) {
  return size >= SELFMAG && memcmp(data, ELFMAG, SELFMAG) == 0;
}

bool cg_is_binary(const char *data, size_t size) {
  return is_cubin(data, size) ||
         (size >= 4 && memcmp(data, "\x50\xED\x55\xBA", 4) == 0);
}

static bool within(uint64_t offset, uint64_t length, size_t size) {
  return offset <= size && length <= size - offset;
}

static bool is_whole_cubin(const char *data, size_t size) {
  Elf64_Ehdr file;
  if (size < sizeof file) return false;
  memcpy(&file, data, sizeof file);
  if (file.e_ident[EI_CLASS] != ELFCLASS64 || file.e_machine != EM_CUDA ||
      file.e_shentsize != sizeof(Elf64_Shdr) ||
      file.e_shstrndx >= file.e_shnum ||
      !within(file.e_shoff, file.e_shnum * sizeof(Elf64_Shdr), size) ||
      !within(file.e_phoff, (uint64_t)file.e_phnum * file.e_phentsize, size))
    return false;
  for (size_t i = 0; i < file.e_shnum; i++) {
    Elf64_Shdr section;
    memcpy(&section, data + file.e_shoff + i * sizeof section, sizeof section);
    bool has_bytes = section.sh_type != SHT_NOBITS && section.sh_type < SHT_NUM;
    if (has_bytes && !within(section.sh_offset, section.sh_size, size))
      return false;
  }
  return true;
}

static bool is_whole_fatbin(const char *data, size_t size) {
  Fatbin file;
  FatbinEntry entry;
  if (size < sizeof file) return false;
  memcpy(&file, data, sizeof file);
  if (!within(file.header_size, file.size, size)) return false;
  size_t end = file.header_size + file.size;
  for (size_t at = file.header_size; at < end;
       at += entry.header_size + entry.size) {
    if (!within(at, sizeof entry, end)) return false;
    memcpy(&entry, data + at, sizeof entry);
    if (entry.header_size < sizeof entry ||
        !within(at + entry.header_size, entry.size, end))
      return false;
  }
  return true;
}

bool cg_is_whole_binary(const char *data, size_t size) {
  return is_cubin(data, size) ? is_whole_cubin(data, size)
                              : is_whole_fatbin(data, size);
}
