/* The first bytes of the formats that load, and of those that are often taken
 * for them. */
#include "formats/signature.h"

#include "base/os.h"
#include "formats/bytes.h"
#include "formats/contents.h"

enum { SEEN = 512 };

#define SAFETENSORS "a safetensors file; load it with cg.load_arrays"
#define AS_ARRAYS "; convert it to .npz or .safetensors"
#define AS_IMAGE " image; convert it to PNG or JPEG"
#define PICKLE                                                                 \
  ", which only Python can load; there, save its tensors with "                \
  "safetensors.torch.save_file, or its arrays with numpy.savez"
#define WEB_PAGE                                                               \
  "a web page; download the file itself, and not the page about it"

typedef struct {
  cg_Format format;
  size_t at, length;
  const char *bytes, *words;
} Signature;

#define AT(at, bytes) at, sizeof(bytes) - 1, bytes

static const Signature signatures[] = {
    /* Safetensors comes first, since it starts with a length, whose low bytes
     * can look like another format's signature. */
    {CG_SAFETENSORS, AT(4, "\0\0\0\0{"), SAFETENSORS},
    {CG_SAFETENSORS, AT(4, "\0\0\0\0 "), SAFETENSORS},
    {CG_NPY, AT(0, "\x93NUMPY"), "an .npy file; load it with cg.load_array"},
    {CG_NPZ, AT(0, "PK"), "an .npz archive; load it with cg.load_arrays"},
    {CG_PNG, AT(0, "\x89PNG"), "a PNG image; load it with cg.load_image"},
    {CG_JPEG, AT(0, "\xFF\xD8\xFF"),
     "a JPEG image; load it with cg.load_image"},
    {0, AT(0, "version https://git-lfs"),
     "a Git LFS pointer, and not the file itself; fetch that with 'git lfs "
     "pull'"},
    {0, AT(0, "\x80\2"), "a pickle" PICKLE},
    {0, AT(0, "\x80\3"), "a pickle" PICKLE},
    {0, AT(0, "\x80\4"), "a pickle" PICKLE},
    {0, AT(0, "\x80\5"), "a pickle" PICKLE},
    {0, AT(0, "<!DOCTYPE"), WEB_PAGE},
    {0, AT(0, "<!doctype"), WEB_PAGE},
    {0, AT(0, "<html"), WEB_PAGE},
    {0, AT(0, "{"),
     "JSON text; if it is the index of a model in several files, load each of "
     "those"},
    {0, AT(0, "\x1F\x8B"), "compressed with gzip; unpack it first"},
    {0, AT(0, "\x89HDF"), "an HDF5 file" AS_ARRAYS},
    {0, AT(0, "MATLAB"), "a MATLAB file" AS_ARRAYS},
    {0, AT(0, "GGUF"), "a GGUF file" AS_ARRAYS},
    {0, AT(4, "ftyphei"), "a HEIC" AS_IMAGE},
    {0, AT(4, "ftypmif1"), "a HEIF" AS_IMAGE},
    {0, AT(4, "ftypavi"), "an AVIF" AS_IMAGE},
    {0, AT(8, "WEBP"), "a WebP" AS_IMAGE},
    {0, AT(0, "GIF8"), "a GIF" AS_IMAGE},
    {0, AT(0, "II*\0"), "a TIFF or raw" AS_IMAGE},
    {0, AT(0, "MM\0*"), "a TIFF or raw" AS_IMAGE},
    {0, AT(0, "BM"), "a BMP" AS_IMAGE},
    {0, AT(4, "jP  "), "a JPEG 2000" AS_IMAGE},
    {0, AT(4, "JXL "), "a JPEG XL" AS_IMAGE},
    {0, AT(0, "\xFF\x0A"), "a JPEG XL" AS_IMAGE},
};

/* torch.save writes a zip archive whose first member is a pickle. */
static bool is_of_torch(const char start[SEEN]) {
  cg_String name = {start + 30, cg_get_little(start + 26, 2)};
  return name.length <= SEEN - 30 && cg_ends_with(name, CG_STRING("/data.pkl"));
}

cg_Format cg_recognise(FILE *file, uint64_t size, unsigned wanted,
                       const char *noun, cg_Error *err) {
  char start[SEEN] = "";
  if (!os_read_at(file, 0, start, size < SEEN ? size : SEEN, err))
    return CG_NO_FORMAT;
  cg_set_error(err, "it is no %s", noun);
  for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++) {
    const Signature *s = &signatures[i];
    bool is_cut = size < s->at + s->length;
    size_t length = !is_cut ? s->length : size > s->at ? size - s->at : 0;
    if (memcmp(start + s->at, s->bytes, length) != 0) continue;
    if (is_cut) {
      if (s->format & wanted)
        cg_set_error(err, "it is truncated to %d bytes", (int)size);
      continue;
    }
    if (s->format == CG_NPZ && is_of_torch(start))
      cg_set_error(err, "it is a pickle from torch.save" PICKLE);
    else if (s->format & wanted)
      return s->format;
    else
      cg_set_error(err, "it is %s", s->words);
    break;
  }
  return CG_NO_FORMAT;
}

bool cg_blame_file(const char *path, cg_Error *err) {
  cg_Error cause = *err;
  return !cause.code &&
         cg_fail(err, "cannot load %.1000s: %s", path, cause.text);
}
