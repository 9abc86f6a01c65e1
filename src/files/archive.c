/* Opening files of arrays, and inflating their members. */
#include "files/archive.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "base/os.h"
#include "formats/safetensors.h"
#include "formats/zip.h"

enum { INPUT = 64 << 10 };

static bool list_members(cg_Archive *a, uint64_t size, cg_Error *err) {
  if (a->format == CG_SAFETENSORS)
    return cg_safetensors_read(a->file, size, &a->contents, err);
  if (a->format == CG_NPZ)
    return cg_zip_read(a->file, size, &a->contents, err) &&
           (a->zlib = cg_need_zlib(err));
  cg_Member *m = cg_add_member(&a->contents, err);
  if (m) m->size = m->stored = size;
  return m;
}

bool cg_archive_open(cg_Archive *a, const char *path, bool several,
                     cg_Error *err) {
  uint64_t size;
  a->path = path;
  if (!(a->file = os_open_regular(path, &size, err))) return false;
  a->format = several ? cg_recognise(a->file, size, CG_NPZ | CG_SAFETENSORS,
                                     ".npz or .safetensors file", err)
                      : cg_recognise(a->file, size, CG_NPY, ".npy file", err);
  return (a->format && list_members(a, size, err)) || cg_blame_file(path, err);
}

void cg_archive_close(cg_Archive *a) {
  if (a->file) fclose(a->file);
  cg_contents_close(&a->contents);
}

bool cg_blame_member(const cg_Archive *a, const cg_Member *m, cg_Error *err) {
  char whole[1200];
  if (a->format == CG_NPY) return cg_blame_file(a->path, err);
  snprintf(whole, sizeof whole, "%s from %.800s", cg_quoted(m->name).text,
           a->path);
  return cg_blame_file(whole, err);
}

static bool start_inflating(cg_Reader *r, cg_Error *err) {
  return (r->input = os_buffer(INPUT, err)) &&
         (r->archive->zlib->inflateInit2_(&r->stream, Z_RAW, "1",
                                          sizeof r->stream) == Z_OK ||
          cg_fail(err, "out of system memory"));
}

/* Inflates until the room is full or the stream ends, and gives zlib's code.
 * An error of reading is in 'err', with the code -1. */
static int inflate_into(cg_Reader *r, char *data, size_t room, cg_Error *err) {
  cg_ZStream *s = &r->stream;
  int code = Z_OK;
  s->next_out = data;
  s->avail_out = (unsigned)room;
  while (code == Z_OK && s->avail_out > 0) {
    if (s->avail_in == 0) {
      uint64_t left = r->member->stored - r->fetched;
      s->next_in = r->input;
      s->avail_in = (unsigned)(left < INPUT ? left : INPUT);
      if (!os_read_at(r->archive->file, r->member->start + r->fetched, r->input,
                      s->avail_in, err))
        return -1;
      r->fetched += s->avail_in;
    }
    code = r->archive->zlib->inflate(s, 0);
  }
  r->inflated += room - s->avail_out;
  if (code == Z_MEM_ERROR)
    cg_set_error(err, "out of system memory");
  else if (code != Z_OK && code != Z_STREAM_END)
    cg_set_error(err, "it is damaged: %s",
                 s->msg ? s->msg : "its deflated bytes end too soon");
  return code;
}

static bool inflate_exactly(cg_Reader *r, char *data, size_t bytes,
                            cg_Error *err) {
  uint64_t size = r->member->size, end = r->at + bytes;
  char excess;
  if (!r->input && !start_inflating(r, err)) return false;
  int code = inflate_into(r, data, bytes, err);
  /* The stream must end with the member. One more byte shows if it goes on. */
  if (code == Z_OK && end == size) code = inflate_into(r, &excess, 1, err);
  if (code != Z_OK && code != Z_STREAM_END) return false;
  return r->inflated == end ||
         cg_fail(err,
                 "it is damaged: it inflates to %s than the %" PRIu64
                 " bytes that the archive declares",
                 r->inflated < end ? "less" : "more", size);
}

bool cg_reader_read(cg_Reader *r, char *data, size_t bytes, cg_Error *err) {
  const cg_Archive *a = r->archive;
  if (r->member->deflated
          ? !inflate_exactly(r, data, bytes, err)
          : !os_read_at(a->file, r->member->start + r->at, data, bytes, err))
    return false;
  if (a->zlib) r->crc = (uint32_t)a->zlib->crc32(r->crc, data, (unsigned)bytes);
  r->at += bytes;
  return true;
}

/* A CRC is linear: that of the whole is the exclusive or of those of the runs,
 * each carried on over the bytes that follow it. */
void cg_reader_count(const cg_Reader *r) {
  const cg_Zlib *z = r->archive->zlib;
  unsigned long crc = r->crc;
  if (!z) return;
  /* zlib takes the count as a long, which may have only 32 bits. */
  for (uint64_t after = r->member->size - r->at, step; after > 0;
       after -= step) {
    step = after < LONG_MAX ? after : LONG_MAX;
    crc = z->crc32_combine(crc, 0, (long)step);
  }
  r->member->crc ^= (uint32_t)crc;
}

void cg_reader_close(cg_Reader *r) {
  if (r->stream.state) r->archive->zlib->inflateEnd(&r->stream);
  free(r->input);
}

/* Reads no more than the header, since a member may have to be inflated. */
static bool read_npy_header(const cg_Archive *a, cg_Member *m, char *start,
                            cg_Error *err) {
  cg_Reader r = {.archive = a, .member = m};
  size_t most = m->size < CG_NPY_MOST_READ ? m->size : CG_NPY_MOST_READ;
  size_t seen = most < CG_NPY_PREFIX ? most : CG_NPY_PREFIX;
  bool ok = cg_reader_read(&r, start, seen, err);
  size_t length = ok && seen < most ? cg_npy_length(start) : 0;
  if (length > seen && length <= most)
    ok = cg_reader_read(&r, start + seen, length - seen, err);
  cg_reader_close(&r);
  return ok && cg_npy_parse(start, m->size, &m->header, err);
}

static bool describe(const cg_Archive *a, cg_Member *m, char *buffer,
                     cg_Error *err) {
  if (a->format != CG_SAFETENSORS) return read_npy_header(a, m, buffer, err);
  return m->header.dtype != CG_UNTYPED ||
         cg_fail(err,
                 "it holds elements of the type %s, which no dtype here has; "
                 "save it as BF16 or F32",
                 cg_quoted(m->foreign).text);
}

bool cg_archive_describe(cg_Archive *a, cg_Error *err) {
  char *buffer = os_buffer(CG_NPY_MOST_READ, err);
  bool ok = buffer;
  for (size_t i = 0; ok && i < a->contents.nmembers; i++) {
    cg_Member *m = &a->contents.members[i];
    ok = describe(a, m, buffer, err) || cg_blame_member(a, m, err);
    if (!ok && a->format != CG_NPY)
      cg_append(err, "; to load the others, pass {except = {%s}}",
                cg_quoted(m->name).text);
  }
  free(buffer);
  return ok;
}
