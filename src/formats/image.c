/* Recognising cubins and fatbins, and checking that they are whole. */
#include "formats/image.h"

#include <string.h>

/* A cubin is an ELF file of 64 bits. Not every system has a header for that. */
typedef struct {
  uint8_t magic[4], class, rest_of_identity[11];
  uint16_t type, machine;
  uint32_t version;
  uint64_t entry, segments, sections;
  uint32_t flags;
  uint16_t header_size, segment_size, nsegments, section_size, nsections;
  uint16_t section_of_names;
} Cubin;

typedef struct {
  uint32_t name, type;
  uint64_t flags, address, offset, size, rest[3];
} Section;

enum { CLASS_64 = 2, MACHINE_CUDA = 190, RELOCATABLE = 1 };

/* Sections of the first type, and NVIDIA's own, may have no bytes in the file.
 */
enum { NO_BITS = 8, STANDARD_TYPES = 20 };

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
  return size >= 4 && memcmp(data, "\177ELF", 4) == 0;
}

bool cg_is_binary(const char *data, size_t size) {
  return is_cubin(data, size) ||
         (size >= 4 && memcmp(data, "\x50\xED\x55\xBA", 4) == 0);
}

static bool within(uint64_t offset, uint64_t length, size_t size) {
  return offset <= size && length <= size - offset;
}

static bool is_whole_cubin(const char *data, size_t size) {
  Cubin file;
  if (size < sizeof file) return false;
  memcpy(&file, data, sizeof file);
  if (file.class != CLASS_64 || file.machine != MACHINE_CUDA ||
      file.section_size != sizeof(Section) ||
      file.section_of_names >= file.nsections ||
      !within(file.sections, file.nsections * sizeof(Section), size) ||
      !within(file.segments, (uint64_t)file.nsegments * file.segment_size,
              size))
    return false;
  for (size_t i = 0; i < file.nsections; i++) {
    Section section;
    memcpy(&section, data + file.sections + i * sizeof section, sizeof section);
    bool has_bytes = section.type != NO_BITS && section.type < STANDARD_TYPES;
    if (has_bytes && !within(section.offset, section.size, size)) return false;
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

bool cg_is_linked_cubin(const char *data, size_t size) {
  Cubin file;
  if (size < sizeof file) return false;
  memcpy(&file, data, sizeof file);
  return file.type != RELOCATABLE;
}
